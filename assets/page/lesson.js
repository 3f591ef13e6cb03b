// The lesson: each step asks for a prediction, and only then shows its run.

/** @import { Answer, Step } from "./api.js" */
import { Channel, explain } from "./api.js";
import { Board } from "./board.js";
import { find, html, prose, set } from "./dom.js";
import { pack } from "./link.js";

const part = (/** @type {string} */ id) => find(id, HTMLElement);

export class Lesson {
  root = part("lesson");
  #board = new Board(part("lesson-board"));
  #channel = new Channel();
  /** @type {Map<number, Answer>} */
  #answers = new Map();
  /** @type {Map<number, number>} */
  #predictions = new Map();
  #index = 0;
  #steps;

  /** @param {Step[]} steps */
  constructor(steps) {
    this.#steps = steps;
  }

  /** @param {number} number From 1. */
  open(number) {
    const index = (this.#index = Math.min(Math.max(number, 1), this.#steps.length) - 1);
    const { id, title, intro, change, question, choices } = this.#steps[index];
    part("step-title").textContent = `${index + 1}. ${title}`;
    part("intro").textContent = intro;
    part("change").textContent = change.join("\n");
    part("question").textContent = question;
    part("choices").replaceChildren(
      ...choices.map((choice, chosen) => {
        const button = html("button", { type: "button" }, choice);
        button.addEventListener("click", () => {
          if (this.#predictions.has(index)) return;
          this.#predictions.set(index, chosen);
          this.#draw();
          part("answer").scrollIntoView({ block: "nearest" });
        });
        return button;
      }),
    );
    set(part("back"), { href: `#lesson=${index}` }).hidden = index === 0;
    set(part("next"), { href: `#lesson=${index + 2}` });
    this.#board.rewind();
    this.#draw();
    scrollTo(0, 0);
    part("step-title").focus({ preventScroll: true });
    if (this.#answers.has(index)) return this.#channel.cancel();
    void this.#channel.ask("lesson", { step: id }, ({ answer, error }) => {
      if (answer) {
        this.#answers.set(index, answer);
        this.#draw();
      }
      if (error) part("answer").replaceChildren(html("p", { class: "problem" }, ...prose(explain(error))));
    });
  }

  close() {
    this.#channel.cancel();
    this.#board.rewind();
  }

  /** @param {number} index */
  #mark(index) {
    const [answer, chosen] = [this.#answers.get(index), this.#predictions.get(index)];
    if (!answer || chosen === undefined) return "";
    return chosen === answer.right ? "right" : "missed";
  }

  #draw() {
    const index = this.#index;
    const [answer, chosen] = [this.#answers.get(index), this.#predictions.get(index)];
    const shown = chosen === undefined ? undefined : answer;
    const isLast = index === this.#steps.length - 1;
    part("steps").replaceChildren(
      ...this.#steps.map(({ title }, other) => {
        const look = { class: this.#mark(other), "aria-current": other === index ? "step" : "false" };
        return html("a", { href: `#lesson=${other + 1}`, title, ...look }, String(other + 1));
      }),
    );
    [...part("choices").children].forEach((button, choice) => {
      const look = shown?.right === choice ? "right" : shown && chosen === choice ? "missed" : "";
      set(button, { class: look, "aria-pressed": String(chosen === choice), "aria-disabled": String(chosen !== undefined) });
    });
    const paragraphs = shown?.paragraphs.map((text) => html("p", {}, text)) ?? [];
    paragraphs[0]?.prepend(html("b", {}, chosen === shown?.right ? "As you predicted. " : "Not what you predicted. "));
    if (shown && isLast) {
      const right = this.#steps.filter((_, other) => this.#mark(other) === "right").length;
      paragraphs.push(html("p", {}, html("b", {}, `You predicted ${right} of ${this.#predictions.size}.`)));
    }
    part("answer").replaceChildren(...paragraphs);
    part("next").hidden = !shown || isLast;
    part("explore").hidden = !shown;

    const panels = answer?.panels ?? [{ caption: "", text: "", note: "Running…" }];
    const { caption, text, policy } = panels[panels.length - 1];
    const veiled = { caption, text, note: "What do you think will happen? Make your prediction to see the run." };
    this.#board.show(shown || !answer ? panels : [...panels.slice(0, -1), veiled]);
    if (shown) void pack({ text, policy }).then((href) => set(part("explore"), { href }));
  }
}
