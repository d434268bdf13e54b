// A run, and the picture that puts its heatmap, words and waveform on one time axis.

const PEAKS_PER_S = 400;
const LANES = { ruler: 20, words: 24, wave: 44, ticks: 16 };
const NARROWEST_FRAME = 2, WINDOWED_FRAME = 3.5;  // in pixels; a longer run is shown a window at a time
const TICKS_S = [0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 300];

function peaksOf(buffer) {
  const samples = buffer.getChannelData(0), peaks = new Float32Array(Math.ceil(buffer.duration * PEAKS_PER_S)), share = PEAKS_PER_S / buffer.sampleRate;
  for (let at = 0; at < samples.length; at++) {
    const peak = Math.floor(at * share);
    peaks[peak] = Math.max(peaks[peak], Math.abs(samples[at]));
  }
  const highest = peaks.reduce((most, peak) => Math.max(most, peak), 1e-3);
  return peaks.map((peak) => peak / highest);
}

// A bar for every other pixel of `box`, which spans the times `from` to `to`.
function drawWave(pen, peaks, from, to, { x, y, width, height }, colourAt) {
  const perPixel = (to - from) / width;
  for (let across = 0, colour; across < width; across += 2) {
    const time = from + across * perPixel, first = Math.floor(time * PEAKS_PER_S);
    if (first >= peaks.length) break;
    let peak = peaks[first];
    for (let at = first + 1; at < Math.min(peaks.length, (time + 2 * perPixel) * PEAKS_PER_S); at++) peak = Math.max(peak, peaks[at]);
    const tall = Math.max(1, peak * height);
    if (colour !== colourAt(time)) pen.fillStyle = colour = colourAt(time);
    pen.fillRect(x + across, y + (height - tall) / 2, 1.4, tall);
  }
}

function drawPlayhead(pen, look, x, top, bottom) {
  pen.fillStyle = look.accent;
  pen.fillRect(x - 1, top, 2, bottom - top);
  pen.beginPath();
  pen.arc(x, bottom, 3.5, 0, 2 * Math.PI);
  pen.fill();
}

class Run {
  static async open(exhibit) {
    const run = new Run(exhibit);
    run.buffer = exhibit.sound && await decoded(exhibit.sound);
    run.peaks = run.buffer && peaksOf(run.buffer);
    return run;
  }

  constructor(exhibit) {
    const folded = new Blocks();
    exhibit.events.forEach((event) => folded.fold(event));
    Object.assign(this, exhibit, { blocks: folded.all, passes: folded.passes, first: folded.all[0].segment });
    this.blocks.forEach((block, index) => {
      [block.start, block.frameSeconds] = exhibit.places[index];
      block.end = block.start + block.spoken * block.frameSeconds;
    });
    this.seconds = Math.max(this.blocks.at(-1).end, 0.1);
  }

  blockAt(time) {
    return this.blocks.findLast((block) => block.start <= time) ?? this.blocks[0];
  }

  // The block that took the last of so many passes.
  blockAfter(passes) {
    return passes >= this.passes ? this.blocks.at(-1) : this.blocks.findLast((block) => block.passesBefore < passes) ?? this.blocks[0];
  }

  get figures() {
    const { first_audio_s: first, elapsed_s: elapsed, audio_s: length, passes } = this.totals ?? {};
    return { passes: passes ?? this.passes, first: first * 1000, rtf: elapsed / length };
  }
}

class Timeline {
  from = 0;

  constructor(canvas) {
    this.canvas = canvas;
  }

  // Without `scale`, rows are a block's steps and the window follows `block`. With it, rows are the run's passes.
  draw(run, look, { block, shown, playhead, scale }) {
    const sheet = surface(this.canvas, look);
    if (!sheet) return;
    const { pen, width, height } = sheet, { left } = MARGINS;
    this.frame(run, block, width - left - 4, scale);
    this.heat = { y: LANES.ruler, height: height - LANES.ruler - LANES.words - LANES.wave - LANES.ticks };
    const visible = run.blocks.filter((each) => each.end > this.from && each.start < this.to), below = this.heat.y + this.heat.height;
    const made = shown >= block.steps.length ? block.end : block.start, passes = block.passesBefore + shown;
    this.grids = visible.map((each) => this.gridOf(each, scale));
    pen.save();
    pen.beginPath();
    pen.rect(left - 1, 0, width, height);
    pen.clip();
    for (const grid of this.grids) {
      const own = clamp(passes - grid.block.passesBefore, 0, grid.block.steps.length);
      if (scale) grid.paint(pen, look, passes, run.passes);
      else if (grid.block.codebooks > 1) grid.paintCanvas(pen, look, own);
      else grid.paint(pen, look, own, usedRows(grid.block, own));
    }
    if (scale) this.drawStairs(pen, look, run, passes);
    else this.drawRuler(pen, look, block);
    this.drawWords(pen, look, run.words, below, made);
    const wave = { x: left, y: below + LANES.words, width: this.width, height: LANES.wave };
    if (run.peaks) drawWave(pen, run.peaks, this.from, this.to, wave, (time) => (time >= made ? look.masked : time < playhead ? look.accent : look.faint));
    pen.restore();
    this.drawAxes(pen, look, scale, height);
    if (playhead >= this.from && playhead <= this.to) drawPlayhead(pen, look, this.x(playhead), this.heat.y, height - LANES.ticks);
  }

