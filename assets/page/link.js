// The playground's state, packed into the part of the URL that is never sent to a server.

/** @import { Source } from "./api.js" */
/** @typedef {Source & { pinned?: Source }} Shared */

const PREFIX = "#s=";
/** A short link could otherwise unpack to fill the tab's memory. */
const MAX_CHARACTERS = 1 << 19;

/** @param {Shared} state */
export async function pack(state) {
  const stream = new Blob([JSON.stringify(state)]).stream().pipeThrough(new CompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const text = btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
  return PREFIX + text.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}

/** @param {Partial<Source> | undefined} value */
function source(value) {
  if (typeof value?.text !== "string") throw new Error("the link holds no scenario");
  return { text: value.text, policy: typeof value.policy === "string" ? value.policy : undefined };
}

/**
 * Throws if the link is damaged.
 * @param {string} hash
 * @returns {Promise<Shared | undefined>}
 */
export async function unpack(hash) {
  if (!hash.startsWith(PREFIX)) return undefined;
  const packed = atob(hash.slice(PREFIX.length).replaceAll("-", "+").replaceAll("_", "/"));
  const bytes = new Blob([Uint8Array.from(packed, (character) => character.charCodeAt(0))]).stream();
  const reader = bytes.pipeThrough(new DecompressionStream("deflate")).pipeThrough(new TextDecoderStream()).getReader();
  let text = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    text += chunk.value;
    if (text.length > MAX_CHARACTERS) throw new Error("the link is too long");
  }
  const state = /** @type {Partial<Shared>} */ (JSON.parse(text));
  return { ...source(state), pinned: state.pinned && source(state.pinned) };
}
