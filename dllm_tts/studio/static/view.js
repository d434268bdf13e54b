// Folds the server's events into blocks, and shows each block's real steps while its sound plays.
// Gradio runs this with `element`, `props` and `watch` in scope.

const find = (selector) => element.querySelector(selector);
const stillness = matchMedia("(prefers-reduced-motion: reduce)");
const player = new Player();
const EMPTY = Object.assign(new Block({ block_frames: 32, codebooks: 1, settings: { steps: 16 } }, 0), { shown: 0 });
const PATIENCE_MS = 500, FRAME_MS = 40;
let run = null, blocks = [], focus = EMPTY, look = null, heard = false;

// Replacing a text node would make the browser match the page's styles again, and wake Gradio's observers.
function write(selector, value) {
  const part = find(selector), text = String(value);
  if (!part.firstChild) part.textContent = text;
  else if (part.firstChild.data !== text) part.firstChild.data = text;
}

const figure = (name, value) => write(`[data-figure=${name}]`, value);

function show(block) {
  drawBlock(find(".hero"), block, block.shown, look, true);
  if (block !== focus) {
    if (focus.button) Object.assign(focus.button, { ariaCurrent: null, tabIndex: -1 });
    if (block.button) Object.assign(block.button, { ariaCurrent: "true", tabIndex: 0 });
    focus = block;
  }
  if (!block.button) return;
  write("h2", `Block ${block.number} of ${blocks.length}`);
  write(".where", `Step ${block.shown} of ${block.finished ? block.steps.length : block.rows}`);
  write(".reading", block.segment.text);
  const label = block.finished ? block.button.ariaLabel : block.describe();
  if (find(".hero").ariaLabel !== label) find(".hero").ariaLabel = label;
}

function reveal(block, shown) {
  if (shown === block.shown) return false;
  block.shown = shown;
  drawBlock(block.button.firstChild, block, shown, look, false);
  return true;
}

function addBlock(block) {
  const button = Object.assign(document.createElement("button"), { type: "button", tabIndex: -1 });
  Object.assign(block, { shown: -1, born: performance.now(), button, start: run.clock, seconds: block.size * run.frameSeconds });
  button.append(document.createElement("canvas"));
  button.ariaLabel = `Block ${block.number}`;
  button.onclick = () => {
    run.following = false;
    reveal(block, block.steps.length);
    show(block);
  };
  find(".blocks").append(button);
}

const handlers = {
  started(event) {
    Object.assign(run, { started: event, clock: run.sounded, frameSeconds: 1 / event.frame_rate / (event.settings.speed ?? 1) });
    figure("seed", event.seed);
    write(".by", event.model);
    find(".by-threshold").hidden = !event.controls.includes("threshold");
    if (event.given.length) find(".by-given").hidden = false;
    find(".live").classList.toggle("layered", event.codebooks > 1);
  },
  committed(_, block) {
    block.seconds = block.spoken * run.frameSeconds;
    block.button.ariaLabel = block.describe();
    run.clock += block.seconds;
  },
  audio(event) {
    player.play(event);
    run.sounded = (event.offset + event.length) / event.rate;
  },
  finished(event) {
    figure("first", `${Math.round(event.first_audio_s * 1000)} ms`);
    figure("rtf", (event.elapsed_s / event.audio_s).toFixed(3));
  },
};

function receive(event) {
  const block = run.folded.fold(event);
  if (block && !block.button) addBlock(block);
  handlers[event.kind]?.(event, block);
}

// Brings the pictures up to `position` seconds into the speech.
function catchUp(position) {
  for (; run.next < blocks.length; run.next++) {
    const block = blocks[run.next];
    if ((position < block.start && run.next) || (stillness.matches && !block.finished && position < Infinity)) return;
    const share = stillness.matches || !(position < block.start + block.seconds) ? 1 : (position - block.start) / block.seconds;
    // While a slow model keeps the listener waiting, its steps are shown as they are taken.
    const waiting = performance.now() - block.born > PATIENCE_MS && !player.sources.size && !run.done;
    const shown = Math.min(block.steps.length, waiting ? Infinity : Math.max(1, block.shown, Math.ceil(share * 1.1 * block.steps.length)));
    if (reveal(block, shown) && run.following && (position < Infinity || run.next === blocks.length - 1)) {
      if (block !== focus) find(".blocks").scrollTop = block.button.offsetTop - 4;
      show(block);
    }
    if (!block.finished || shown < block.steps.length) return;
  }
}

