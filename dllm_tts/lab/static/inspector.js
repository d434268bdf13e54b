// What one step weighed, and the story of one cell.

const chance = (probability) => probability.toFixed(probability < 0.01 ? 3 : 2);
const codeName = (block, code) => `${block.name(code)} #${code}`.trim();
const thresholdOf = (block) => block.segment.settings.threshold;

// A bar for every cell of a codebook that the step in `row` had to guess, under that cell's column.
function drawGuesses(canvas, block, row, codebook, look) {
  const sheet = surface(canvas, look);
  if (!sheet) return;
  const { pen, width, height } = sheet, { left, top } = MARGINS, floor = height - 6, across = (width - left) / block.size;
  const guesses = block.guesses(row), y = (confidence) => floor - confidence * (floor - top - 6), gap = Math.min(2, across / 4);
  const which = block.codebooks > 1 ? ` in codebook ${codebook + 1}` : "";
  pen.fillStyle = look.masked;
  pen.fillRect(left, floor, width - left, 1);
  pen.fillStyle = look.faint;
  pen.fillText(row < 0 ? "No step has guessed anything yet" : `Confidence of step ${row + 1}'s guesses${which}; grey stays masked`, 0, 7);
  [0, 1].forEach((confidence) => pen.fillText(confidence, left - 15, y(confidence)));
  for (let frame = 0; row >= 0 && frame < block.size; frame++) {
    const cell = frame * block.codebooks + codebook, state = block.cells.get(cell), taken = state?.row === row, bar = taken ? state : guesses.get(cell);
    if (!bar) continue;
    Object.assign(pen, { fillStyle: taken ? look.colour(state, true) : look.faint, globalAlpha: taken ? 1 : 0.35 });
    const tall = Math.max(1.5, floor - y(bar.confidence));
    pen.fillRect(left + frame * across, floor - tall, across - gap, tall);
  }
  const threshold = thresholdOf(block);
  if (threshold === undefined) return;
  Object.assign(pen, { fillStyle: look.ink, globalAlpha: 0.7, textAlign: "right" });
  for (let x = left; x < width; x += 7) pen.fillRect(x, Math.round(y(threshold)), 4, 1);
  pen.fillText(`Threshold ${threshold}`, width - 2, y(threshold) + (threshold > 0.8 ? 9 : -7));
}

function drawPointer(canvas, grid, cell, look) {
  const pen = canvas.getContext("2d");
  Object.assign(pen, { strokeStyle: look.accent, lineWidth: 2 });
  pen.beginPath();
  pen.roundRect(grid.left(cell) - 1.5, grid.top(cell, 0) - 1.5, Math.max(4, grid.across + 1), grid.rows * grid.down + 1, 4);
  pen.stroke();
}

class Inspector {
  constructor(root) {
    this.parts = partsOf(root);
  }

  // `shown` of the block's steps have been taken.
  show(block, cell, shown, look) {
    const { parts } = this, state = block.cells.get(cell), frame = Math.floor(cell / block.codebooks), revealed = state?.row >= 0;
    const guess = block.known(cell, shown) ? null : block.guesses(shown - 1).get(cell);
    parts.cellName.textContent = `Block ${block.number}, frame ${frame + 1}${block.codebooks > 1 ? `, codebook ${(cell % block.codebooks) + 1}` : ""}`;
    parts.time.textContent = frame < block.spoken ? `${(block.start + frame * block.frameSeconds).toFixed(2)} s` : "After the end";
    parts.revealed.textContent = revealed ? `Step ${state.row + 1}` : state ? "Known" : "Never";
    parts.confidence.textContent = revealed ? chance(state.confidence) : "–";
    parts.forced.textContent = revealed ? (state.forced ? "Yes" : "No") : "–";
    const rivals = revealed ? block.runnersUp(state).map((rival) => [rival.confidence > state.confidence + 1e-4 ? "Passed over" : "Runner-up", rival]) : [];
    const how = !revealed ? "Given" : block.segment.settings.temperature ? "Sampled" : "Taken";
    const lines = [...(state ? [[how, state]] : []), ...rivals, ...(guess ? [[`Guess at ${shown}`, guess]] : [])];
    const highest = Math.max(...lines.map(([, { confidence }]) => confidence ?? 0), 1e-4);
    parts.rivals.replaceChildren(...lines.map(([role, each]) => {
      const bar = make("i", {});
      Object.assign(bar.style, { width: `${(100 * (each.confidence ?? 0)) / highest}%`, background: each === state ? look.colour(state, true) : "" });
      const number = each.confidence === undefined ? "" : chance(each.confidence);
      return make("li", {}, make("span", {}, role), make("b", {}, codeName(block, each.code)), make("span", {}, bar), make("span", {}, number));
    }));
  }
}
