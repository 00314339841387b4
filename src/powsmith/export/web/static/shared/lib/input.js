// What callers pass, checked. Each message names the field at fault.

export const MOST_EFFORT = 32;

// There is no WebGL kernel. A caller who asks for one wants the best that there is.
const APIS = new Map([
  ["auto", "auto"],
  ["webgl", "auto"],
  ["webgpu", "webgpu"],
  ["wasm", "wasm"],
  ["cpu", "wasm"],
]);

export const named = (table, given) =>
  typeof given === "string" ? table.get(given.trim().toLowerCase()) : undefined;

const PAIRS = Array.from({ length: 256 }, (_, byte) => byte.toString(16).padStart(2, "0"));
const typeOf = (given) => (given === null ? "null" : typeof given);

export const hex = (value, digits = 16) => value.toString(16).padStart(digits, "0");
export const toHex = (bytes) => bytes.reduce((text, byte) => text + PAIRS[byte], "");

export function fromHex(digits) {
  const bytes = new Uint8Array(digits.length / 2);
  for (let k = 0; k < bytes.length; k++) bytes[k] = parseInt(digits.slice(2 * k, 2 * k + 2), 16);
  return bytes;
}

// What a copy picks up: around a value, quotes and a list's comma; within it, the marks that let a page wrap.
const AROUND = /^["'`\u2018\u2019\u201c\u201d,;]{1,4}|["'`\u2018\u2019\u201c\u201d,;]{1,4}$/g;
const INVISIBLE = /[\u00ad\u200b\u200e\u200f\u2060\ufeff]/g;

/** Pages indent with no-break spaces, and chats put a fence around JSON. */
export const visible = (text) =>
  text
    .replace(INVISIBLE, "")
    .replaceAll("\u00a0", " ")
    .trim()
    .replace(/^```json/, "");

/** A value without what copying it added. */
export const unwrapped = (text) => visible(text).replace(/\s/g, "").replace(AROUND, "");

function hexDigits(text, what) {
  const digits = unwrapped(text).replace(/^0x/i, "");
  const [wrong] = /[^0-9a-f]/iu.exec(digits) ?? [];
  if (wrong) throw new Error(`${what} is not hex: it contains ${JSON.stringify(wrong)}`);
  return digits;
}

export function readNumber(given, what, most, least = 1) {
  if (typeof given === "bigint") {
    if (given < 0n || given >> BigInt(4 * most))
      throw new Error(`${what} must be from 0 to 2^${4 * most} - 1`);
    return given;
  }
  if (typeof given !== "string")
    throw new Error(`${what} must be hex text or a bigint, not ${typeOf(given)}`);
  const digits = hexDigits(given, what);
  if (digits.length < least || digits.length > most) {
    throw new Error(
      `${what} must be ${least < most ? `${least} to ` : ""}${most} hex digits, not ${digits.length}`,
    );
  }
  return BigInt(`0x${digits}`);
}

/** A copy, since the caller may change the bytes during a search. */
export function readBytes(given, what) {
  if (given instanceof ArrayBuffer) return new Uint8Array(given).slice();
  if (ArrayBuffer.isView(given))
    return new Uint8Array(given.buffer, given.byteOffset, given.byteLength).slice();
  if (typeof given !== "string") throw new Error(`${what} must be hex text or bytes, not ${typeOf(given)}`);
  const digits = hexDigits(given, what);
  if (digits.length % 2) throw new Error(`${what} has an odd number of hex digits`);
  return fromHex(digits);
}

/** As a bigint. Text is decimal, or hex after `0x`. Without bounds, it is any of 0 or more. */
export function readWhole(given, what, least = 0n, most = undefined) {
  const text = typeof given === "string" ? unwrapped(given) : "";
  const whole =
    typeof given === "bigint" || Number.isSafeInteger(given) || /^(\d{1,99}|0x[\da-f]{1,99})$/i.test(text);
  const value = whole && BigInt(text || given);
  if (whole && value >= least && !(value > most)) return value;
  const range = most === undefined ? "" : ` from ${least} to ${most}`;
  throw new Error(
    `${what} must be a whole number${range}${given >= 2 ** 53 && !whole ? ", as a bigint" : ""}`,
  );
}

export function readOptions(given, example) {
  if (typeof (given ?? {}) !== "object") throw new Error(`options must be an object, such as { ${example} }`);
  return given ?? {};
}

/** How a search runs, whatever it looks for. */
export function readSettings({ api, effort, signal, onProgress, debug }) {
  const chosen = named(APIS, api ?? "auto");
  if (!chosen) throw new Error(`api must be one of ${[...APIS.keys()].join(", ")}`);
  const amount = effort == null ? undefined : Number(readWhole(effort, "effort", 1, MOST_EFFORT));
  if (signal != null && typeof signal.addEventListener !== "function") {
    throw new Error("signal must be an AbortSignal, such as controller.signal");
  }
  if (onProgress != null && typeof onProgress !== "function")
    throw new Error("onProgress must be a function");
  return { api: chosen, effort: amount, signal, onProgress, debug };
}
