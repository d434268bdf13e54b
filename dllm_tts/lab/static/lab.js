// The lab's frame: its views, its messages, and all that needs a server. A saved file has none, and brings `content`.

const VIEWS = { replay: "Replay", compare: "Compare", training: "Training" };
const LARGEST_CALL = 15e6;  // of base64

class Lab {
  constructor(root, content, server = null, onSound = null) {
    const parts = (this.parts = partsOf(root));
    Object.assign(this, { root, content, server, look: lookOf(root) });
    this.speaker = new Speaker(onSound, (error) => this.say(error.message, true));
    this.replay = new Replay(parts.replay, this);
    this.compare = new Compare(parts.compare, this);
    root.classList.toggle("offline", !server);
    root.classList.toggle("single", Boolean(content.run));
    root.classList.toggle("compact", Boolean(content.compact));
    offerChoices(parts.views, VIEWS, (view) => (this.tour?.close(), this.show(view)));
    parts.startTour.onclick = () => (this.tour.root.hidden ? this.tour.go(0) : this.tour.close());
    if (server) this.connect();
    new ResizeObserver(() => (root.clientWidth ? this.draw() : this.speaker.stop())).observe(root);
    this.attempt(() => this.start());
  }

  async start() {
    if (this.content.run) this.openRun(await Run.open(this.content.run));
    else {
      const exhibits = this.content.recordings ?? await this.ask({ action: "recordings" }, "Opening the recorded run");
      this.offers = this.server && await this.ask({ action: "offers" });
      this.recordings = Object.fromEntries(await Promise.all(Object.entries(exhibits).map(async ([name, each]) => [name, await Run.open(each)])));
      this.tour = new Tour(this.parts.tour, this);
      this.tour.go(0);
    }
    this.root.classList.add("ready");
    this.draw();
  }

  theme(dark) {
    this.root.classList.toggle("dark", dark);
    this.look = lookOf(this.root);
    this.root.style.setProperty("--scale", this.look.scale);
    this.draw();
  }

  draw() {
    [this.replay, this.compare, ...(this.training ?? [])].forEach((view) => view.draw());
  }

  show(view) {
    this.speaker.stop();
    markChoice(this.parts.views, view);
    for (const name in VIEWS) this.parts[name].hidden = name !== view;
    if (view === "compare") this.compare.setBase(this.replay.run);
    if (view === "training" && !this.training) this.attempt(() => this.openTraining());
    this.draw();
  }

  async openTraining() {
    const lessons = this.content.lessons ?? await this.ask({ action: "lessons" }, "Preparing the clip"), buffer = await decoded(lessons.clip.sound);
    this.training ??= [new Staircase(this.parts.staircase, this, lessons), new Masking(this.parts.masking, this, lessons.clip, buffer)];
    this.draw();
  }

  openRun(run) {
    if (run !== this.recordings?.blocks) this.tour?.close();
    this.replay.open(run);
    this.show("replay");
  }

  say(words, isError = false) {
    this.parts.progress.textContent = isError ? "" : words;
    this.parts.error.textContent = isError ? words : "";
    this.parts.notice.hidden = !words;
    this.parts.dismiss.textContent = !isError ? "Stop" : this.tour ? "Close" : "Try again";
  }

  async attempt(work) {
    this.say("");
    await work().catch((error) => this.say(error.message, true));
  }

  // With `doing`, it says so meanwhile, and what would start other long work is out of reach.
  async ask(request, doing) {
    if (!doing) return this.server.ask(request);
    const busy = (is) => this.root.querySelectorAll("[data-work]").forEach((node) => (node.inert = is));
    busy(true);
    this.say(`${doing}…`);
    try {
      return await this.server.ask(request, (seconds) => this.say(`${doing}… ${seconds.toFixed(0)} s of speech so far`));
    } finally {
      busy(false);
      this.say("");
    }
  }

  async make(doing, request) {
    return Run.open(await this.ask(request, doing));
  }

