// Small helpers for the lab's views. Text only ever enters the page as text.

const clamp = (value, low, high) => Math.max(low, Math.min(value, high));
const bytesOf = (base64) => {
  const text = atob(base64), bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return bytes;
};

function make(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// The elements under `root` that have a `data-part`, by that name.
function partsOf(root) {
  return Object.fromEntries([...root.querySelectorAll("[data-part]")].map((node) => [node.dataset.part, node]));
}

// Calls `point(x, y, pressed)` as a mouse, pen or finger moves over a canvas.
function onPoint(canvas, point) {
  canvas.onpointerdown = canvas.onpointermove = (event) => point(event.offsetX, event.offsetY, event.buttons === 1);
}

// Calls `move(across, down)` for the arrow keys.
function onArrows(node, move) {
  node.onkeydown = (event) => {
    const way = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
    if (!way) return;
    event.preventDefault();
    move(...way);
  };
}

// Fills `group` with a button for each value, of which the chosen one is pressed.
function offerChoices(group, labels, choose) {
  group.replaceChildren(...Object.entries(labels).map(([value, label]) => make("button", { type: "button", value, onclick: () => choose(value) }, label)));
}

function markChoice(group, value) {
  for (const button of group.children) button.ariaPressed = String(button.value === String(value));
}

const settingLabel = (name) => name[0].toUpperCase() + name.slice(1).replace("_", " ");
const SETTING_CHOICES = { order: { confidence: "Surest first", position: "Earliest first" }, follow_text: { true: "On", false: "Off" } };
const settingWords = (name, value) => SETTING_CHOICES[name]?.[value].toLowerCase() ?? value;

function settingField(name, value, ranges, ariaLabel) {
  if (name in SETTING_CHOICES) {
    const options = Object.entries(SETTING_CHOICES[name]).map(([key, label]) => make("option", { value: key, selected: key === String(value) }, label));
    return make("select", { name, ariaLabel }, ...options);
  }
  const [min, max] = ranges[name];
  return make("input", { type: "number", name, min, max, value, step: min ? 1 : "any", required: true, ariaLabel });
}

const settingValue = (field) => (field.type === "number" ? field.valueAsNumber : { true: true, false: false }[field.value] ?? field.value);
