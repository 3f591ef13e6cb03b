// The scenario as text, with line numbers, and an error shown at its line.

/** @import { Problem } from "./api.js" */
import { explain } from "./api.js";
import { find, html, prose, set } from "./dom.js";

export class Editor {
  #area = find("text", HTMLTextAreaElement);
  #lines = find("lines", HTMLElement);
  #spoken = find("text-problem", HTMLElement);

  /** @param {() => void} typed */
  constructor(typed) {
    this.#area.addEventListener("input", () => {
      this.mark(undefined);
      typed();
    });
  }

  get text() {
    return this.#area.value;
  }

  set text(text) {
    // Setting the same text would move the caret and clear the undo history.
    if (text !== this.text) this.#area.value = text;
    this.mark(undefined);
  }

  /** @param {Problem | undefined} problem */
  mark(problem) {
    const count = this.text.split("\n").length;
    const lines = Array.from({ length: count }, (_, index) => html("div", { "data-number": index + 1 }));
    if (problem) {
      const line = lines[Math.min(problem.line ?? 1, count) - 1];
      set(line, { class: "wrong" }, [html("p", { class: "problem" }, ...prose(explain(problem)))]);
    }
    this.#lines.replaceChildren(...lines);
    this.#spoken.textContent = problem ? explain(problem) : "";
    set(this.#area, { rows: count + 4, "aria-invalid": String(Boolean(problem)) });
  }
}
