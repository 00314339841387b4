// The host's side of a kernel's two arrays of words: a goal and an area in, hits out.
//
// A goal is `{ data, table, condition, first }`: three byte arrays, and whether one hit is enough.
// An area is `{ row, rows, nonce, nonces }`. Its nonces are bigints, and so is their number.

import { FAULTS, HEADER_WORDS, Header, PUZZLE, STATUS_WORDS, Status, TASK_WORDS, Task } from "./generated.js";
import { WASM_DIGEST, WASM_SCALAR } from "./generated.js";
import { instantiate } from "./instance.js";

export const CAPACITY = 512; // Hits that a launch can report.
const FIRST_CAPACITY = 8; // One hit is enough, and the words of a digest need this many.

export const MOST_RESULT_WORDS = STATUS_WORDS + 2 * CAPACITY;

/** The hash did what it must not. That is the puzzle's mistake, and no device's. */
export class PuzzleFault extends Error {}

export function fromBase64(text) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let k = 0; k < bytes.length; k++) bytes[k] = letters.charCodeAt(k);
  return bytes;
}

/** The area has at most 2^31 nonces, which cross no multiple of 2^32, and `ROWS_AT_ONCE` rows. */
export function pack({ data, table, condition = [], first }, { row, rows, nonce, nonces }) {
  const conditionAt = HEADER_WORDS + TASK_WORDS;
  const dataAt = conditionAt + condition.length / 4;
  const rowsAt = dataAt + Math.ceil(data.length / 4);
  const tasks = new Uint32Array(rowsAt + (rows * PUZZLE.rowSize) / 4);
  const set = (field, value) => (tasks[HEADER_WORDS + field] = Number(value));
  const capacity = first ? FIRST_CAPACITY : CAPACITY;
  tasks[Header.TASKS] = 1;
  set(Task.FIRST, first);
  set(Task.CONDITION, conditionAt);
  set(Task.NONCE_LOW, nonce & 0xffffffffn);
  set(Task.NONCE_HIGH, nonce >> 32n);
  set(Task.COUNT, nonces);
  set(Task.ROW, row);
  set(Task.ROWS, rows);
  set(Task.DATA, dataAt);
  set(Task.ROW_DATA, rowsAt);
  set(Task.ROW_WORDS, PUZZLE.rowSize / 4);
  set(Task.HITS, STATUS_WORDS);
  set(Task.CAPACITY, capacity);
  const bytes = new Uint8Array(tasks.buffer);
  bytes.set(condition, 4 * conditionAt);
  bytes.set(data, 4 * dataAt);
  if (table) bytes.set(table.subarray(row * PUZZLE.rowSize, (row + rows) * PUZZLE.rowSize), 4 * rowsAt);
  return { tasks, resultWords: STATUS_WORDS + 2 * capacity };
}

function sound(results) {
  if (results[Status.FAULT]) throw new PuzzleFault(FAULTS[results[Status.FAULT]]);
  if (results[Status.CUT_SHORT]) throw new Error("the GPU's driver ended a loop early");
  return results;
}

/** The hits as `{ row, nonce }`, and whether there were more than these. */
export function unpack(results, { row, nonce }) {
  const found = sound(results)[Status.FOUND];
  const hits = [];
  for (let at = STATUS_WORDS; hits.length < found && at < results.length; at += 2) {
    hits.push({ row: row + results[at], nonce: nonce + BigInt(results[at + 1]) });
  }
  return { hits, overflowed: hits.length < found };
}

/** Gives a function that resolves to `run(goal, row, nonce)`: one attempt, on this thread. */
function single(code, read) {
  let starting;
  const start = async () => {
    const kernel = await instantiate(fromBase64(code));
    return ({ data, table, condition }, row, nonce) =>
      read(sound(kernel(pack({ data, table, condition, first: true }, { row, rows: 1, nonce, nonces: 1n }))));
  };
  return () => (starting ??= start());
}

export const digester = (code, size) =>
  single(code, (results) => new Uint8Array(results.buffer, 4 * STATUS_WORDS, size));

export const loadDigest = digester(WASM_DIGEST, PUZZLE.digestSize);

/** Whether the attempt meets the goal's condition. */
export const loadTest = single(WASM_SCALAR, (results) => results[Status.FOUND] > 0);
