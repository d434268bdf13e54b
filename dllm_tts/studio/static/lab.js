// Puts the lab in the studio. Gradio runs this with `element`, `props`, `trigger` and `watch` in scope.

// Answers share one value, so the next request waits until the last is answered.
class Server {
  number = 0;
  waiting = null;
  line = Promise.resolve();

  ask(request, onProgress) {
    const answered = this.line.then(() => new Promise((resolve, reject) => {
      this.waiting = { resolve, reject, onProgress };
      trigger("submit", { ...request, number: ++this.number });
    }));
    this.line = answered.catch(() => {});
    return answered;
  }

  stop() {
    trigger("stop", { number: this.number });
  }

  receive({ run, progress, answer, error }) {
    if (run !== this.number || !this.waiting) return;
    if (progress !== undefined) return this.waiting.onProgress?.(progress);
    const { resolve, reject } = this.waiting;
    this.waiting = null;
    if (error !== undefined) reject(new Error(error));
    else resolve(answer);
  }

  failed() {
    this.receive({ run: this.number, error: "The server could not do that." });
  }
}

// A shadow root keeps Gradio's styles out, so that the lab looks the same here as in a saved file.
const shadow = element.firstElementChild.attachShadow({ mode: "open" });
shadow.innerHTML = `<style>${props.look}</style>${props.markup}`;
window.dllmLab = new Server();
watch("value", () => props.value && dllmLab.receive(JSON.parse(props.value)));
const lab = new Lab(shadow.querySelector(".lab"), {}, dllmLab, () => window.dllmStudio?.stop("Stopped."));
const followTheme = () => lab.theme(document.body.classList.contains("dark"));
new MutationObserver(followTheme).observe(document.body, { attributeFilter: ["class"] });
followTheme();