  connect() {
    const { parts } = this, opening = (work) => this.attempt(async () => (this.openRun(await work()), this.toggleForm(false)));
    parts.dismiss.onclick = () => (parts.error.textContent ? this.attempt(async () => this.tour || this.start()) : this.server.stop());
    parts.newRun.onclick = () => this.attempt(() => this.toggleForm(parts.form.hidden));
    parts.model.onchange = () => this.offerSettings();
    parts.form.onsubmit = (event) => (event.preventDefault(), opening(() => this.make("Speaking", this.order())));
    parts.spoken.onclick = () => opening(() => this.make("Opening", { action: "spoken" }));
    parts.openTrace.onclick = () => parts.file.click();
    parts.file.onchange = () => {
      const [file] = parts.file.files;
      if (file) opening(() => this.reopen(file).finally(() => (parts.file.value = "")));
    };
    parts.saves.onclick = ({ target }) => target.value && this.attempt(() => this.save(target.value));
    this.root.addEventListener("pointerdown", (event) => parts.menu.contains(event.target) || (parts.menu.open = false));
    parts.menu.onkeydown = (event) => event.key === "Escape" && (parts.menu.open = false);
  }

  async toggleForm(open) {
    const { form, newRun, model, voice, text } = this.parts;
    if (open) {
      this.offers = await this.ask({ action: "offers" });  // voices may have been saved meanwhile
      const options = (select, pairs, chosen) => select.replaceChildren(...pairs.map(([label, value]) => make("option", { value, selected: value === chosen }, label)));
      const first = !model.value;
      options(voice, this.offers.voices, voice.value);
      options(model, Object.keys(this.offers.models).map((name) => [name, name]), model.value || this.offers.first);
      if (first) this.offerSettings();
    }
    form.hidden = !open;
    newRun.ariaExpanded = String(open);
    if (open) text.focus();
  }

  offerSettings() {
    const { about, defaults } = this.offers.models[this.parts.model.value], { ranges, meanings } = this.offers;
    const field = ([name, value]) => make("label", { title: meanings[name] }, settingLabel(name), settingField(name, value, ranges, settingLabel(name)));
    this.parts.fields.replaceChildren(...Object.entries(defaults).map(field));
    this.parts.modelAbout.textContent = about;
  }

  order() {
    const { model, text, voice, seed, fields } = this.parts;
    const settings = Object.fromEntries([...fields.querySelectorAll("[name]")].map((field) => [field.name, settingValue(field)]));
    return { action: "speak", model: model.value, text: text.value, voice: voice.value, seed: seed.value, settings };
  }

  redraw(run, block) {
    return this.attempt(async () => {
      const redrawn = await this.make("Redrawing", { action: "redraw", run: run.name, block: block.number - 1 });
      const codes = ({ events }) => String(events.filter(({ kind }) => kind === "committed").map((event) => event.codes)), same = codes(run) === codes(redrawn);
      this.tour.close();
      this.show("compare");
      this.compare.open([{ run, title: "As it was" }, { run: redrawn, title: `Redrawn from block ${block.number}${same ? ", with the same result" : ""}` }]);
    });
  }

  async reopen(file) {
    const tooLarge = new Error(`“${file.name}” is too large for the lab, which opens traces of up to ${this.offers.largestTrace / 1e6} MB.`);
    if (file.size > this.offers.largestTrace) throw tooLarge;
    const packed = await new Response(file.stream().pipeThrough(new CompressionStream("gzip"))).blob();
    const address = await new Promise((done) => Object.assign(new FileReader(), { onload: (event) => done(event.target.result) }).readAsDataURL(packed));
    if (address.length > LARGEST_CALL) throw tooLarge;
    const [label, voice] = this.offers.voices.find(([, name]) => name === this.parts.voice.value) ?? this.offers.voices[0];
    const run = await this.make("Opening", { action: "reopen", name: file.name, gzip: address.split(",")[1], voice });
    const sound = run.buffer ? `A trace holds no sound, so this was made from its codes, in the voice “${label.split(" · ")[0]}”.` : `A trace holds no sound, and none was made: that takes ${run.first.model} in memory, and a run that is not too long.`;
    return Object.assign(run, { note: `${sound} ${run.note}` });
  }

  async save(kind) {
    this.parts.menu.open = false;
    const { name, base64 } = await this.ask({ action: "save", run: this.replay.run.name, kind }, "Saving");
    const href = URL.createObjectURL(new Blob([bytesOf(base64)]));
    make("a", { href, download: name }).click();
    setTimeout(URL.revokeObjectURL, 60_000, href);
  }
}
