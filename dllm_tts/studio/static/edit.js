// Keeps the two texts with their recording. Whisper's words go only into empty boxes, so nothing typed is lost.

const box = (id) => document.querySelector(`#${id} textarea`);
let earlier = "";

// Until it is changed, the new text follows the transcript as that is typed.
addEventListener("beforeinput", (event) => event.target === box("edit-transcript") && (earlier = event.target.value), true);
addEventListener("input", (event) => {
  const text = box("edit-text");
  if (event.target !== box("edit-transcript") || (text.value && text.value !== earlier)) return;
  text.value = event.target.value;
  text.dispatchEvent(new Event("input", { bubbles: true }));
}, true);

window.dllmEdit = {
  forget(heard, uploads, transcript, text) {
    const typed = transcript.trim() !== JSON.parse(heard).words;
    return [uploads + 1, typed ? transcript : "", typed ? text : ""];
  },
  fill(heard, uploads, transcript, text) {
    const { upload, words } = JSON.parse(heard);
    const unchanged = { __type__: "update" };
    if (upload !== uploads || transcript.trim()) return [unchanged, unchanged];
    return [words, text.trim() ? unchanged : words];
  },
};
