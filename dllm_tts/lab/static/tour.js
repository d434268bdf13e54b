// Six stops through the recorded runs. Every number in its words is read from their traces.

function tourStops(lab) {
  const { serial, blocks: run, whole } = lab.recordings, { replay, compare } = lab, { parts } = replay;
  const [block] = run.blocks, { frame_rate: rate, settings, names } = run.first, frames = run.blocks.reduce((sum, each) => sum + each.spoken, 0);
  const inReplay = (move) => () => (lab.openRun(run), move());
  const forced = block.steps[0].forced.filter(Boolean).length, kept = block.steps[0].cells.length;
  return [
    {
      name: "Codes",
      words: `A codec cuts speech into ${rate} frames a second and describes each with one of ${names.find(([, name]) => name === "end")[0].toLocaleString("en")} codes. This sentence is ${frames} codes, one for each column. Making speech means choosing them.`,
      spot: parts.timeline, enter: inReplay(() => replay.seek(run.passes)), action: ["Listen", parts.play],
    },
    {
      name: "Masks",
      words: `At first no code is known: every frame holds a mask, drawn grey. The model takes ${block.size} of them at a time. That is a block, ${(block.size / rate).toFixed(2)} s of speech.`,
      spot: parts.block, enter: inReplay(() => replay.seek(0)), action: ["Hear the masks", parts.hearKnown],
    },
    {
      name: "One step",
      words: `One forward pass guesses all ${block.size} codes at once; the bars show how sure it is. Those above the threshold are kept: here, ${kept - forced}. That is too few to finish in time, so the next ${forced} are forced. The rest stay masked.`,
      spot: parts.guesses, enter: inReplay(() => replay.go(block, 1)), action: ["Hear the guess", parts.hearGuess],
    },
    {
      name: "One block",
      words: `Each row is another pass, which sees what the rows above revealed, on both sides of a gap. A revealed code never changes. After at most ${settings.steps} steps no mask is left.`,
      spot: parts.block, enter: inReplay(() => replay.go(block, Infinity)), action: ["Hear every step", parts.hearAll],
    },
    {
      name: "Streaming",
      words: `A finished block is final, so it can play while the next is denoised. Here the first sound was ready after ${Math.round(run.figures.first)} ms. The steps are slowed so that you can see them run ahead of the playhead.`,
      spot: parts.timeline, enter: inReplay(() => replay.go(block, Infinity)), action: ["Watch it stream", (button) => replay.perform(button, (turn) => replay.play(turn, block.end))],
    },
    {
      name: "The trade-off",
      words: `One code at a time takes ${serial.passes} passes. Everything at once takes ${whole.passes}, but nothing plays until all is done, and many codes are chosen without seeing each other. Blocks take ${run.passes}, and stream. Try each, and listen.`,
      enter: () => (lab.openRun(run), compare.reset(run), lab.show("compare")), action: ["Race them", compare.parts.race], stays: true,
    },
  ];
}

class Tour {
  constructor(root, lab) {
    const parts = (this.parts = partsOf(root));
    Object.assign(this, { root, lab, stops: tourStops(lab), at: 0 });
    offerChoices(parts.stops, Object.fromEntries(this.stops.map(({ name }, at) => [at, name])), (at) => this.go(Number(at)));
    parts.next.onclick = () => (this.at + 1 < this.stops.length ? this.go(this.at + 1) : (this.close(), lab.show("training")));
    parts.leave.onclick = () => this.close();
    parts.act.onclick = () => this.act();
  }

  go(at) {
    const { parts } = this, stop = this.stops[at], shown = !this.root.hidden;
    this.close();
    this.lab.speaker.stop();
    Object.assign(this, { at }).root.hidden = false;
    this.lab.parts.startTour.ariaPressed = "true";
    markChoice(parts.stops, at);
    parts.words.textContent = stop.words;
    parts.act.textContent = stop.action[0];
    parts.next.textContent = at + 1 < this.stops.length ? "Next" : "On to training";
    stop.spot?.classList.add("spot");
    stop.enter();
    if (shown) (stop.spot ?? this.lab.compare.sides[0].parts.picture).scrollIntoView({ block: "nearest" });
  }

  // The stop is set up again first, in case the view has been moved since.
  act() {
    const { enter, stays, action: [, action] } = this.stops[this.at], { speaker } = this.lab;
    if (speaker.turn?.live) return speaker.stop();
    if (!stays) enter();
    if (action instanceof Function) action(this.parts.act);
    else action.click();
  }

  close() {
    this.stops[this.at].spot?.classList.remove("spot");
    this.root.hidden = true;
    this.lab.parts.startTour.ariaPressed = "false";
  }
}
