// Draws one block: a row for each step, a column for each position, and a band of such rows for each codebook.

const VIRIDIS = [[68, 1, 84], [70, 50, 126], [54, 92, 141], [39, 127, 142], [31, 161, 135], [74, 193, 109], [160, 218, 57], [253, 231, 37]];

// A settled cell fades towards a light grey, which stands out from a masked one in both themes.
function colour(confidence, fade) {
  const place = Math.min(Math.max(confidence, 0), 0.9999) * (VIRIDIS.length - 1);
  const low = Math.floor(place);
  const mixed = VIRIDIS[low].map((value, channel) => value + (VIRIDIS[low + 1][channel] - value) * (place - low));
  return `rgb(${mixed.map((value) => value + (235 - value) * fade)})`;
}

function drawBlock(canvas, block, shown, look, detailed) {
  const ratio = window.devicePixelRatio || 1;
  const width = canvas.clientWidth, height = canvas.clientHeight;
  if (width < 40) return;  // hidden, or not yet laid out
  canvas.width = width * ratio;
  canvas.height = height * ratio;
  const pen = canvas.getContext("2d");
  pen.scale(ratio, ratio);
  if (block.codebooks > 1) return drawBands(pen, block, shown, look, detailed, width, height);
  const left = detailed ? 34 : 0, top = detailed ? 18 : 0, bottom = detailed ? 22 : 0;
  const across = (width - left) / block.size, down = (height - top - bottom) / block.rows;
  const gap = detailed ? Math.min(2, across / 6, down / 6) : 0;
  const known = new Map();
  for (let row = 0; row < block.rows; row++) {
    // A block that ends early never takes its last steps, so those rows stay empty.
    const unused = block.labels && shown >= block.steps.length && row >= block.steps.length;
    const step = row < shown ? block.steps[row] : null;
    step?.cells.forEach((cell, at) => known.set(cell, { row, confidence: step.probabilities[at], forced: step.forced[at] }));
    for (let cell = 0; cell < block.size; cell++) {
      const state = step && known.get(cell), fresh = state?.row === row;
      const x = left + cell * across, y = top + row * down;
      pen.globalAlpha = unused ? 0.2 : step || !shown ? 1 : 0.55;
      pen.fillStyle = state ? colour(state.confidence, fresh ? 0 : look.fade) : look.masked;
      pen.beginPath();
      pen.roundRect(x, y, across - gap, down - gap, gap * 1.5);
      pen.fill();
      if (!fresh || !detailed) continue;
      pen.strokeStyle = look.ink;
      pen.lineWidth = Math.min(1.25, gap);
      pen.stroke();
      if (state.forced) {
        pen.fillStyle = state.confidence > 0.6 ? "#111" : "#fff";
        pen.beginPath();
        pen.arc(x + (across - gap) / 2, y + (down - gap) / 2, Math.min(across, down) / 8, 0, 2 * Math.PI);
        pen.fill();
      }
    }
  }
  pen.globalAlpha = 1;
  if (detailed) drawAxes(pen, block, known, look, { left, top, across, down, height });
}

// Thousands of cells are too small for outlines, so each is a pixel of a picture that is then stretched.
function drawBands(pen, block, shown, look, detailed, width, height) {
  const picture = new OffscreenCanvas(block.size, block.rows * block.codebooks), brush = picture.getContext("2d");
  brush.fillStyle = look.masked;
  brush.fillRect(0, 0, picture.width, picture.height);
  block.steps.slice(0, shown).forEach((step, row) => step.cells.forEach((cell, at) => {
    const x = Math.floor(cell / block.codebooks), y = (cell % block.codebooks) * block.rows + row;
    brush.fillStyle = colour(step.probabilities[at], look.fade);
    brush.fillRect(x, y, 1, (block.labels && shown >= block.steps.length ? block.rows : shown) - row);
    brush.fillStyle = colour(step.probabilities[at], 0);
    brush.fillRect(x, y, 1, 1);
  }));
  const left = detailed ? 18 : 0, top = detailed ? 18 : 0, band = (height - top) / block.codebooks;
  Object.assign(pen, { imageSmoothingEnabled: !detailed, font: `11px ${look.font}`, fillStyle: look.faint, textBaseline: "middle" });
  if (detailed) pen.fillText("A band for each codebook: steps go down, frames go across", 0, 7);
  for (let codebook = 0; codebook < block.codebooks; codebook++) {
    pen.drawImage(picture, 0, codebook * block.rows, block.size, block.rows, left, top + codebook * band, width - left, band - (detailed ? 3 : 0));
    if (detailed) pen.fillText(codebook + 1, 2, top + (codebook + 0.5) * band);
  }
}

function drawAxes(pen, block, known, look, { left, top, across, down, height }) {
  pen.font = `11px ${look.font}`;
  pen.fillStyle = look.faint;
  pen.textBaseline = "middle";
  pen.fillText("Step", 0, 7);
  pen.fillText("Position in the block →", left, 7);
  pen.textAlign = "center";
  const every = Math.ceil(block.rows / 4);
  for (let row = 1; row <= block.rows; row++) {
    if (row === 1 || row % every === 0) pen.fillText(row, 12, top + (row - 0.5) * down);
  }
  // Under the columns, the sound that each run of revealed codes stands for.
  const spoken = block.labels && known.has(block.labels.length + block.skipped.length) ? block.labels.length + block.skipped.length : Infinity;
  const labels = Array.from({ length: block.labels ? block.size : 0 }, (_, cell) => (cell >= spoken ? "end" : known.has(cell) && block.labels[cell]) || "");
  for (let start = 0, end = 1; start < labels.length; start = end++) {
    while (labels[end] === labels[start]) end++;
    if (!labels[start]) continue;
    const x = left + start * across, span = (end - start) * across - 2;
    pen.fillRect(x, height - 20, span, 1);
    if (pen.measureText(labels[start]).width <= span + 4) pen.fillText(labels[start], x + span / 2, height - 9);
  }
}
