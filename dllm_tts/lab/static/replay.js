// Replays one run step by step, and plays a block as it stood at any step.

const SLOW_STEP_S = 0.3, SLOWEST_BLOCK_S = 6, BREATH_S = 0.25;
const ORIGINS = { recorded: "Recorded run", reopened: "Reopened trace", live: "Your run" };

function showFigures(root, run) {
  const { passes, first, rtf } = run.figures, shown = { passes: passes.toLocaleString("en"), first: first ? `${Math.round(first)} ms` : "–", rtf: rtf < Infinity ? rtf.toFixed(3) : "–" };
  for (const node of root.querySelectorAll("[data-measure]")) node.textContent = shown[node.dataset.measure];
}

class Replay {
  constructor(root, lab) {
    const parts = (this.parts = partsOf(root));
    Object.assign(this, { root, lab, timeline: new Timeline(parts.timeline), inspector: new Inspector(parts.cell) });
    const moving = (move) => () => (lab.speaker.stop(), move());
    parts.slider.oninput = moving(() => this.seek(parts.slider.valueAsNumber));
    parts.stepBack.onclick = moving(() => this.seek(this.position - 1));
    parts.stepOn.onclick = moving(() => this.seek(this.position + 1));
    parts.blockBack.onclick = moving(() => this.skip(-1));
    parts.blockOn.onclick = moving(() => this.skip(1));
    parts.slider.onkeydown = (event) => {
      const button = { PageDown: parts.blockBack, PageUp: parts.blockOn, " ": parts.play }[event.key];
      if (!button) return;
      event.preventDefault();
      button.click();
    };
    parts.play.onclick = () => this.perform(parts.play, (turn) => (parts.pace.value === "slow" ? this.playSlowly(turn) : this.play(turn)));
    parts.pace.onchange = () => lab.speaker.stop();
    parts.hearGuess.onclick = () => this.perform(parts.hearGuess, (turn) => this.hear(turn, true));
    parts.hearKnown.onclick = () => this.perform(parts.hearKnown, (turn) => this.hear(turn, false));
    parts.hearAll.onclick = () => this.perform(parts.hearAll, (turn) => this.hearEveryStep(turn));
    parts.redraw.onclick = () => lab.redraw(this.run, this.block);
    this.listenToPointers();
  }

  listenToPointers() {
    onPoint(this.parts.timeline, (x, y, pressed) => {
      const hit = this.timeline.at(x, y);
      if (!this.run || (!hit && !pressed)) return;
      if (pressed) this.lab.speaker.stop();
      if (pressed && hit?.block.codebooks === 1) this.go(hit.block, hit.row + 1);
      else if (pressed) this.goToTime(this.timeline.time(x));
      if (hit) this.pick(hit.block, hit.cell);
    });
    onPoint(this.parts.block, (x, y, pressed) => {
      const hit = this.grid?.at(x, y);
      if (!hit) return;
      if (pressed) this.lab.speaker.stop();
      if (pressed) this.go(this.block, hit.row + 1);
      this.pick(this.block, hit.cell);
    });
    onArrows(this.parts.block, (across, down) => {
      const { size, codebooks } = this.block, { cell } = this.pointed;
      this.pick(this.block, clamp(Math.floor(cell / codebooks) + across, 0, size - 1) * codebooks + clamp((cell % codebooks) + down, 0, codebooks - 1));
    });
  }

  open(run) {
    const { parts } = this, { model, seed, rule, controls } = run.first;
    this.lab.speaker.stop();
    this.run = run;
    parts.origin.textContent = ORIGINS[run.origin];
    parts.origin.hidden = !run.origin;
    parts.about.textContent = `${model}, seed ${seed}: ${rule}`;
    parts.note.textContent = [run.note, run.words.some((word) => !word[3]) && "The places of words in italics are estimated."].filter(Boolean).join(" ");
    parts.slider.max = run.passes;
    parts.redraw.hidden = !run.redraws || !this.lab.server;
    parts.forcedKey.hidden = !controls.includes("threshold");
    parts.knownKey.hidden = !run.blocks.some((block) => block.given);
    parts.timeline.ariaLabel = `${count(run.blocks.length, "block")} over ${run.seconds.toFixed(1)} s: ${run.words.slice(0, 60).map(([text]) => text).join(" ")}`;
    this.root.classList.toggle("layered", run.first.codebooks > 1);
    showFigures(this.root, run);
    this.seek(run.passes);
  }

  get position() {
    return this.block.passesBefore + this.shown;
  }

  seek(position) {
    const block = this.run.blockAfter(position);
    this.go(block, position - block.passesBefore);
  }

  // To the end of this block or a neighbour.
  skip(way) {
    const { blocks } = this.run, unfinished = way > 0 && this.shown < this.block.steps.length;
    const block = blocks[this.block.number - 1 + (unfinished ? 0 : way)];
    if (block) this.go(block, block.steps.length);
    else if (way < 0) this.seek(0);
  }

  // A block's steps are spread over its sound.
  goToTime(time, playhead) {
    const block = this.run.blockAt(time);
    this.go(block, time >= block.end ? Infinity : Math.ceil(((time - block.start) / (block.end - block.start)) * block.steps.length), playhead);
  }

  go(block, shown, playhead) {
    shown = clamp(shown, 0, block.steps.length);
    const moved = block !== this.block || shown !== this.shown;
    if (block !== this.block) this.picked = null;
    Object.assign(this, { block, shown, playhead });
    if (moved) this.draw();
    else this.drawTimeline();
  }

