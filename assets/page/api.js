// Talking to the server, and the shapes of what it says.

/**
 * @typedef {{ text: string, policy?: string }} Source
 * @typedef {{ value: number | null, label: string }} Stop
 * @typedef {{ id: string, label: string, value: number | null, stops?: Stop[] }} Control
 * @typedef {{ text: string, name: string, policy: string, policies: string[], runs: number,
 *   controls: Control[], warnings: string[] }} Setup
 * @typedef {{ name: string, from: number, to: number, action: boolean }} Spell
 * @typedef {"first" | "retries" | "queue" | "useful" | "wasted" | "duplicates"} SeriesName
 * @typedef {{ runs: number, tone: string, state: string, verdict: string[], server: string,
 *   figures: { label: string, value: string }[], timeout: number | null, step: number, spells: Spell[],
 *   series: Record<SeriesName, number[]> & { capacity?: number[] } }} View
 * @typedef {{ latency: number[], timeouts: number[] }} Probe
 * @typedef {Source & { caption: string, view?: View, probe?: Probe, wanted?: number, note?: string,
 *   settings?: string[] }} Panel
 * @typedef {{ at: number, attempt: number, what: string, detail: string }} Moment
 * @typedef {{ title: string, text: string, attempts: number, horizon: number, moments: Moment[] }} Story
 * @typedef {{ id: string, title: string, intro: string, change: string[], question: string,
 *   choices: string[] }} Step
 * @typedef {{ right: number, paragraphs: string[], panels: Panel[] }} Answer
 * @typedef {{ name: string, text: string, examples: { name: string, title: string, text: string }[],
 *   presets: { name: string, summary: string }[], lesson: Step[] }} Start
 * @typedef {{ cause: string, fix: string, line?: number | null }} Problem
 * @typedef {{ setup?: Setup, view?: View, probe?: Probe, story?: Story, answer?: Answer, error?: Problem,
 *   done?: true }} Line
 */

/** @type {Problem} */
export const UNREACHABLE = { cause: "the server does not answer", fix: "start `retrysim serve` again" };

/** @param {Problem} problem */
export function explain({ cause, fix, line }) {
  return `${line ? `Line ${line}` : "Error"}: ${cause}. ${fix.charAt(0).toUpperCase()}${fix.slice(1)}${fix.endsWith("?") ? "" : "."}`;
}

/** One request at a time. A new one hangs up on the last, which stops its work on the server. */
export class Channel {
  #current = new AbortController();

  cancel() {
    this.#current.abort();
  }

  /**
   * Hands each line to `hear`. Unless it is cancelled, the last is `done` or `error`.
   * @param {string} path
   * @param {object} body
   * @param {(line: Line) => void} hear
   */
  async ask(path, body, hear) {
    this.cancel();
    const { signal } = (this.#current = new AbortController());
    for await (const line of lines(path, body, signal)) {
      if (signal.aborted) return;
      hear(line);
    }
  }
}

/**
 * @param {string} path
 * @param {object} body
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<Line>}
 */
async function* lines(path, body, signal) {
  try {
    const headers = { "Content-Type": "application/json" };
    const response = await fetch(`api/${path}`, { method: "POST", headers, body: JSON.stringify(body), signal });
    const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
    let rest = "";
    for (let chunk = await reader?.read(); chunk && !chunk.done; chunk = await reader?.read()) {
      const whole = (rest + chunk.value).split("\n");
      rest = whole.pop() ?? "";
      for (const text of whole) {
        const line = /** @type {Line} */ (JSON.parse(text));
        yield line;
        if (line.done || line.error) return;
      }
    }
  } catch {
    // A broken connection and one that ends early mean the same to the reader.
  }
  yield { error: UNREACHABLE };
}
