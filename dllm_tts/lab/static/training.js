// Training's two masks: what a token may attend to, and which codes are hidden from it.

const COPIES = ["Prompt", "Clean", "Noised"];
const REASONS = { own: "a noised block sees all of itself", past: "every block sees the prompt and the clean blocks before it", causal: "a clean block is read left to right" };
const STAIRS_MARGIN = 22;

class Staircase {
  constructor(root, lab, { prompt, frames, attention }) {
    const parts = (this.parts = partsOf(root));
    Object.assign(this, { root, lab, prompt, frames, attention, tokens: prompt + 2 * frames, size: 4, query: prompt + frames + 5, key: null });
    offerChoices(parts.sizes, Object.fromEntries(Object.keys(attention).map((size) => [size, size])), (size) => this.point(this.query, null, Number(size)));
    this.chips = Array.from({ length: this.tokens }, (_, token) => make("span", { onpointerenter: () => this.point(token, null) }, this.token(token).place + 1));
    const lane = (copy) => make("div", { className: copy.toLowerCase() }, make("b", {}, copy), ...this.chips.filter((_, token) => this.token(token).copy === copy));
    parts.lanes.replaceChildren(...COPIES.map(lane));
    const within = (token) => clamp(Math.floor(token), 0, this.tokens - 1);
    onPoint(parts.stairs, (x, y) => this.point(...[y, x].map((along) => within((along - STAIRS_MARGIN) / this.pitch))));
    onArrows(parts.stairs, (across, down) => this.point(within(this.query + down), within((this.key ?? this.query) + across)));
  }

  token(at) {
    const copy = at < this.prompt ? 0 : at < this.prompt + this.frames ? 1 : 2, place = copy ? (at - this.prompt) % this.frames : at;
    return { copy: COPIES[copy], place, block: copy ? Math.floor(place / this.size) : -1, name: copy ? `${COPIES[copy].toLowerCase()} frame ${place + 1}` : `prompt token ${place + 1}` };
  }

  // Whether it may attend comes from the mask. This only names which of the three rules allowed it.
  reason(query, key) {
    if (this.attention[this.size][query][key] === "0") return null;
    return this.token(key).copy === "Noised" ? "own" : this.token(key).block < this.token(query).block ? "past" : "causal";
  }

  point(query, key, size = this.size) {
    Object.assign(this, { query, key, size });
    this.draw();
  }

  draw() {
    const { parts, query, key } = this, seen = this.chips.filter((_, token) => this.reason(query, token)).length, { name } = this.token(query);
    this.drawMatrix();
    markChoice(parts.sizes, this.size);
    this.chips.forEach((chip, token) => {
      const opensBlock = this.token(token).block > 0 && this.token(token).place % this.size === 0;
      chip.className = [this.reason(query, token), token === query && "query", opensBlock && "opens"].filter(Boolean).join(" ");
    });
    const reason = key !== null && this.reason(query, key);
    parts.sees.textContent = `${name[0].toUpperCase()}${name.slice(1)} may attend to ${seen} of the ${this.tokens} tokens.`;
    parts.pair.textContent = key === null ? "" : reason ? `It sees ${this.token(key).name}: ${REASONS[reason]}.` : `It cannot see ${this.token(key).name}.`;
  }

