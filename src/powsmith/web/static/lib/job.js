// One call's search: what is wanted, how far it has come, and how it ends.

const REPORT_MS = 100;
const RATE_MS = 1000;

export class Job {
  hashes = 0;
  ended = false;
  /** Why the GPU is not in use, if it was wanted. */
  fallback = undefined;
  #started = performance.now();
  #samples = [{ at: this.#started, hashes: 0 }];
  #reported = -Infinity;
  #settle;

  constructor(root, { threshold, effort, signal, onProgress, debug }) {
    Object.assign(this, { root, threshold, effort, onProgress, debug });
    this.expected = 2 ** 64 / Number((1n << 64n) - threshold);
    const abort = () =>
      this.fail(new Error(signal.reason?.name === "TimeoutError" ? "Timed out" : "Cancelled"));
    /** Resolves to `{ work, value }`. */
    this.result = new Promise((resolve, reject) => {
      this.#settle = (error, solution) => {
        this.ended = true;
        signal?.removeEventListener("abort", abort);
        if (solution) resolve(solution);
        else reject(error);
      };
    });
    if (signal?.aborted) abort();
    else signal?.addEventListener("abort", abort);
  }

  solve(solution) {
    this.#settle(undefined, solution);
  }

  fail(error) {
    this.#settle(error);
  }

  log(message) {
    if (this.debug) console.debug(`powsmith: ${message}`);
  }

  /** Called as launches finish, so a device that has stopped shows no rate. The `last` always reports. */
  advance(hashes, device, last) {
    this.hashes += hashes;
    const now = performance.now();
    if (!this.onProgress || this.ended || (now - this.#reported < REPORT_MS && !last)) return;
    this.#reported = now;
    while (this.#samples.length > 1 && now - this.#samples[1].at >= RATE_MS) this.#samples.shift();
    const [before] = this.#samples;
    this.#samples.push({ at: now, hashes: this.hashes });
    try {
      this.onProgress({
        hashes: this.hashes,
        expected: this.expected,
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
