// Two runs side by side, on one scale of time, passes and colour.

const PRESETS = { serial: "One code at a time", blocks: "Blocks", whole: "Everything at once" };
const RACE_S = 5;
// What to try against a setting's present value.
const CONTRASTS = {
  steps: (steps) => (steps > 2 ? 2 : 16),
  block_size: (size) => (size > 8 ? 8 : 32),
  threshold: (threshold) => (threshold > 0.2 ? 0.1 : 0.6),
  order: (order) => (order === "position" ? "confidence" : "position"),
  temperature: (temperature) => (temperature ? 0 : 0.9),
  guidance: (guidance) => (guidance ? 0 : 1),
  follow_text: (follows) => !follows,
};

class Side {
  constructor(root, compare) {
    const parts = (this.parts = partsOf(root)), { lab } = compare;
    Object.assign(this, { root, compare, timeline: new Timeline(parts.picture) });
    offerChoices(parts.presets, PRESETS, (preset) => compare.choosePreset(this, preset));
    parts.listen.onclick = () => lab.speaker.toggle(parts.listen, (turn) => this.listen(turn), () => this.draw());
    parts.inspect.onclick = () => lab.openRun(this.run);
  }

  open({ run, title, preset }) {
    const { settings, seed, controls } = run.first, said = ["block_size", "steps", "threshold", "order"].filter((name) => controls.includes(name));
    Object.assign(this, { run, preset });
    markChoice(this.parts.presets, preset);
    this.parts.title.textContent = this.parts.picture.ariaLabel = title;
    this.parts.recorded.hidden = run.origin !== "recorded";
    this.parts.settings.textContent = [...said.map((name) => `${settingLabel(name)} ${settingWords(name, settings[name])}`.replace("Order ", "")), `seed ${seed}`].join(" · ").toLowerCase();
    showFigures(this.root, run);
  }

  async listen(turn) {
    this.compare.seek(Infinity);
    turn.play(this.run.buffer);
    await turn.during(this.run.seconds, (elapsed) => this.draw(elapsed));
  }

  draw(playhead) {
    const { position, scale, lab } = this.compare, block = this.run.blockAfter(position);
    this.timeline.draw(this.run, lab.look, { block, shown: Math.min(position - block.passesBefore, block.steps.length), playhead, scale });
  }
}

class Compare {
  constructor(root, lab) {
    const parts = (this.parts = partsOf(root));
    Object.assign(this, { root, lab });
    parts.sides.append(...[0, 1].map(() => parts.side.content.cloneNode(true)));
    this.sides = [...parts.sides.children].map((side) => new Side(side, this));
    parts.passes.oninput = () => (lab.speaker.stop(), this.seek(parts.passes.valueAsNumber));
    parts.race.onclick = () => lab.speaker.toggle(parts.race, (turn) => turn.during(RACE_S, (elapsed) => this.seek(Math.round((elapsed / RACE_S) * this.scale.passes))));
    parts.setting.onchange = () => this.offerValues();
    parts.change.onsubmit = (event) => (event.preventDefault(), this.changeOneThing());
  }

  // Comparisons keep this run's model, text, voice and seed. One stays for as long as its runs are the ones in Replay.
  setBase(run) {
    if (run === this.base || this.shown?.some((side) => side.run === run)) return;
    this.reset(run);
  }

  reset(run) {
    const { parts, lab } = this, { controls, model } = run.first;
    this.base = run;
    parts.basis.textContent = `${model} says “${run.words.slice(0, 30).map(([text]) => text).join(" ")}${run.words.length > 30 ? " …" : ""}”`;
    this.sides.forEach((side) => (side.parts.presets.hidden = !controls.includes("block_size")));
    parts.setting.replaceChildren(...Object.keys(CONTRASTS).filter((name) => controls.includes(name)).map((name) => make("option", { value: name }, settingLabel(name))));
    if (lab.server) this.offerValues();
    const recorded = run.origin === "recorded" && ["serial", "blocks"].map((preset) => ({ run: lab.recordings[preset], title: PRESETS[preset], preset }));
    this.open(recorded || [{ run, title: "This run" }]);
  }

  offerValues() {
    const name = this.parts.setting.value, value = this.base.first.settings[name], { ranges } = this.lab.offers;
    this.parts.from.replaceChildren(settingField(name, value, ranges, "On the left"));
    this.parts.to.replaceChildren(settingField(name, CONTRASTS[name](value), ranges, "On the right"));
  }

  async vary(title, change) {
    const recorded = this.base.origin === "recorded" && this.lab.recordings[change.preset];
    return { title, preset: change.preset, run: recorded || await this.lab.make(`Speaking: ${title.toLowerCase()}`, { action: "vary", run: this.base.name, ...change }) };
  }

  choosePreset(side, preset) {
    const other = this.shown[1 - this.sides.indexOf(side)], rival = preset === "blocks" ? "serial" : "blocks";
    return this.lab.attempt(async () => {
      const chosen = await this.vary(PRESETS[preset], { preset });
      const kept = other?.preset && other.preset !== preset ? other : await this.vary(PRESETS[rival], { preset: rival });
      this.open(side === this.sides[0] ? [chosen, kept] : [kept, chosen]);
    });
  }

  // Both sides are spoken afresh, so that their timings come from the same machine at the same time.
  changeOneThing() {
    const name = this.parts.setting.value, values = [this.parts.from, this.parts.to].map((holder) => settingValue(holder.firstChild));
    return this.lab.attempt(async () => {
      const pair = [];
      for (const value of values) pair.push(await this.vary(`${settingLabel(name)}: ${settingWords(name, value)}`, { settings: { [name]: value } }));
      this.open(pair);
    });
  }

  open(shown) {
    const runs = shown.map(({ run }) => run), most = (measure) => Math.max(...runs.map(measure));
    this.lab.speaker.stop();
    Object.assign(this, { shown, scale: { seconds: most((run) => run.seconds), passes: most((run) => run.passes) || 1 } });
    this.sides.forEach((side, at) => {
      side.root.classList.toggle("vacant", !shown[at]);
      if (!shown[at]) return markChoice(side.parts.presets, null);
      side.open(shown[at]);
      for (const bar of side.root.querySelectorAll("[data-bar]")) bar.style.width = `${(100 * runs[at].figures[bar.dataset.bar]) / most((run) => run.figures[bar.dataset.bar])}%`;
    });
    this.parts.keptKey.hidden = !runs.some((run) => run.blocks[0].given);
    this.parts.passes.max = this.scale.passes;
    this.seek(Infinity);
  }

  seek(position) {
    const { passes: slider, reached } = this.parts;
    slider.value = this.position = Math.min(position, this.scale.passes);
    slider.style.setProperty("--done", this.position / this.scale.passes);
    this.draw();
    reached.textContent = slider.ariaValueText = `After ${count(this.position, "pass", "passes")}`;
  }

  draw() {
    this.shown?.forEach((_, at) => this.sides[at].draw());
  }
}