function animate(own) {
  if (own !== run || run.over) return;
  catchUp(run.done && !run.sounded ? Infinity : player.position);  // an edit sends steps and no sound
  run.animating = !run.failed || player.sources.size > 0;
  if (run.done && run.next === blocks.length) finish(run.summary);
  else if (run.animating) setTimeout(animate, FRAME_MS, own);
}

function finish(words) {
  run.over = true;
  find(".status").textContent = words;
}

function restyle() {
  look = lookOf(find(".live"));
  find(".scale").style.background = look.scale;
  blocks.filter((block) => block.shown >= 0).forEach((block) => drawBlock(block.button.firstChild, block, block.shown, look, false));
  show(focus);
}

watch("value", () => {
  if (!props.value || !run) return;
  const message = JSON.parse(props.value);
  if (message.heard) return void (heard = true);
  if (message.run !== run.number || run.over) return;
  if (!run.opened) {
    blocks = run.folded.all;
    find(".by-given").hidden = true;
    find(".blocks").replaceChildren();
    for (const name of ["first", "rtf", "passes"]) figure(name, "–");
  }
  if (!run.opened || run.failed) find(".status").textContent = "Speaking…";
  if (!run.animating) setTimeout(animate, 0, run);
  Object.assign(run, { opened: true, failed: false, animating: true });
  message.events?.forEach(receive);
  if (run.folded.passes) figure("passes", run.folded.passes);
  if (message.done) {
    const made = message.summary ?? `${run.sounded.toFixed(1)} s of speech in ${count(blocks.length, "block")}, by ${run.started.rule}.`;
    Object.assign(run, { done: true, summary: [made, ...message.notes].join(" ") });
  }
});

window.dllmStudio = {
  // Silences everything. Called from a click, it also wins the browser's leave to make sound.
  wake() {
    this.stop("Stopped.");
    player.wake();
    player.open(player.context?.sampleRate ?? props.rate);
    document.querySelectorAll("audio").forEach((audio) => audio.pause());
  },
  play(sound) {
    player.hush();
    player.play(sound);
  },
  number: 0,
  // Returns the new run's number, which its request carries and its messages bear.
  begin(scroll = true) {
    this.wake();
    run = { number: ++this.number, clock: 0, sounded: 0, folded: new Blocks(), next: 0, following: true };
    find(".status").textContent = "Listening to the voice…";
    if (scroll && find(".hero").getBoundingClientRect().top > innerHeight * 0.6) {
      element.scrollIntoView({ behavior: stillness.matches ? "instant" : "smooth" });
    }
    return this.number;
  },
  stop(words) {
    player.hush();
    if (run && !run.over) {
      run.following = false;
      if (run.opened) catchUp(Infinity);
      finish(run.summary ?? words);
    }
    return this.number;
  },
  // Gradio does not say which request failed. If it was an earlier one, this run's next message undoes this.
  fail(words) {
    if (!run || run.over || run.done) return;
    run.failed = true;
    find(".status").textContent = words;
  },
  noteHeard() {
    heard = true;
  },
  forgetHeard() {
    const was = heard;
    heard = false;
    return was;
  },
  hush() {
    if (run?.done) this.stop();
  },
};

find(".blocks").addEventListener("keydown", (event) => {
  const here = blocks.indexOf(focus);
  const block = blocks[{ ArrowLeft: here - 1, ArrowUp: here - 1, ArrowRight: here + 1, ArrowDown: here + 1, Home: 0, End: blocks.length - 1 }[event.key]];
  if (!block) return;
  event.preventDefault();
  block.button.focus();
  block.button.click();
});
new ResizeObserver(restyle).observe(find(".hero"));
new MutationObserver(restyle).observe(document.body, { attributeFilter: ["class"] });
restyle();
