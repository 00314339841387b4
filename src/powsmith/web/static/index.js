// Nano proof of work by WebGPU and WebAssembly. index.d.ts describes the calls.

import {
  RECEIVE,
  SEND,
  hex,
  readDifficulty,
  readHash,
  readOptions,
  readSearchOptions,
  readWork,
} from "./lib/input.js";
import { Job } from "./lib/job.js";
import { checker } from "./lib/launch.js";
import { search } from "./lib/search.js";

const failure = (error) => ({ error: String(error?.message ?? error) });

export class NanoPow {
  static async work_generate(given, options) {
    try {
      const { hash, root } = readHash(given);
      if (!root.some(Boolean)) {
        throw new Error("hash is all zeros: an account's first block takes the account's public key instead");
      }
      const settings = readSearchOptions(options);
      const { work, value } = await search(new Job(root, settings), settings.api);
      return { hash, work: hex(work), difficulty: hex(value) };
    } catch (error) {
      return failure(error);
    }
  }

  static async work_validate(givenWork, givenHash, options) {
    try {
      const work = readWork(givenWork);
      const { hash, root } = readHash(givenHash);
      const { difficulty } = readOptions(options);
      const value = (await checker())(root, work);
      const reaches = (threshold) => (value >= threshold ? "1" : "0");
      return {
        hash,
        work: hex(work),
        difficulty: hex(value),
        ...(difficulty != null && { valid: reaches(readDifficulty(difficulty)) }),
        valid_all: reaches(SEND),
        valid_receive: reaches(RECEIVE),
      };
    } catch (error) {
      return failure(error);
    }
  }
}

export default NanoPow;
