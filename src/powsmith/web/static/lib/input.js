// What callers pass, checked. Each message names the field at fault.

export const MOST_EFFORT = 32;

const levels = (send, receive, epoch1) => ({ send, receive, epoch1 });
export const NETWORKS = new Map([
  ["nano", levels(0xfffffff800000000n, 0xfffffe0000000000n, 0xffffffc000000000n)],
  ["nano-beta", levels(0xfffff00000000000n, 0xffffe00000000000n, 0xfffff00000000000n)],
  ["nano-dev", levels(0xffc0000000000000n, 0xf000000000000000n, 0xfe00000000000000n)],
  ["banano", levels(0xfffffe0000000000n, 0xfffffe0000000000n, 0xfffffe0000000000n)],
]);
const LEVELS = new Map([
  ["send", "send"],
  ["change", "send"],
  ["receive", "receive"],
  ["open", "receive"],
  ["epoch", "receive"],
  ["epoch1", "epoch1"],
]);
// There is no WebGL kernel. A caller who asks for one wants the best that there is.
const APIS = new Map([
  ["auto", "auto"],
  ["webgl", "auto"],
  ["webgpu", "webgpu"],
  ["wasm", "wasm"],
  ["cpu", "wasm"],
]);

const named = (table, given) =>
  typeof given === "string" ? table.get(given.trim().toLowerCase()) : undefined;

export const hex = (value, digits = 16) => value.toString(16).padStart(digits, "0");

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

/** A hash, address or work without what copying it added. */
export const unwrapped = (text) => visible(text).replace(/\s/g, "").replace(AROUND, "");

export function readNumber(given, what, most, least = 1) {
  if (typeof given === "bigint") {
    if (given < 0n || given >> BigInt(4 * most))
      throw new Error(`${what} must be from 0 to 2^${4 * most} - 1`);
    return given;
  }
  if (typeof given !== "string") {
    throw new Error(`${what} must be hex text or a bigint, not ${given === null ? "null" : typeof given}`);
  }
  const digits = unwrapped(given).replace(/^0x/i, "");
  const [wrong] = /[^0-9a-f]/iu.exec(digits) ?? [];
  if (wrong) throw new Error(`${what} is not hex: it contains ${JSON.stringify(wrong)}`);
  if (digits.length < least || digits.length > most) {
    throw new Error(
      `${what} must be ${least < most ? `${least} to ` : ""}${most} hex digits, not ${digits.length}`,
    );
  }
  return BigInt(`0x${digits}`);
}

export const readWork = (given) => readNumber(given, "work", 16);

/** The threshold that the options ask for, and the levels of their network. */
export function readThresholds(options) {
  if (typeof (options ?? {}) !== "object")
    throw new Error("options must be an object, such as { difficulty }");
  const levels = named(NETWORKS, options?.network ?? "nano");
  if (!levels) throw new Error(`network must be one of ${[...NETWORKS.keys()].join(", ")}`);
  const difficulty = options?.difficulty ?? "send";
  return {
    ...levels,
    threshold: levels[named(LEVELS, difficulty)] ?? readNumber(difficulty, "difficulty", 16),
  };
}

export function readSearchOptions(given) {
  const { threshold } = readThresholds(given);
  const { api, effort, signal, onProgress, debug } = given ?? {};
  const chosen = named(APIS, api ?? "auto");
  if (!chosen) throw new Error(`api must be one of ${[...APIS.keys()].join(", ")}`);
  const amount = typeof effort === "string" ? Number(effort) : (effort ?? undefined);
  if (amount !== undefined && !(Number.isInteger(amount) && amount >= 1 && amount <= MOST_EFFORT)) {
    throw new Error(`effort must be a whole number from 1 to ${MOST_EFFORT}`);
  }
  if (signal != null && typeof signal.addEventListener !== "function") {
    throw new Error("signal must be an AbortSignal, such as controller.signal");
  }
  if (onProgress != null && typeof onProgress !== "function")
    throw new Error("onProgress must be a function");
  return { threshold, api: chosen, effort: amount, signal, onProgress, debug };
}
