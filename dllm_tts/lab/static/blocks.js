// Folds a stream's events into blocks. A cell is `frame * codebooks + codebook`, and a row is a step.

const GIVEN = -1;  // the row of a cell that was known before the first step
const NUMBERS = new Intl.NumberFormat("en");
const count = (number, noun, plural = `${noun}s`) => `${NUMBERS.format(number)} ${number === 1 ? noun : plural}`;

class Block {
  steps = [];
  cells = new Map();  // those that are known in the end
  spoken = null;  // its frames before EOS, once it is finished

  constructor(segment, place) {
    Object.assign(this, { segment, size: segment.block_frames, codebooks: segment.codebooks });
    const cells = this.size * this.codebooks;
    this.rows = Math.min(segment.settings.steps, cells);
    segment.given?.slice(place * cells, (place + 1) * cells).forEach((code, cell) => code < 0 || this.cells.set(cell, { row: GIVEN, code }));
    this.given = this.cells.size;
  }

  get finished() {
    return this.spoken !== null;
  }

  add(step) {
    const row = this.steps.push(step) - 1;
    step.cells.forEach((cell, at) => this.cells.set(cell, { row, at, code: step.codes[at], confidence: step.probabilities[at], forced: step.forced[at] }));
  }

  // A cell, if it is known after `shown` steps.
  known(cell, shown) {
    const state = this.cells.get(cell);
    return state?.row < shown ? state : null;
  }

  // What the step in `row` proposed for the cells that it left masked.
  guesses(row) {
    const { guesses = [], guess_probabilities: chances } = this.steps[row] ?? {}, found = new Map();
    for (let cell = 0; found.size < guesses.length; cell++) {
      if (!this.known(cell, row + 1)) found.set(cell, { code: guesses[found.size], confidence: chances[found.size] });
    }
    return found;
  }

  runnersUp({ row, at }) {
    const { cells, runners_up: codes = [], runner_up_probabilities: chances } = this.steps[row], each = codes.length / cells.length;
    return codes.slice(at * each, (at + 1) * each).map((code, rank) => ({ code, confidence: chances[at * each + rank] }));
  }

  name(code) {
    return this.segment.names?.findLast(([first]) => first <= code)?.[1] ?? "";
  }

  describe() {
    const revealed = [...this.cells.values()].filter((state) => state.row !== GIVEN), known = this.given ? `${this.given} known, ` : "";
    const mean = revealed.reduce((sum, state) => sum + state.confidence, 0) / (revealed.length || 1);
    const forced = revealed.filter((state) => state.forced).length;
    return `Block ${this.number}: ${known}${revealed.length} codes in ${count(this.steps.length, "step")}, ${forced} forced, mean confidence ${mean.toFixed(2)}`;
  }
}

class Blocks {
  all = [];
  passes = 0;

  // Returns the block that the event belongs to, if it belongs to one.
  fold(event) {
    if (event.kind === "started") Object.assign(this, { segment: event, open: null });
    if (event.kind !== "revealed" && event.kind !== "committed") return null;
    if (!this.open) {
      this.open = Object.assign(new Block(this.segment, event.block), { number: this.all.length + 1, passesBefore: this.passes });
      this.all.push(this.open);
    }
    const block = this.open;
    if (event.kind === "revealed") {
      block.add(event);
      this.passes++;
    } else {
      block.spoken = Math.floor((event.codes.length + event.skipped.length) / block.codebooks);
      this.open = null;
    }
    return block;
  }
}
