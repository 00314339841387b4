// Nano proof of work by WebGPU and WebAssembly. index.d.ts describes the calls.

import { hex, readSearchOptions, readThresholds, readWork } from "./lib/input.js";
import { Job } from "./lib/job.js";
import { checker } from "./lib/launch.js";
import { readRoot, readUsableRoot } from "./lib/roots.js";
import { search } from "./lib/search.js";

const failure = (error) => ({ error: String(error?.message ?? error) });

export class NanoPow {
  static async work_generate(given, options) {
    try {
      const { hash, root } = await readUsableRoot(given);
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
      const { hash, root } = await readRoot(givenHash);
      const { threshold, send, receive } = readThresholds(options);
      const value = (await checker())(root, work);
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
