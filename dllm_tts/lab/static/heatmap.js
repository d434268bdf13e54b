// Draws a block: a row for each step, a column for each frame, and a band of such rows for each codebook.

const VIRIDIS = [[68, 1, 84], [70, 50, 126], [54, 92, 141], [39, 127, 142], [31, 161, 135], [74, 193, 109], [160, 218, 57], [253, 231, 37]];
const SHADES = 100;
const MARGINS = { left: 34, top: 18, bottom: 22 };
const UNTAKEN = 0.6, UNUSED = 0.18;  // the opacity of a step that is yet to come, and of one that was never needed

// Most codes are unlikely, so the square root spends more of the colours on them.
function shade(confidence, towards, fade) {
  const place = Math.min(Math.sqrt(confidence), 0.9999) * (VIRIDIS.length - 1), low = Math.floor(place);
  const mixed = VIRIDIS[low].map((value, channel) => value + (VIRIDIS[low + 1][channel] - value) * (place - low));
  return `rgb(${mixed.map((value, channel) => Math.round(value + (towards[channel] - value) * fade))})`;
}

// The theme's colours, from an element's custom properties.
function lookOf(element) {
  const style = getComputedStyle(element), value = (name) => style.getPropertyValue(`--${name}`).trim();
  const shades = (fade) => Array.from({ length: SHADES + 1 }, (_, at) => shade(at / SHADES, value("fade-to").split(" ").map(Number), fade));
  const [fresh, settled] = [0, Number(value("fade"))].map(shades);
  const named = Object.fromEntries(["masked", "known", "ink", "faint", "accent"].map((name) => [name, value(name)]));
  const colour = (state, isFresh) => (state.row === GIVEN ? named.known : (isFresh ? fresh : settled)[Math.round(state.confidence * SHADES)]);
  return { ...named, colour, font: style.fontFamily, scale: `linear-gradient(90deg, ${fresh.filter((_, at) => at % 5 === 0)})` };
}

// A cleared canvas, with a pen that measures in CSS pixels. Null if it is hidden, or not yet laid out.
function surface(canvas, look) {
  const ratio = window.devicePixelRatio || 1, width = canvas.clientWidth, height = canvas.clientHeight;
  if (width < 40) return null;
  const [across, down] = [width, height].map((length) => Math.round(length * ratio));
  if (canvas.width !== across || canvas.height !== down) Object.assign(canvas, { width: across, height: down });
  const pen = canvas.getContext("2d");
  pen.setTransform(ratio, 0, 0, ratio, 0, 0);
  pen.clearRect(0, 0, width, height);
  Object.assign(pen, { font: `11px ${look.font}`, textBaseline: "middle", textAlign: "left", globalAlpha: 1, lineWidth: 1 });
  return { pen, width, height };
}

// Where a block's cells go. Its first step is in row `offset`, and only its first `frames` are drawn.
class Grid {
  constructor(block, { x, y, across, height, rows = block.rows, offset = 0, frames = block.size }) {
    const band = height / block.codebooks, down = (band - (block.codebooks > 1 ? Math.min(3, band / 6) : 0)) / rows;
    Object.assign(this, { block, x, y, across, band, down, rows, offset, frames });
  }

  left(cell) {
    return this.x + Math.floor(cell / this.block.codebooks) * this.across;
  }

  top(cell, row) {
    return this.y + (cell % this.block.codebooks) * this.band + row * this.down;
  }

  at(x, y) {
    const within = (value, size) => Math.max(0, Math.min(Math.floor(value), size - 1)), { codebooks } = this.block;
    const codebook = within((y - this.y) / this.band, codebooks), cell = within((x - this.x) / this.across, this.frames) * codebooks + codebook;
    return { cell, row: within((y - this.top(cell, 0)) / this.down, this.rows) };
  }

  // The first `shown` rows have been taken, and no more than `used` ever will be.
  paint(pen, look, shown, used) {
    if (this.across >= 12 && this.down >= 9) this.paintTiles(pen, look, shown, used);
    else this.paintColumns(pen, look, shown, used);
    pen.globalAlpha = 1;
    if (Math.min(this.across, this.down) >= 6) this.markForced(pen, shown);
  }

  paintTiles(pen, look, shown, used) {
    const gap = Math.min(2, this.across / 8, this.down / 8);
    for (let cell = 0; cell < this.frames * this.block.codebooks; cell++) {
      const state = this.block.cells.get(cell), from = state?.row === GIVEN ? -1 : state?.row + this.offset;
      for (let row = 0; row < this.rows; row++) {
        const known = from < 0 || (from <= row && row < shown);
        pen.globalAlpha = from < 0 || row < shown ? 1 : row >= used ? UNUSED : UNTAKEN;
        pen.fillStyle = known ? look.colour(state, row === from) : look.masked;
        pen.beginPath();
        pen.roundRect(this.left(cell), this.top(cell, row), this.across - gap, this.down - gap, gap * 1.5);
        pen.fill();
        if (known && row === from && row === shown - 1) {
          Object.assign(pen, { strokeStyle: look.ink, lineWidth: 1.5 });
          pen.stroke();
        }
      }
    }
  }

