// Keeps a back end busy with short launches, gives its jobs turns, and believes nothing that it reports.
//
// A back end has `api`, `describe(effort)`, `queues(effort)` (how many a job may use), `milliseconds(effort)`
// (the length of a launch), `run(queue, launch)` (resolves to the results) and `close()`.
// Only promises and messages drive it: a hidden tab gets few timers and no animation frames.

import { KNOWN } from "./generated.js";
import { MOST_NONCES, checker, hits, pack } from "./launch.js";

const DEPTH = 2; // Launches in a queue, so that it has the next one while this thread is busy.
const LEAST_NONCES = 4096;

/** A failure that trying again would only repeat. */
export class Unfit extends Error {}

/** Random, so that launches need no common counter: at worst, one pair in 2^32 overlaps. */
function randomStart() {
  const [high, low] = crypto.getRandomValues(new Uint32Array(2));
  return (BigInt(high) << 32n) | BigInt(low >>> 1);
}

/** Resolves to the milliseconds that the answer took. */
async function prove(backEnd, value) {
  const [start, work, best] = [KNOWN.start, KNOWN.work, KNOWN.value].map(BigInt);
  const began = performance.now();
  const found = hits(await backEnd.run(0, pack(KNOWN.root, best, start, KNOWN.count)));
  if (found.length !== 1 || start + BigInt(found[0]) !== work || value(KNOWN.root, work) !== best) {
    throw new Unfit(`${backEnd.describe()} failed its known-answer test`);
  }
  return performance.now() - began;
}

class Device {
  #jobs = new Map(); // Each with what to call if the device fails. The first has waited longest.
  #queues = [];
  #backEnd;
  #value;
  #delay;
  failure = undefined;

  constructor(backEnd, value, delay) {
    this.#backEnd = backEnd;
    this.#value = value;
    this.#delay = delay;
  }

  /** Resolves when the job ends or is removed, and rejects if the device fails first. */
  async search(job) {
    if (this.failure) throw this.failure;
    if (job.ended) return;
    job.log(`searching on ${this.#backEnd.describe(job.effort)}`);
    await new Promise((resolve, reject) => {
      this.#jobs.set(job, { resolve, reject });
      job.result.catch(() => {}).then(() => this.remove(job));
      for (let slot = 0; slot < DEPTH; slot++) {
        for (let index = 0; index < this.#backEnd.queues(job.effort); index++) {
          const queue = (this.#queues[index] ??= { index, feeders: 0, rate: 0, most: LEAST_NONCES });
          if (queue.feeders < DEPTH) this.#feed(queue);
        }
      }
    });
  }

  remove(job) {
    this.#jobs.get(job)?.resolve();
    this.#jobs.delete(job);
  }

  #next(queue) {
    for (const [job, waiting] of this.#jobs) {
      if (job.ended || queue.index >= this.#backEnd.queues(job.effort)) continue;
      this.#jobs.delete(job);
      this.#jobs.set(job, waiting);
      return job;
    }
    return undefined;
  }

  async #feed(queue) {
    queue.feeders++;
    try {
      for (let job; (job = this.#next(queue));) await this.#launch(queue, job);
    } catch (error) {
      this.failure ??= error;
      for (const { reject } of this.#jobs.values()) reject(error);
      this.#jobs.clear();
      this.#backEnd.close();
    }
    queue.feeders--;
  }

  async #launch(queue, job) {
    // The time to an answer covers the whole queue and the browser's delay in telling us, which some make
    // far longer than a launch. Aiming below that delay would shrink launches to nothing.
    const aim = DEPTH * this.#backEnd.milliseconds(job.effort) + this.#delay;
    const count = Math.round(Math.max(LEAST_NONCES, Math.min(queue.rate * aim, queue.most)));
    const start = randomStart();
    const began = performance.now();
    const offsets = hits(await this.#backEnd.run(queue.index, pack(job.root, job.threshold, start, count)));
    if (!offsets.length) {
      // One answer that came late, behind a long task of the page, says little about the device.
      queue.rate = Math.max(count / Math.max(performance.now() - began, 1), queue.rate / 2);
      queue.most = Math.min(4 * count, MOST_NONCES);
    }

    const tries = offsets.map((offset) => {
      const work = start + BigInt(offset);
      const value = this.#value(job.root, work);
      // A hit may fall short in its low 32 bits, which kernels do not compute. In the others it may not.
      if (offset >= count || value < job.threshold) {
        throw new Unfit(`${this.#backEnd.describe()} gave a wrong result`);
      }
      return { work, value };
    });
    const solution = tries.find(({ value }) => value >= job.threshold);
    const hashes = offsets.length ? Math.min(...offsets) + 1 : count;
    if (solution || this.#jobs.has(job)) job.advance(hashes, this.#backEnd, Boolean(solution));
    if (solution) job.solve(solution);
  }
}

/** Gives a proven device. One that was lost is opened again at the next call; an unfit one never is. */
export function lazyDevice(openBackEnd) {
  async function open() {
    const value = await checker();
    const backEnd = await openBackEnd();
    try {
      await prove(backEnd, value); // This one also pays for starting up.
      return new Device(backEnd, value, Math.min(await prove(backEnd, value), 200));
    } catch (error) {
      backEnd.close();
      throw error;
    }
  }

  let opening;
  let state = {};
  return () => {
    if (state.failure instanceof Unfit) return Promise.reject(state.failure);
    if (!opening || state.failure) {
      state = {};
      opening = open();
      opening.then(
        (device) => (state = device),
        (failure) => (state = { failure }),
      );
    }
    return opening;
  };
}
