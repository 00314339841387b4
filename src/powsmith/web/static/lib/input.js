// What callers pass, checked. Each message names the field at fault.

export const SEND = 0xfffffff800000000n;
export const RECEIVE = 0xfffffe0000000000n;
export const MOST_EFFORT = 32;

const LEVELS = new Map([
  ["send", SEND],
  ["change", SEND],
  ["receive", RECEIVE],
  ["open", RECEIVE],
  ["epoch", RECEIVE],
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

function number(given, what, most, least = 1) {
  if (typeof given === "bigint") {
    if (given < 0n || given >> BigInt(4 * most))
      throw new Error(`${what} must be from 0 to 2^${4 * most} - 1`);
    return given;
  }
  if (typeof given !== "string") {
    throw new Error(`${what} must be hex text or a bigint, not ${given === null ? "null" : typeof given}`);
  }
  const digits = given.trim().replace(/^0x/i, "");
  if (digits.length < least || digits.length > most) {
    throw new Error(
      `${what} must be ${least < most ? `${least} to ` : ""}${most} hex digits, not ${digits.length}`,
    );
  }
  const [wrong] = /[^0-9a-f]/iu.exec(digits) ?? [];
  if (wrong) throw new Error(`${what} is not hex: it contains ${JSON.stringify(wrong)}`);
  return BigInt(`0x${digits}`);
}

export const readWork = (given) => number(given, "work", 16);

export const readDifficulty = (given) => named(LEVELS, given) ?? number(given, "difficulty", 16);

/** The hash as 64 lower-case digits, and as the bytes that a kernel takes. */
export function readHash(given) {
  const hash = hex(number(given, "hash", 64, 64), 64);
  return { hash, root: Uint8Array.from(hash.match(/../g), (pair) => parseInt(pair, 16)) };
}

export function readOptions(given) {
  if (typeof (given ?? {}) !== "object") throw new Error("options must be an object, such as { difficulty }");
  return given ?? {};
}

export function readSearchOptions(given) {
  const { difficulty, api, effort, signal, onProgress, debug } = readOptions(given);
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
  return {
    threshold: readDifficulty(difficulty ?? SEND),
    api: chosen,
    effort: amount,
    signal,
    onProgress,
    debug,
  };
}
