// Plays blocks of 16-bit samples back to back on the audio clock.

class Player {
  sources = new Set();

  wake() {
    this.hush();
    this.lead = 0.06;
  }

  // The context runs at the speech's own rate: resampling each block alone would click at the joins.
  open(rate) {
    if (this.context?.sampleRate !== rate) {
      this.context?.close();
      this.context = new AudioContext({ sampleRate: rate });
    }
    this.context.resume();
  }

  play({ pcm, rate, offset }) {
    this.open(rate);
    const bytes = atob(pcm), samples = new Float32Array(bytes.length / 2);
    // Little-endian and signed. `Float32Array.from` would take many times as long.
    for (let at = 0; at < samples.length; at++) samples[at] = ((bytes.charCodeAt(2 * at + 1) << 24) | (bytes.charCodeAt(2 * at) << 16)) / 2 ** 31;
    const buffer = new AudioBuffer({ length: samples.length, sampleRate: rate });
    buffer.copyToChannel(samples, 0);
    const now = this.context.currentTime;
    if (this.origin === null || (this.origin + offset) / rate < now) {
      // The first block, or one that came late. A longer wait each time makes a slow machine pause less often.
      this.origin = Math.ceil((now + this.lead) * rate) - offset;
      this.lead = Math.min(2, this.lead * 2 + 0.3);
    }
    const source = new AudioBufferSourceNode(this.context, { buffer });
    source.connect(this.context.destination);
    source.onended = () => this.sources.delete(source);
    source.start((this.origin + offset) / rate);
    this.sources.add(source);
  }

  // Seconds into the speech. With no sound to follow, it is past any end.
  get position() {
    if (this.origin === null) return 0;
    return this.context.state === "running" ? this.context.currentTime - this.origin / this.context.sampleRate : this.context.currentTime ? Infinity : 0;
  }

  hush() {
    this.sources.forEach((source) => source.stop());
    this.sources.clear();
    this.origin = null;
  }
}
