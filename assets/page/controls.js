// The sliders and switches. The server says where they stand, and rewrites the text when they move.

/** @import { Control, Stop } from "./api.js" */
import { html, set } from "./dom.js";

/** @typedef {(id: string, value: number | null) => void} Move */

/** The heading that goes before a control. */
const HEADINGS = new Map([["load", "The system"], ["timeout", "The client"], ["budget", "Defences"]]);

/**
 * A control's name and position, in words.
 * @param {Control} control
 */
export function reading({ label, value, stops }) {
  return `${label.toLowerCase()} ${stops?.find((stop) => stop.value === value)?.label ?? (value ? "on" : "off")}`;
}

class Slider {
  /** @type {Stop[]} */
  #stops = [];
  #input;
  #reading = html("span", { class: "reading", "aria-hidden": "true" });

  /**
   * @param {Control} control
   * @param {Move} move
   */
  constructor({ id, label }, move) {
    this.#input = html("input", { type: "range", id: `control-${id}`, min: 0, step: 1 });
    const name = html("label", { for: this.#input.id }, label);
    this.element = html("div", { class: "slider" }, name, this.#reading, this.#input);
    this.#input.addEventListener("input", () => move(id, this.#read().value));
  }

  #read() {
    const stop = this.#stops[this.#input.valueAsNumber];
    this.#reading.textContent = stop.label;
    set(this.#input, { "aria-valuetext": stop.label });
    return stop;
  }

  /**
   * The range stays while it can, so that the thumb does not jump from under a finger.
   * @param {Control} control
   * @param {boolean} isNew
   */
  show({ value, stops = [] }, isNew) {
    const here = stops.find((stop) => stop.value === value);
    const isHere = (/** @type {Stop} */ stop) => stop.value === value && stop.label === here?.label;
    if (isNew || !this.#stops.some(isHere)) this.#stops = stops;
    this.#input.max = String(this.#stops.length - 1);
    this.#input.valueAsNumber = this.#stops.findIndex(isHere);
    this.#read();
  }
}

class Switch {
  #input;

  /**
   * @param {Control} control
   * @param {Move} move
   */
  constructor({ id, label }, move) {
    this.#input = html("input", { type: "checkbox", role: "switch", id: `control-${id}` });
    this.element = html("label", { class: "switch" }, this.#input, label);
    this.#input.addEventListener("change", () => move(id, Number(this.#input.checked)));
  }

  /** @param {Control} control */
  show({ value }) {
    this.#input.checked = Boolean(value);
  }
}

export class Controls {
  /** @type {Map<string, Slider | Switch>} */
  #known = new Map();
  #order = "";
  #root;
  #move;

  /**
   * @param {HTMLElement} root
   * @param {Move} move
   */
  constructor(root, move) {
    this.#root = root;
    this.#move = move;
  }

  /**
   * @param {Control[]} controls
   * @param {boolean} isNew Whether the scenario was replaced or typed, rather than moved.
   */
  show(controls, isNew) {
    const elements = controls.flatMap((control) => {
      const widget = this.#known.get(control.id) ?? new (control.stops ? Slider : Switch)(control, this.#move);
      this.#known.set(control.id, widget);
      widget.show(control, isNew);
      const heading = HEADINGS.get(control.id);
      return heading ? [html("h2", {}, heading), widget.element] : [widget.element];
    });
    const order = controls.map(({ id }) => id).join();
    if (order === this.#order) return;
    this.#order = order;
    const focused = document.activeElement;
    this.#root.replaceChildren(...elements);
    if (focused instanceof HTMLElement) focused.focus({ preventScroll: true });
  }
}