  pick(block, cell) {
    if (block === this.picked?.block && cell === this.picked.cell) return;
    this.picked = { block, cell };
    this.draw();
  }

  // Until a cell is picked, it is the first that this step revealed.
  get pointed() {
    return this.picked ?? { block: this.block, cell: this.block.steps[this.shown - 1]?.cells[0] ?? 0 };
  }

  drawTimeline() {
    const { block, shown } = this, share = block.steps.length ? shown / block.steps.length : 1;
    this.timeline.draw(this.run, this.lab.look, { block, shown, playhead: this.playhead ?? block.start + share * (block.end - block.start) });
  }

  draw() {
    if (!this.run) return;
    const { parts, block, shown, pointed } = this, { look } = this.lab;
    this.drawTimeline();
    this.grid = drawBlock(parts.block, block, shown, look, true);
    if (this.grid && pointed.block === block) drawPointer(parts.block, this.grid, pointed.cell, look);
    drawGuesses(parts.guesses, block, shown - 1, pointed.cell % block.codebooks, look);
    this.inspector.show(pointed.block, pointed.cell, clamp(this.position - pointed.block.passesBefore, 0, pointed.block.steps.length), look);
    this.describe();
  }

  describe() {
    const { parts, block, shown, run } = this, step = block.steps.length ? `step ${shown} of ${block.steps.length}` : "known beforehand";
    parts.place.textContent = parts.slider.ariaValueText = `Block ${block.number} of ${run.blocks.length}, ${step}`;
    parts.slider.value = this.position;
    parts.slider.style.setProperty("--done", this.position / (run.passes || 1));
    parts.block.ariaLabel = `${block.describe()}. The arrow keys choose a cell.`;
    parts.hearKnown.disabled = parts.hearAll.disabled = !run.buffer || !block.spoken;
    parts.hearGuess.disabled = parts.hearKnown.disabled || !this.canGuess(shown);
    parts.heard.textContent = this.hearingWords();
  }

  canGuess(shown) {
    const { block, run } = this;
    if (!shown || shown === block.steps.length) return true;
    return Boolean(this.lab.server ? block.steps[shown - 1].guesses?.length : run.guesses?.[`${block.number - 1}:${shown}`]);
  }

  hearingWords() {
    const { block, shown } = this, known = block.steps.slice(0, shown).reduce((sum, step) => sum + step.cells.length, block.given);
    if (!this.run.buffer) return "This run has no sound.";
    if (!block.spoken) return "This block holds only the end of the speech.";
    if (shown === block.steps.length) return "The block is finished: this is the speech itself.";
    if (!shown) return "Nothing has been guessed yet. A mask plays as a hiss.";
    if (!this.canGuess(shown)) return `${count(known, "code")} revealed. This step's guess was not kept.`;
    return `A guess, not the speech: ${count(known, "code")} revealed, and ${count(block.size * block.codebooks - known, "more", "more")} that may change.`;
  }

  perform(button, act) {
    return this.lab.speaker.toggle(button, act, () => this.go(this.block, this.shown));
  }

  // With a `lead`, the steps run that many seconds ahead of the sound, as they do in a stream.
  async play(turn, lead = 0) {
    const { run, block, shown } = this, restart = lead || this.position >= run.passes;
    const from = restart ? 0 : block.start + (shown / (block.steps.length || 1)) * (block.end - block.start);
    turn.play(run.buffer, from, run.seconds - from, lead);
    await turn.during(run.seconds - from + lead, (elapsed) => this.goToTime(from + elapsed, Math.max(0, from + elapsed - lead)));
  }

  // Each block takes its steps, and only then is heard.
  async playSlowly(turn) {
    if (this.position >= this.run.passes) this.seek(0);
    for (const block of this.run.blocks.slice(this.block.number - 1)) {
      const from = block === this.block ? this.shown : 0, each = Math.min(SLOW_STEP_S, SLOWEST_BLOCK_S / block.steps.length);
      await turn.during((block.steps.length - from) * each, (elapsed) => this.go(block, from + Math.floor(elapsed / each + 1e-6), block.start));
      turn.play(this.run.buffer, block.start, block.end - block.start);
      if (!(await turn.during(block.end - block.start, (elapsed) => this.go(block, Infinity, block.start + elapsed)))) return;
    }
  }

  async hear(turn, guessed) {
    const { block, shown, run } = this, guessing = guessed && shown > 0 && shown < block.steps.length;
    const whole = (frame) => Array.from({ length: block.codebooks }).every((_, codebook) => block.known(frame * block.codebooks + codebook, shown));
    const buffer = guessing ? await this.guess(block, shown) : gated(run.buffer, block.start, block.frameSeconds, Array.from({ length: block.spoken }, (_, frame) => whole(frame)));
    turn.play(buffer);
    return turn.during(buffer.duration, (elapsed) => this.go(block, shown, Math.min(block.end, block.start + elapsed)));
  }

  async guess(block, steps) {
    const { run } = this, place = `${block.number - 1}:${steps}`, guesses = (run.guesses ??= {});
    return decoded((guesses[place] ??= await this.lab.ask({ action: "hear", run: run.name, block: block.number - 1, steps })));
  }

  // A block with many steps is heard at nine of them.
  async hearEveryStep(turn) {
    const { block } = this, stops = Math.min(8, block.steps.length);
    for (let stop = 0; stop <= stops && turn.live; stop++) {
      this.go(block, Math.round((stop / (stops || 1)) * block.steps.length));
      if (await this.hear(turn, this.canGuess(this.shown))) await turn.during(BREATH_S);
    }
  }
}
