// The table of a script's lines. The server sends only rows that changed, and all text goes in as text.
// Gradio runs this with `element`, `props`, `watch` and `trigger` in scope.

const find = (selector) => element.querySelector(selector);
const rows = [];
let speakers = [], typed = false;

function make(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const named = (speaker) => speaker || "Narrator";
const options = (pairs, chosen) => pairs.map(([label, value]) => new Option(label, value, false, value === chosen));

function addRow(index) {
  const row = { takes: [] }, number = index + 1;
  // `was` lets the server notice that another tab has changed the script.
  const about = () => ({ index, was: row.line.text, text: row.text.value, speaker: row.speaker.value });
  const edit = () => trigger("input", { action: "edit", ...about() });
  row.speaker = make("select", { ariaLabel: `Speaker of line ${number}`, onchange: edit });
  row.text = make("textarea", { ariaLabel: `Words of line ${number}`, rows: 1, onchange: edit });
  row.text.onkeydown = (event) => event.key === "Enter" && !event.isComposing && (event.preventDefault(), row.text.blur());
  row.notes = make("small", {});
  row.takes = make("div", { className: "takes", role: "group", ariaLabel: `Takes of line ${number}` });
  row.hear = (take) => {
    window.dllmStudio.wake();
    trigger("input", { action: "choose", take, ...about() });
  };
  row.redo = make("button", { type: "button", className: "redo" });
  row.redo.onclick = () => {
    window.dllmStudio.begin(false);
    trigger("click", about());
  };
  row.item = make("li", {}, make("span", { className: "number" }, number), row.speaker, make("div", { className: "words" }, row.text, row.notes), row.takes, row.redo);
  find("ol").append(row.item);
  return row;
}

function fillRow(row, line, number) {
  // Words that are being typed are not overwritten.
  if (document.activeElement !== row.text || row.text.value === row.line?.text) row.text.value = line.text;
  row.line = line;
  row.item.dataset.state = line.current ? "spoken" : "waiting";
  row.speaker.replaceChildren(...options(speakers.map((name) => [named(name), name]), line.speaker));
  row.notes.textContent = line.notes.join(" · ");
  Object.assign(row.redo, { textContent: line.current ? "Redo" : "Say", ariaLabel: `${line.current ? "Redo" : "Say"} line ${number}` });
  const focused = [...row.takes.children].indexOf(document.activeElement);
  row.takes.replaceChildren(...line.takes.map((take, at) => make("button", {
    type: "button",
    textContent: `▶ ${at + 1}`,
    title: `${take.seconds.toFixed(1)} s, ${take.model}, seed ${take.seed}: ${take.text}`,
    ariaLabel: `Play and choose take ${at + 1} of line ${number}`,
    ariaPressed: String(at === line.chosen && line.current),
    onclick: () => row.hear(at),
  })));
  row.takes.children[focused]?.focus();
}

function fillCast({ cast, voices }) {
  speakers = cast.map(([speaker]) => speaker);
  find(".cast").replaceChildren(...cast.map(([speaker, voice]) => {
    // A project carries its voices, so one may be in no library here.
    const choices = voices.some(([, value]) => value === voice) ? voices : [[voice || "From the project", voice], ...voices];
    const menu = make("select", { ariaLabel: `Voice of ${named(speaker)}` }, ...options(choices, voice));
    menu.onchange = () => trigger("input", { action: "cast", speaker, voice: menu.value });
    return make("label", {}, make("b", {}, named(speaker)), menu);
  }));
  find(".lines").classList.toggle("solo", speakers.length < 2);
}

watch("value", () => {
  if (!props.value) return;
  const message = JSON.parse(props.value);
  if (message.cast) fillCast(message);
  rows.splice(message.total).forEach((row) => row.item.remove());
  while (rows.length < message.total) rows.push(addRow(rows.length));
  for (const [index, line] of Object.entries(message.rows)) fillRow(rows[index], line, Number(index) + 1);
  const spoken = rows.filter((row) => row.line?.current).length;
  find(".tally").textContent = rows.length ? `${spoken} of ${rows.length} spoken` : "";
  find(".blank").hidden = rows.length > 0;
  if (message.sound) window.dllmStudio.play(message.sound);
});

addEventListener("input", (event) => { typed ||= Boolean(event.target.closest?.("#script")) }, true);

window.dllmLines = {
  // The script's box is sent only if it was typed in, since an edit in the table may not have reached it yet.
  typed(text) {
    const was = typed;
    typed = false;
    return was ? text : null;
  },
  mayReplace() {
    return !find(".takes button") || confirm("Replace this project? Takes that you have not saved will be lost.");
  },
  retry() {
    typed = true;
  },
};
