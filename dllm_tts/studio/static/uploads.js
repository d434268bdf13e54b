// Gradio's audio field judges a file by its name, and so refuses WebM, videos and misnamed clips.
// The server reads every container by its content, so each file is passed on as audio.

function passOn(input, file) {
  const files = new DataTransfer();
  files.items.add(new File([file], file.name, { type: "audio/wav" }));
  input.files = files.files;
}

const uploadField = (event) => event.target.closest?.(".clip")?.querySelector("input[type=file]");

addEventListener("click", (event) => uploadField(event)?.setAttribute("accept", "audio/*,video/*"), true);
addEventListener("change", (event) => event.target === uploadField(event) && event.target.files.length && passOn(event.target, event.target.files[0]), true);
addEventListener("drop", (event) => {
  const input = uploadField(event), file = event.dataTransfer.files[0];
  if (!input || !file) return;
  event.preventDefault();
  event.stopPropagation();
  passOn(input, file);
  input.dispatchEvent(new Event("change", { bubbles: true }));
}, true);