  drawMatrix() {
    const { look } = this.lab, sheet = surface(this.parts.stairs, look);
    if (!sheet) return;
    const { pen, width } = sheet, pitch = (this.pitch = (width - STAIRS_MARGIN - 2) / this.tokens), at = (token) => STAIRS_MARGIN + token * pitch;
    const style = getComputedStyle(this.root), colours = Object.fromEntries(Object.keys(REASONS).map((reason) => [reason, style.getPropertyValue(`--${reason}`)]));
    for (let query = 0; query < this.tokens; query++) {
      for (let key = 0; key < this.tokens; key++) {
        Object.assign(pen, { fillStyle: colours[this.reason(query, key)] ?? look.masked, globalAlpha: query === this.query ? 1 : 0.55 });
        pen.beginPath();
        pen.roundRect(at(key), at(query), pitch - 1.5, pitch - 1.5, 2);
        pen.fill();
      }
    }
    Object.assign(pen, { globalAlpha: 1, fillStyle: look.faint, strokeStyle: look.ink, textAlign: "center", lineWidth: 1.5 });
    const edges = [0, this.prompt, this.prompt + this.frames, this.tokens].map(at);
    COPIES.forEach((copy, index) => {
      const [from, to] = edges.slice(index);
      pen.fillText(copy, (from + to) / 2, 7);
      pen.fillRect(from + 1, 16, to - from - 4, 1);
      pen.fillRect(16, from + 1, 1, to - from - 4);
      pen.save();
      pen.rotate(-Math.PI / 2);
      pen.fillText(copy, -(from + to) / 2, 7);
      pen.restore();
    });
    pen.strokeRect(at(0) - 1, at(this.query) - 1, this.tokens * pitch + 0.5, pitch + 0.5);
    if (this.key !== null) pen.strokeRect(at(this.key) - 1, at(this.query) - 1, pitch + 0.5, pitch + 0.5);
  }
}

class Masking {
  constructor(root, lab, clip, buffer) {
    const parts = (this.parts = partsOf(root)), blocks = Math.ceil(clip.names.length / clip.blockSize);
    Object.assign(this, { lab, clip, buffer, peaks: peaksOf(buffer) });
    const choose = (ts) => (lab.speaker.stop(), (this.ts = ts), this.draw());
    parts.t.oninput = () => choose(Array(blocks).fill(parts.t.valueAsNumber));
    parts.shuffle.onclick = () => choose(Array.from({ length: blocks }, () => Math.round(Math.random() * 100) / 100));
    parts.hearMasked.onclick = () => lab.speaker.toggle(parts.hearMasked, (turn) => this.hear(turn), () => this.draw());
    parts.credit.textContent = `${clip.credit}.`;
    this.ts = Array(blocks).fill(parts.t.valueAsNumber);
  }

  get open() {
    return this.clip.names.map((_, frame) => this.ts[Math.floor(frame / this.clip.blockSize)] < this.clip.maskedFrom[frame]);
  }

  async hear(turn) {
    turn.play(gated(this.buffer, 0, this.clip.frameSeconds, this.open));
    await turn.during(this.buffer.duration, (elapsed) => this.draw(elapsed));
  }

  draw(playhead) {
    const { clip, open, parts } = this, { look } = this.lab, sheet = surface(parts.clip, look), masked = open.filter((known) => !known).length;
    parts.hidden.textContent = parts.t.ariaValueText = `${new Set(this.ts).size > 1 ? "Its own t for each block" : `t = ${this.ts[0].toFixed(2)}`}: ${masked} of ${open.length} masked`;
    parts.t.style.setProperty("--done", parts.t.value);
    if (!sheet) return;
    const { pen, width, height } = sheet, across = width / open.length, seconds = open.length * clip.frameSeconds, gap = across > 4 ? 1 : 0;
    open.forEach((known, frame) => {
      pen.fillStyle = known ? look.accent : look.masked;
      pen.fillRect(Math.round(frame * across), 20, Math.round((frame + 1) * across) - Math.round(frame * across) - gap, 28);
    });
    pen.fillStyle = look.faint;
    this.ts.forEach((t, block) => {
      pen.fillText(`${width > 600 ? `Block ${block + 1}, ` : ""}t = ${t.toFixed(2)}`, block * clip.blockSize * across, 8);
      pen.clearRect(Math.round((block + 1) * clip.blockSize * across) - 3, 20, 3, 28);
    });
    nameColumns(pen, clip.names, 0, across, 52);
    drawWave(pen, this.peaks, 0, seconds, { x: 0, y: 76, width, height: height - 82 }, (time) => (open[Math.floor(time / clip.frameSeconds)] ? look.faint : look.masked));
    if (playhead) drawPlayhead(pen, look, (playhead / seconds) * width, 20, height - 4);
  }
}
