// Nano proof of work by WebGPU and WebAssembly. index.d.ts describes the calls.

import { solve } from "./lib/calls.js";
import { fromHex, hex, readNumber } from "./lib/input.js";
import { loadDigest } from "./lib/launch.js";
import { readThresholds } from "./lib/levels.js";
import { readRoot, readUsableRoot } from "./lib/roots.js";

const valueOf = (digest) => new DataView(digest.buffer, digest.byteOffset).getBigUint64(0, true);
const failure = (error) => ({ error: String(error?.message ?? error) });

/** So that searches for one root, in other tabs or on other machines, do not repeat each other. */
const randomStart = () => crypto.getRandomValues(new BigUint64Array(1))[0] >> 1n;

export class NanoPow {
  static async work_generate(given, options) {
    try {
      const { hash, root } = await readUsableRoot(given);
      const target = readThresholds(options).threshold;
      const { api, effort, signal, onProgress, debug } = options ?? {};
      const start = randomStart();
      const { nonce, digest } = await solve(root, { target, start, api, effort, signal, onProgress, debug });
      return { hash, work: hex(nonce), difficulty: hex(valueOf(fromHex(digest))) };
    } catch (error) {
      if (!options?.signal?.aborted || error !== options.signal.reason) return failure(error);
      return failure(error?.name === "TimeoutError" ? "Timed out" : "Cancelled");
    }
  }

  static async work_validate(givenWork, givenHash, options) {
    try {
      const work = readNumber(givenWork, "work", 16);
      const { hash, root } = await readRoot(givenHash);
      const { threshold, send, receive } = readThresholds(options);
      const value = valueOf((await loadDigest())({ data: root }, 0, work));
      const reaches = (least) => (value >= least ? "1" : "0");
      return {
        hash,
        work: hex(work),
        difficulty: hex(value),
        valid: reaches(threshold),
        valid_all: reaches(send),
        valid_receive: reaches(receive),
      };
    } catch (error) {
      return failure(error);
    }
  }
}

export default NanoPow;
