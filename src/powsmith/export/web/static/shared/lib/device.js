// Keeps a back end busy with short launches, gives its jobs turns, and believes nothing that it reports.
//
// A back end has `api`, `describe(effort)`, `queues(effort)` (how many a job may use), `milliseconds(effort)`
// (the length of a launch), `run(queue, launch, area)` (resolves to the results) and `close()`.
// Only promises and messages drive it: a hidden tab gets few timers and no animation frames.

import { KNOWN } from "./generated.js";
import { fromHex, toHex } from "./input.js";
import { sizeOf } from "./job.js";
import { PuzzleFault, loadDigest, loadTest, pack, unpack } from "./launch.js";

const DEPTH = 2; // Launches in a queue, so that it has the next one while this thread is busy.
const LEAST_HASHES = 512; // Of a launch. It is also the first, when the hash's cost is not known.
const BRIEF_MS = 2;
const LAUNCHES_TO_SOLVE = 16; // At least, on average, in WebAssembly.

/** A failure that trying again would only repeat. */
export class Unfit extends Error {}

/** Resolves to the milliseconds that the answer took. */
async function prove(backEnd) {
  const [data, table, condition] = [KNOWN.data, KNOWN.table, KNOWN.condition].map(fromHex);
  const area = { row: 0, rows: 1, nonce: 0n, nonces: BigInt(KNOWN.nonces) };
  const began = performance.now();
  const results = await backEnd.run(0, pack({ data, table, condition, first: false }, area), area);
  const milliseconds = performance.now() - began;
  const nonces = unpack(results, area).hits.map(({ nonce }) => Number(nonce));
  if (String(nonces.sort((a, b) => a - b)) !== String(KNOWN.hits)) {
    throw new Unfit(`${backEnd.describe()} failed its known-answer test`);
  }
  return milliseconds;
}

class Device {
  #jobs = new Map(); // Each with what to call if the device fails. The first has waited longest.
  #queues = [];
  #backEnd;
  #host;
  #delay;
  failure = undefined;

  constructor(backEnd, host, delay) {
    this.#backEnd = backEnd;
    this.#host = host;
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
      job.wake = () => this.#start(job);
      this.#start(job);
    });
  }

  #start(job) {
    if (this.#isTrivial(job)) return this.#addFeeder(0);
    for (let slot = 0; slot < DEPTH; slot++) {
      for (let index = 0; index < this.#backEnd.queues(job.effort); index++) this.#addFeeder(index);
    }
  }

  /** One launch should do, and briefly, going by the known answer's time. Others would only delay it. */
  #isTrivial({ likelyHashes }) {
    return likelyHashes <= LEAST_HASHES && (likelyHashes / KNOWN.nonces) * this.#delay < BRIEF_MS;
  }

  #addFeeder(index) {
    const queue = (this.#queues[index] ??= { index, feeders: 0, rate: 0, most: LEAST_HASHES });
    if (queue.feeders < DEPTH) this.#feed(queue);
  }

  remove(job) {
    this.#jobs.get(job)?.resolve();
    this.#jobs.delete(job);
  }

  #next(queue) {
    for (const [job, waiting] of this.#jobs) {
      if (!job.hasWork || queue.index >= this.#backEnd.queues(job.effort)) continue;
      this.#jobs.delete(job);
      this.#jobs.set(job, waiting);
      return job;
    }
    return undefined;
  }

  async #feed(queue) {
    queue.feeders++;
    for (let job; (job = this.#next(queue));) {
      // The time to an answer covers the whole queue and the browser's delay in telling us, which some make
      // far longer than a launch. Aiming below that delay would shrink launches to nothing.
      const aim = DEPTH * this.#backEnd.milliseconds(job.effort) + this.#delay;
      const hashes = Math.min(queue.rate * aim, queue.most, this.#worthwhile(job));
      const area = job.take(Math.max(LEAST_HASHES, hashes));
      try {
        await this.#launch(queue, job, area);
      } catch (error) {
        if (error instanceof PuzzleFault) job.fail(error);
        else this.#retire(error);
        job.giveBack(area);
      }
    }
    queue.feeders--;
  }

  /** A worker cannot be called back, so its launches after the one that solves hold up the next search. */
  #worthwhile({ goal, likelyHashes }) {
    const wasteful = goal.first && this.#backEnd.api === "wasm";
    return wasteful ? Math.max(likelyHashes / LAUNCHES_TO_SOLVE, 2 * LEAST_HASHES) : Infinity;
  }

  #retire(error) {
    this.failure ??= error;
    for (const { reject } of this.#jobs.values()) reject(error);
    this.#jobs.clear();
    this.#backEnd.close();
  }

  async #launch(queue, job, area) {
    const { goal } = job;
    const began = performance.now();
    const { hits, overflowed } = unpack(await this.#backEnd.run(queue.index, pack(goal, area), area), area);
    if (goal.first && hits.length) {
      if (job.ended) return; // Another launch was quicker.
      const [hit] = hits.sort((a, b) => Number(a.nonce - b.nonce));
      // Lanes go through the nonces in order, so the hit that ended a launch tells how far they had come.
      const hashes = area.rows * Number(hit.nonce - area.nonce + 1n);
      return job.finish(hashes, this.#checked(goal, area, [hit]), this.#backEnd);
    }
    if (overflowed) return job.giveBack(area, true);
    // One answer that came late, behind a long task of the page, says little about the device.
    queue.rate = Math.max(sizeOf(area) / Math.max(performance.now() - began, 1), queue.rate / 2);
    queue.most = Math.max(4 * sizeOf(area), queue.most / 2);
    job.finish(sizeOf(area), this.#checked(goal, area, hits), this.#jobs.has(job) && this.#backEnd);
  }

  #checked(goal, area, hits) {
    const { test, digest } = this.#host;
    const isRight = ({ row, nonce }) =>
      row < area.row + area.rows && nonce < area.nonce + area.nonces && test(goal, row, nonce);
    if (!hits.every(isRight) || new Set(hits.map(({ row, nonce }) => `${row} ${nonce}`)).size < hits.length) {
      throw new Unfit(`${this.#backEnd.describe()} gave a wrong result`);
    }
    return hits.map((hit) => ({ ...hit, digest: toHex(digest(goal, hit.row, hit.nonce)) }));
  }
}

/** Gives a proven device. One that was lost is opened again at the next call; an unfit one never is. */
export function lazyDevice(openBackEnd) {
  async function open() {
    const [test, digest] = await Promise.all([loadTest(), loadDigest()]);
    const backEnd = await openBackEnd();
    try {
      await prove(backEnd); // This one also pays for starting up.
      return new Device(backEnd, { test, digest }, Math.min(await prove(backEnd), 200));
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