  // Small cells take two rectangles for each column, and the lines between them are cut out afterwards.
  paintColumns(pen, look, shown, used) {
    const { across, down, frames, rows, block } = this, width = frames * across, cells = frames * block.codebooks;
    const snap = (x) => (across < 1 ? x : Math.round(x));  // or seams would show between columns
    const fill = (cell, span, from, to) => pen.fillRect(snap(this.left(cell)), this.top(cell, from), snap(this.left(cell) + span) - snap(this.left(cell)), (to - from) * down);
    pen.fillStyle = look.masked;
    for (let codebook = 0; codebook < block.codebooks; codebook++) {
      for (const [from, to, opacity] of [[0, shown, 1], [shown, used, UNTAKEN], [used, rows, UNUSED]]) {
        pen.globalAlpha = opacity;
        fill(codebook, width, from, to);
      }
    }
    pen.globalAlpha = 1;
    for (const [cell, state] of block.cells) {
      const given = state.row === GIVEN, row = state.row + this.offset;
      if (cell >= cells || (!given && row >= shown)) continue;
      pen.fillStyle = look.colour(state, false);
      fill(cell, across, given ? 0 : row, given ? rows : shown);
      pen.fillStyle = look.colour(state, true);
      if (!given) fill(cell, across, row, Math.min(shown, row + Math.max(1, 2 / down)));
    }
    for (let frame = 1; across >= 5 && frame <= frames; frame++) pen.clearRect(snap(this.x + frame * across) - 1, this.y, 1, this.band * block.codebooks);
    for (let row = 1; down >= 5 && row <= rows * block.codebooks; row++) {
      pen.clearRect(this.x, Math.round(this.top(Math.floor((row - 1) / rows), ((row - 1) % rows) + 1)) - 1, width, 1);
    }
  }

  // With no rows: each band is the codebook's part of the canvas as it stands.
  paintCanvas(pen, look, shown) {
    const { across, block } = this, height = this.rows * this.down, gap = across >= 5 ? 1 : 0;
    for (let cell = 0; cell < this.frames * block.codebooks; cell++) {
      const state = block.known(cell, shown), left = Math.round(this.left(cell));
      pen.fillStyle = state ? look.colour(state, state.row === shown - 1 || shown === block.steps.length) : look.masked;
      pen.fillRect(left, this.top(cell, 0), Math.round(this.left(cell) + across) - left - gap, height);
    }
  }

  markForced(pen, shown) {
    const radius = Math.max(1.1, Math.min(this.across, this.down) / 9), gap = this.across >= 12 ? 2 : 1;
    for (const [cell, { row, forced, confidence }] of this.block.cells) {
      if (!forced || row + this.offset >= shown || cell >= this.frames * this.block.codebooks) continue;
      pen.fillStyle = confidence > 0.45 ? "#111" : "#fff";
      pen.beginPath();
      pen.arc(this.left(cell) + (this.across - gap) / 2, this.top(cell, row + this.offset) + (this.down - gap) / 2, radius, 0, 2 * Math.PI);
      pen.fill();
    }
  }

  // Numbers down the left: the steps, or the codebooks if there are several.
  number(pen, look) {
    const { codebooks } = this.block, [last, size] = codebooks > 1 ? [codebooks, this.band] : [this.rows, this.down];
    const every = 2 ** Math.max(0, Math.ceil(Math.log2(Math.max(13 / size, last / 8))));
    Object.assign(pen, { fillStyle: look.faint, textAlign: "right" });
    for (let at = every; at <= last; at += every) pen.fillText(at, MARGINS.left - 9, this.y + (at - 0.5) * size);
    pen.textAlign = "left";
  }
}

// A block that ends early never takes its last steps, which shows once it has ended.
const usedRows = (block, shown) => (block.finished && shown >= block.steps.length ? block.steps.length : block.rows);

// Fills a canvas with one block after `shown` steps. Returns its grid.
function drawBlock(canvas, block, shown, look, detailed) {
  const sheet = surface(canvas, look);
  if (!sheet) return null;
  const { pen, width, height } = sheet, { left, top, bottom } = detailed ? MARGINS : { left: 0, top: 0, bottom: 0 };
  const grid = new Grid(block, { x: left, y: top, across: (width - left) / block.size, height: height - top - bottom });
  grid.paint(pen, look, shown, usedRows(block, shown));
  if (!detailed) return grid;
  grid.number(pen, look);
  if (block.codebooks > 1) pen.fillText("A band for each codebook: steps go down, frames go across", 0, 7);
  else [["Step", 0], ["Frame in the block →", left]].forEach(([words, x]) => pen.fillText(words, x, 7));
  const names = Array.from({ length: block.size }, (_, frame) => block.known(frame * block.codebooks, shown));
  nameColumns(pen, names.map((state) => (state ? block.name(state.code) : "")), left, grid.across, height - bottom + 2);
  return grid;
}

// Under the columns, the sound that each run of codes stands for.
function nameColumns(pen, names, left, across, y) {
  pen.textAlign = "center";
  for (let start = 0, end = 1; start < names.length; start = end++) {
    while (names[end] === names[start]) end++;
    if (!names[start]) continue;
    const x = left + start * across, span = (end - start) * across - 2;
    pen.fillRect(x, y, span, 1);
    if (pen.measureText(names[start]).width <= span + 1) pen.fillText(names[start], x + span / 2, y + 11);
  }
  pen.textAlign = "left";
}
