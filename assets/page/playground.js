// The playground: the text is the one source of truth, and every change to it starts a new run.

/** @import { Panel, Problem, Setup, Source, Start } from "./api.js" */
/** @import { Shared } from "./link.js" */
import { Channel, explain } from "./api.js";
import { Board } from "./board.js";
import { Chart, KINDS, scaleOf } from "./chart.js";
import { Controls, reading } from "./controls.js";
import { find, html, prose, set } from "./dom.js";
import { Editor } from "./editor.js";
import { pack } from "./link.js";
import { follow } from "./story.js";

const TYPING_PAUSE_MS = 250;
/** Browsers refuse to rewrite the URL as often as a slider moves. */
const LINK_PAUSE_MS = 350;
/** While a slider is dragged, a run gets this long to show its first chart before the next replaces it. */
const GRACE_MS = 120;

/** @param {Setup} setup */
function heading({ name, policy, controls, runs }) {
  return { caption: `${name} · ${policy}`, settings: [name, policy, ...controls.map(reading)], wanted: runs };
}

/**
 * The panel, captioned with what sets it apart from the other.
 * @param {string} role
 * @param {Panel} panel
 * @param {Panel} other
 */
function beside(role, panel, other) {
  const own = panel.settings?.filter((setting) => other.settings && !other.settings.includes(setting)) ?? [];
  return { ...panel, caption: own.length ? `${role}: ${own.slice(0, 4).join(", ")}${own.length > 4 ? ", …" : ""}` : role };
}

export class Playground {
  root = find("playground", HTMLElement);
  #board = new Board(find("board", HTMLElement));
  #example = find("example", HTMLSelectElement);
  #policies = find("policy", HTMLSelectElement);
  #pin = find("pin", HTMLButtonElement);
  #glanceState = html("p", { class: "state" });
  #glanceChart = new Chart(KINDS[0], (seconds) => follow(this.#current, seconds));
  #listed = "";
  #frame = 0;
  #channel = new Channel();
  #pinChannel = new Channel();
  #editor = new Editor(() => this.#typed());
  #controls = new Controls(find("controls", HTMLElement), (id, value) => this.#moved(id, value));
  /** @type {Record<string, number | null>} Those that the text does not show yet. */
  #moves = {};
  /** @type {string | undefined} */
  #policy;
  /** @type {Panel} */
  #current = { caption: "", text: "", note: "Running…" };
  /** @type {Panel | undefined} */
  #pinned;
  #graceEnds = 0;
  #runTimer = 0;
  #linkTimer = 0;
  #start;

