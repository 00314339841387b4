// Which device a job runs on, and where it goes when that one fails.

import { openCpu } from "./cpu.js";
import { lazyDevice } from "./device.js";
import { findAdapter, isSoftware, openGpu } from "./gpu.js";

const WORTH_A_GPU = 2 ** 21; // Hashes. The CPU finishes fewer before a GPU has started.
const TRIES = 2; // A device may have been lost long ago, while the tab slept, and open again without trouble.

const cpu = lazyDevice(openCpu);
const gpu = lazyDevice(openGpu);

async function searchOn(open, job) {
  for (let tries = TRIES; !job.ended;) {
    try {
      return await (await open()).search(job);
    } catch (error) {
      if (--tries === 0) throw error;
      job.log(error.message);
    }
  }
}

/** A software adapter is slower than WebAssembly, so it runs only when asked for by name. */
async function realGpu() {
  if (isSoftware(await findAdapter())) throw new Error("WebGPU is emulated in software here");
  return gpu();
}

let readyGpu;

/** Building the shader can take seconds, so the CPU searches until the GPU is ready. */
async function gpuWithStandIn(job) {
  let waiting = true;
  let standIn;
  cpu()
    .then((device) => waiting && (standIn = device).search(job))
    .catch(() => {}); // The GPU may yet do the job. If it cannot, this failure is met again.
  try {
    return (readyGpu = await realGpu());
  } finally {
    waiting = false;
    standIn?.remove(job);
  }
}

async function searchOnBest(job) {
  for (let tries = job.likelyHashes < WORTH_A_GPU ? 0 : TRIES; tries > 0 && !job.ended; tries--) {
    try {
      const device = readyGpu && !readyGpu.failure ? readyGpu : await gpuWithStandIn(job);
      job.fallback = undefined;
      return await device.search(job);
    } catch (error) {
      job.log((job.fallback = error.message));
    }
  }
  return searchOn(cpu, job);
}

/** Resolves to the job's solutions. A device that is asked for by name is used, or the search fails. */
export function search(job, api) {
  const searching = api === "auto" ? searchOnBest(job) : searchOn(api === "wasm" ? cpu : gpu, job);
  searching.catch((error) => job.fail(error));
  return job.result;
}