  frame(run, block, width, scale) {
    const fits = (pixels) => (width / pixels) * block.frameSeconds;
    const span = scale?.seconds ?? (run.seconds <= fits(NARROWEST_FRAME) ? run.seconds : Math.max(fits(WINDOWED_FRAME), block.end - block.start));
    if (block.start < this.from || block.end > this.from + span) this.from = Math.max(block.end - span, block.start - span / 8);
    this.from = clamp(this.from, 0, Math.max(0, run.seconds - span));
    Object.assign(this, { width, to: this.from + span });
  }

  x(time) {
    return MARGINS.left + ((time - this.from) / (this.to - this.from)) * this.width;
  }

  time(x) {
    return this.from + ((x - MARGINS.left) / this.width) * (this.to - this.from);
  }

  gridOf(block, scale) {
    const x = this.x(block.start), across = this.x(block.start + block.frameSeconds) - x;
    return new Grid(block, { ...this.heat, x, across, frames: block.spoken, ...(scale && { rows: scale.passes, offset: block.passesBefore }) });
  }

  // The block, cell and row under a point, if that is in the heatmap.
  at(x, y) {
    const grid = this.grids?.findLast((each) => each.x <= x);
    return grid && y >= this.heat.y && y < this.heat.y + this.heat.height ? { block: grid.block, ...grid.at(x, y) } : null;
  }

  drawRuler(pen, look, current) {
    for (const { block, x, across, frames } of this.grids) {
      const width = across * frames, here = block === current;
      pen.clearRect(Math.round(x + width) - 2, 0, 2, this.heat.y + this.heat.height);
      pen.fillStyle = here ? look.accent : look.masked;
      pen.fillRect(x, LANES.ruler - 5, width - 2, 2.5);
      Object.assign(pen, { fillStyle: here ? look.accent : look.faint, font: `${here ? 600 : 400} 11px ${look.font}` });
      const label = [`Block ${block.number}`, block.number].find((words) => pen.measureText(words).width < width - 5);
      if (label) pen.fillText(label, x, 7);
    }
  }

  // A box round the passes that each block took, and a line under the last.
  drawStairs(pen, look, run, passes) {
    const [first] = this.grids;
    if (!first || first.block.codebooks > 1) return;
    Object.assign(pen, { strokeStyle: look.ink, fillStyle: look.faint, globalAlpha: 0.45 });
    for (const { block, x, across, frames, down, offset } of this.grids) {
      if (across * frames > 6) pen.strokeRect(Math.round(x) + 0.5, Math.round(this.heat.y + offset * down) + 0.5, Math.round(across * frames) - 1, Math.round(block.steps.length * down));
    }
    Object.assign(pen, { globalAlpha: 1, textAlign: "center", font: `500 13px ${look.font}` });
    const end = first.top(0, run.passes), room = this.heat.y + this.heat.height - end;
    if (passes >= run.passes && room > 30) pen.fillText(`Finished after ${count(run.passes, "pass", "passes")}`, MARGINS.left + this.width / 2, end + 18);
    pen.textAlign = "left";
  }

  // A word whose place is only estimated is in italics.
  drawWords(pen, look, words, y, made) {
    let free = 0;
    for (const [text, start, end, aligned] of words.filter((word) => word[2] > this.from && word[1] < this.to)) {
      pen.font = `${aligned ? "" : "italic"} 500 ${this.width < 500 ? 11 : 13}px ${look.font}`;
      const left = this.x(start), span = this.x(end) - left, wide = pen.measureText(text).width, x = Math.max(free, left + Math.max(0, span - wide) / 2);
      Object.assign(pen, { fillStyle: start < made ? look.ink : look.faint, globalAlpha: 0.3 });
      if (aligned) pen.fillRect(left + 1, y + 4, Math.max(1, span - 3), 1);
      pen.globalAlpha = start < made ? 1 : 0.6;
      if (x > left + span) continue;
      pen.fillText(text, x, y + 15);
      free = x + wide + 4;
    }
    pen.globalAlpha = 1;
  }

  drawAxes(pen, look, scale, height) {
    const [grid] = this.grids, every = TICKS_S.find((seconds) => this.x(seconds) - this.x(0) > 64) ?? this.to - this.from;
    grid?.number(pen, look);
    pen.fillStyle = look.faint;
    if (grid?.block.codebooks > 1) pen.fillText(scale ? "In each codebook's band, forward passes go down" : "Book", 0, 7);
    else pen.fillText(scale ? "Forward pass ↓" : "Step", 0, 7);
    pen.textAlign = "center";
    for (let tick = Math.ceil(this.from / every); this.x(tick * every) < this.width + MARGINS.left - 12; tick++) {
      pen.fillText(`${Number((tick * every).toFixed(1))} s`, this.x(tick * every), height - 6);
    }
  }
}
