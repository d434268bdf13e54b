// The lab's sound. One thing plays or moves at a time, and it holds a turn that the next thing ends.

const HISS = 0.012, RAMP_S = 0.003;
const decodings = new WeakMap();

// At the sound's own rate, which keeps a long one small.
function decoded(packed) {
  if (!decodings.has(packed)) decodings.set(packed, new OfflineAudioContext(1, 1, packed.rate).decodeAudioData(bytesOf(packed.flac).buffer));
  return decodings.get(packed);
}

// A stretch of `buffer` in which only the frames that are `open` sound, and a mask is a soft hiss.
function gated(buffer, start, frameSeconds, open) {
  const rate = buffer.sampleRate, from = Math.round(start * rate), source = buffer.getChannelData(0);
  const result = new AudioBuffer({ sampleRate: rate, length: Math.max(1, Math.round(open.length * frameSeconds * rate)) });
  const samples = result.getChannelData(0), ramp = 1 / (RAMP_S * rate);
  for (let at = 0, share = 0; at < samples.length; at++) {
    share = clamp(share + (open[Math.floor(at / rate / frameSeconds)] ? ramp : -ramp), 0, 1);
    samples[at] = share * (source[from + at] ?? 0) + (1 - share) * HISS * (2 * Math.random() - 1);
  }
  return result;
}

class Turn {
  live = true;
  sources = [];

  constructor(context, onEnd) {
    Object.assign(this, { context, onEnd });
  }

  play(buffer, from = 0, seconds = buffer?.duration - from, delay = 0) {
    if (!this.live || !buffer) return;
    const source = new AudioBufferSourceNode(this.context, { buffer });
    source.connect(this.context.destination);
    source.start(this.context.currentTime + delay, from, Math.max(0, seconds));
    this.sources.push(source);
  }

  // Calls `draw(elapsed)` on every frame for `seconds`. Resolves to whether the turn is still live.
  async during(seconds, draw) {
    for (let began = performance.now(), elapsed = 0; this.live; elapsed = (performance.now() - began) / 1000) {
      draw?.(Math.min(elapsed, seconds));
      if (elapsed >= seconds) break;
      await new Promise(requestAnimationFrame);
    }
    return this.live;
  }

  end() {
    if (!this.live) return;
    this.live = false;
    this.sources.forEach((source) => source.stop());
    this.onEnd();
  }
}

class Speaker {
  constructor(onStart, onError) {
    Object.assign(this, { onStart, onError });
  }

  // Runs `perform(turn)`, with `button` pressed meanwhile. Pressing it again only stops.
  async toggle(button, perform, after) {
    const again = this.turn?.live && this.button === button;
    this.stop();
    if (again) return;
    this.onStart?.();
    (this.context ??= new AudioContext()).resume();  // within the click, which is the browser's leave to make sound
    const turn = new Turn(this.context, () => {
      button.ariaPressed = "false";
      after?.();
    });
    Object.assign(this, { turn, button });
    button.ariaPressed = "true";
    await perform(turn).catch(this.onError);
    turn.end();
  }

  stop() {
    this.turn?.end();
  }
}