  /** @param {Start} start */
  constructor(start) {
    this.#start = start;
    find("glance", HTMLElement).append(this.#glanceState, this.#glanceChart.element);
    addEventListener("resize", () => this.#drawSoon());
    this.#example.append(
      html("option", { value: "", hidden: "" }, "Your own"),
      ...start.examples.map(({ name, title }) => html("option", { value: name, title }, name)),
    );
    this.#example.addEventListener("change", () => {
      const example = start.examples.find(({ name }) => name === this.#example.value);
      if (example) this.#replace({ text: example.text });
    });
    this.#policies.addEventListener("change", () => {
      const { value, selectedOptions } = this.#policies;
      const isPreset = "preset" in selectedOptions[0].dataset;
      if (!isPreset) this.#policy = value;
      this.#run(true, isPreset ? value : undefined);
    });
    this.#pin.addEventListener("click", () => this.#setPin(this.#pinned ? undefined : this.#current));
    find("share", HTMLButtonElement).addEventListener("click", () => void this.#share());
    find("download", HTMLButtonElement).addEventListener("click", () => this.#download());
  }

  /** @param {Shared | undefined} shared Without it, the page stays as it was left. */
  open(shared) {
    if (shared) this.#setPin(shared.pinned);
    if (shared || !this.#editor.text) this.#replace(shared ?? { text: this.#start.text });
    else this.#remember();
  }

  close() {
    clearTimeout(this.#linkTimer);
    this.#board.rewind();
  }

  /** @param {Source} source */
  #replace({ text, policy }) {
    this.#editor.text = text;
    this.#example.value = this.#start.examples.find((example) => example.text === text)?.name ?? "";
    this.#policy = policy;
    this.#moves = {};
    this.#board.rewind();
    this.#run(true);
  }

  #typed() {
    this.#channel.cancel();
    this.#moves = {};
    this.#example.value = "";
    this.#runAfter(TYPING_PAUSE_MS, true);
  }

  /**
   * @param {string} id
   * @param {number | null} value
   */
  #moved(id, value) {
    this.#moves[id] = value;
    this.#example.value = "";
    this.#runAfter(this.#graceEnds - performance.now(), false);
  }

  /**
   * @param {number} delay
   * @param {boolean} isNew
   */
  #runAfter(delay, isNew) {
    clearTimeout(this.#runTimer);
    set(this.root, { "data-status": "running" });
    if (delay > 0) this.#runTimer = window.setTimeout(() => this.#run(isNew), delay);
    else this.#run(isNew);
  }

  /**
   * @param {boolean} isNew
   * @param {string} [preset]
   */
  #run(isNew, preset) {
    clearTimeout(this.#runTimer);
    this.#runTimer = 0;
    this.#graceEnds = performance.now() + GRACE_MS;
    set(this.root, { "data-status": "running" });
    const moves = { ...this.#moves };
    /** @type {Panel} */
    let next = this.#current;
    void this.#channel.ask("run", { text: this.#editor.text, policy: this.#policy, moves, preset }, (line) => {
      if (line.setup) {
        const { text, policy } = line.setup;
        for (const id of Object.keys(moves)) if (this.#moves[id] === moves[id]) delete this.#moves[id];
        this.#adopt(line.setup, isNew);
        // The last run's latency and timeouts stand in for a moment, so that the loop does not blink.
        next = { text, policy, ...heading(line.setup), probe: isNew ? undefined : next.probe };
      }
      if (line.view || line.probe) {
        this.#current = Object.assign(next, line);
        this.#drawSoon();
      }
      if (line.error) this.#complain(line.error);
      if (line.done && !this.#runTimer) {
        this.#draw();
        set(this.root, { "data-status": "done" });
      }
    });
  }

  /**
   * @param {Setup} setup
   * @param {boolean} isNew
   */
  #adopt({ text, policy, policies, controls, warnings }, isNew) {
    this.#editor.text = text;
    this.#policy = policy;
    if (Object.keys(this.#moves).length === 0) this.#controls.show(controls, isNew);
    this.#list(policies);
    this.#policies.value = policy;
    find("warnings", HTMLElement).replaceChildren(...warnings.map((warning) => html("li", {}, ...prose(warning))));
    find("run-problem", HTMLElement).hidden = true;
    this.#remember();
  }

  /** @param {string[]} policies */
  #list(policies) {
    if (this.#listed === JSON.stringify(policies)) return;
    this.#listed = JSON.stringify(policies);
    const presets = this.#start.presets.filter(({ name }) => !policies.includes(name));
    this.#policies.replaceChildren(
      html("optgroup", { label: "In this scenario" }, ...policies.map((name) => html("option", { value: name }, name))),
      html(
        "optgroup",
        { label: "Presets" },
        ...presets.map(({ name, summary }) => html("option", { "data-preset": "", title: summary }, name)),
      ),
    );
  }

  /** @param {Problem} problem */
  #complain(problem) {
    const banner = find("run-problem", HTMLElement);
    banner.replaceChildren(...prose(explain(problem)));
    banner.hidden = false;
    this.#editor.mark(problem);
    this.#moves = {};
    this.#current.note = "Nothing has run yet.";
    set(this.root, { "data-status": "failed" });
    this.#draw();
    this.#remember();
  }

  /** Runs can arrive faster than the screen refreshes. */
  #drawSoon() {
    this.#frame ||= requestAnimationFrame(() => this.#draw());
  }

  #draw() {
    cancelAnimationFrame(this.#frame);
    this.#frame = 0;
    const [pinned, current] = [this.#pinned, this.#current];
    this.#board.show(pinned ? [beside("Pinned", pinned, current), beside("Now", current, pinned)] : [current]);
    const { view } = current;
    this.#pin.disabled = !pinned && !view;
    find("glance", HTMLElement).hidden = !view;
    if (!view) return;
    set(this.#glanceState, { "data-tone": view.tone }).textContent = view.state;
    this.#glanceChart.draw(view, scaleOf(KINDS[0], [view]));
  }

  /**
   * A pinned setup runs on its own, so that it sharpens even if a slider moves at once.
   * @param {Source | undefined} source
   */
  #setPin(source) {
    this.#pinChannel.cancel();
    this.#pin.textContent = source ? "Unpin" : "Pin to compare";
    const pinned = (this.#pinned = /** @type {Panel | undefined} */ (source && { ...source, caption: "Pinned" }));
    this.#draw();
    this.#remember();
    if (!pinned) return;
    void this.#pinChannel.ask("run", { text: pinned.text, policy: pinned.policy }, ({ setup, view, probe, error }) => {
      if (setup) Object.assign(pinned, heading(setup));
      if (view && view.runs >= (pinned.view?.runs ?? 0)) pinned.view = view;
      if (probe) pinned.probe = probe;
      if (error) pinned.note = explain(error);
      this.#drawSoon();
    });
  }

  async #writeLink() {
    const pinned = this.#pinned && { text: this.#pinned.text, policy: this.#pinned.policy };
    const [before, hash] = [location.hash, await pack({ text: this.#editor.text, policy: this.#policy, pinned })];
    if (!this.root.hidden && location.hash === before) history.replaceState(null, "", hash);
  }

  #remember() {
    clearTimeout(this.#linkTimer);
    this.#linkTimer = window.setTimeout(() => void this.#writeLink(), LINK_PAUSE_MS);
  }

  async #share() {
    const button = find("share", HTMLButtonElement);
    await this.#writeLink();
    try {
      await navigator.clipboard.writeText(location.href);
      button.textContent = "Copied";
      setTimeout(() => (button.textContent = "Copy link"), 2000);
    } catch {
      // There is no clipboard over plain HTTP from another machine.
      prompt("Copy this link:", location.href);
    }
  }

  #download() {
    const href = URL.createObjectURL(new Blob([this.#editor.text], { type: "application/toml" }));
    const name = this.#example.value.split("/").pop() || "scenario";
    html("a", { href, download: `${name}.toml` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 10_000);
  }
}
