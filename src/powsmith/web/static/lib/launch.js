// The host's side of a kernel's two arrays of words: a range of nonces in, hits out.

import { HEADER_WORDS, Header, STATUS_WORDS, Status, TASK_WORDS, Task, WASM_DIGEST } from "./generated.js";
import { instantiate } from "./instance.js";

const CAPACITY = 8; // Hits that a launch can report. One is enough.
const ROOT = HEADER_WORDS + TASK_WORDS;
const CONDITION = ROOT + 8;

export const TASKS_WORDS = CONDITION + 2;
export const RESULT_WORDS = STATUS_WORDS + 2 * CAPACITY;
export const MOST_NONCES = 2 ** 31;

export const fromBase64 = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));

/** A search of `count` nonces that ends at the first hit. They must not cross a multiple of 2^32. */
export function pack(root, threshold, start, count) {
  const tasks = new Uint32Array(TASKS_WORDS);
  tasks[Header.TASKS] = 1;
  const task = tasks.subarray(HEADER_WORDS);
  task[Task.FIRST] = task[Task.ROWS] = 1;
  task[Task.CONDITION] = CONDITION;
  tasks.set([~Number(threshold >> 32n), ~Number(threshold & 0xffffffffn)], CONDITION); // A lower bound is inverted.
  task[Task.NONCE_LOW] = Number(start & 0xffffffffn);
  task[Task.NONCE_HIGH] = Number(start >> 32n);
  task[Task.COUNT] = count;
  task[Task.DATA] = ROOT;
  task[Task.HITS] = STATUS_WORDS;
  task[Task.CAPACITY] = CAPACITY;
  new Uint8Array(tasks.buffer).set(root, 4 * ROOT);
  return { tasks, resultWords: RESULT_WORDS, count };
}

/** Each hit's distance from the launch's first nonce. */
export function hits(results) {
  const length = Math.min(results[Status.FOUND], CAPACITY);
  return Array.from({ length }, (_, slot) => results[STATUS_WORDS + 2 * slot + 1]);
}

/** Gives a function that resolves to `digest(data, nonce)`: a whole hash of up to 64 bits, on this thread. */
export function digester(code) {
  let starting;
  return async () => {
    const kernel = await (starting ??= instantiate(fromBase64(code)));
    return (data, nonce) => {
      const [low, high] = kernel(pack(data, 0n, nonce, 1)).subarray(STATUS_WORDS);
      return (BigInt(high) << 32n) | BigInt(low);
    };
  };
}

/** Resolves to `value(root, work)`. */
export const checker = digester(WASM_DIGEST);
