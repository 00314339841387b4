// One call's search: what is wanted, what is left to try, how far it has come, and how it ends.
//
// Each attempt is in just one place: among the areas that are left, in a launch, or done. So a device may
// fail, or hand the job to another, and no attempt is skipped or reported twice.

import { ROWS_AT_ONCE } from "./generated.js";
import { CAPACITY } from "./launch.js";

const REPORT_MS = 100;
const RATE_MS = 1000;
const MOST_SOLUTIONS = 2 ** 20;

export const sizeOf = ({ rows, nonces }) => rows * Number(nonces);

export class Job {
  hashes = 0;
  ended = false;
  /** Why the GPU is not in use, if it was wanted. */
  fallback = undefined;
  /** Set by the job's device, and called when an area comes back. */
  wake = () => {};
  #left;
  #launches = 0;
  #largest; // Attempts in one launch, so that its hits fit.
  #solutions = [];
  #started = performance.now();
  #samples = [{ at: this.#started, hashes: 0 }];
  #reported = -Infinity;
  #settle;

  constructor(goal, areas, { effort, signal, onProgress, debug }) {
    Object.assign(this, { goal, effort, onProgress, debug });
    this.#left = areas.filter(sizeOf);
    const all = areas.reduce((sum, area) => sum + sizeOf(area), 0);
    this.likelyHashes = goal.first ? Math.min(goal.expected, all) : all;
    this.#largest = goal.first ? Infinity : (goal.expected * CAPACITY) / 2;
    const abort = () => this.fail(signal.reason);
    /** Resolves to the solutions, in no order. If the goal is the `first`, that is one at most. */
    this.result = new Promise((resolve, reject) => {
      this.#settle = (error, solutions) => {
        this.ended = true;
        signal?.removeEventListener("abort", abort);
        if (solutions) resolve(solutions);
        else reject(error);
      };
    });
    if (signal?.aborted) abort();
    else if (this.#left.length) signal?.addEventListener("abort", abort);
    else this.#settle(undefined, []);
  }

  get hasWork() {
    return !this.ended && this.#left.length > 0;
  }

  /** An area of about `size` attempts. It must be given back or finished. */
  take(size) {
    const from = this.#left.shift();
    const rows = Math.min(from.rows, ROWS_AT_ONCE); // Rows share work, so as many as fit.
    const wanted = Math.ceil(Math.min(size, this.#largest) / rows);
    const room = 2 ** 32 - Number(from.nonce & 0xffffffffn);
    const nonces = BigInt(Math.min(wanted, Number(from.nonces), room, 2 ** 31));
    const beside = { ...from, rows, nonce: from.nonce + nonces, nonces: from.nonces - nonces };
    const below = { ...from, row: from.row + rows, rows: from.rows - rows };
    this.#left.unshift(...[beside, below].filter(sizeOf));
    this.#launches++;
    return { ...from, rows, nonces };
  }

  giveBack(area, overflowed = false) {
    if (overflowed) this.#largest = Math.min(this.#largest, sizeOf(area) / 2);
    this.#launches--;
    this.#left.unshift(area);
    this.wake();
  }

  /** Of the launch's `hashes`, these were solutions. With no `device`, there is no report. */
  finish(hashes, solutions, device) {
    this.#launches--;
    if (this.ended) return;
    this.hashes += hashes;
    const found = this.#solutions.push(...solutions);
    const last = (this.goal.first && found > 0) || !(this.#left.length || this.#launches);
    if (device) this.#report(device, last);
    if (found > MOST_SOLUTIONS) this.fail(new Error("there are over 2^20 solutions: scan in smaller parts"));
    else if (last) this.#settle(undefined, this.#solutions);
  }

  fail(error) {
    this.#settle(error);
  }

  log(message) {
    if (this.debug) console.debug(`powsmith: ${message}`);
  }

  /** Called as launches finish, so a device that has stopped shows no rate. The `last` always reports. */
  #report(device, last) {
    const now = performance.now();
    if (!this.onProgress || (now - this.#reported < REPORT_MS && !last)) return;
    this.#reported = now;
    while (this.#samples.length > 1 && now - this.#samples[1].at >= RATE_MS) this.#samples.shift();
    const [before] = this.#samples;
    this.#samples.push({ at: now, hashes: this.hashes });
    try {
      this.onProgress({
        hashes: this.hashes,
        expected: this.goal.expected,
        seconds: (now - this.#started) / 1000,
        rate: (1000 * (this.hashes - before.hashes)) / Math.max(now - before.at, 1),
        api: device.api,
        device: device.describe(this.effort),
        fallback: this.fallback,
      });
    } catch (error) {
      this.fail(error);
    }
  }
}
