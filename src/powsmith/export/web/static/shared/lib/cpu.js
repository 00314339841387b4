// The WebAssembly back end: a queue for each worker. They share no memory, so the page needs no isolation.

import { WASM_SCALAR, WASM_SIMD, WORKER_SOURCE } from "./generated.js";
import { MOST_EFFORT } from "./input.js";
import { instantiate } from "./instance.js";
import { fromBase64 } from "./launch.js";

const node = (name) => globalThis.process?.getBuiltinModule?.(`node:${name}`); // No bundler sees an import.

// The ways to start a worker, tried in this order.
function inNode() {
  const source = `import { parentPort as self } from "node:worker_threads";${WORKER_SOURCE}`;
  const url = new URL(`data:text/javascript,${encodeURIComponent(source)}`);
  const worker = new (node("worker_threads").Worker)(url, { execArgv: [] });
  worker.on("message", (data) => worker.onmessage({ data }));
  return worker.on("error", (error) => worker.onerror(error));
}

/** Passes a strict content security policy. Bundlers recognise exactly this expression. */
function fromFile() {
  return new Worker(new URL("./powsmith-worker.js", import.meta.url), { type: "module" });
}

let blobUrl;

/** For a module from another origin, or a bundle that left the file behind. */
function fromBlob() {
  blobUrl ??= URL.createObjectURL(new Blob([WORKER_SOURCE], { type: "text/javascript" }));
  return new Worker(blobUrl, { type: "module" });
}

const ways = [inNode, fromFile, fromBlob];

function connect(worker) {
  const waiting = [];
  let failure;
  const close = (reason = "closed") => {
    failure ??= new Error(`a WebAssembly worker failed: ${reason}`);
    for (const { reject } of waiting.splice(0)) reject(failure);
    worker.terminate();
  };
  worker.onerror = (event) => {
    event.preventDefault?.();
    close(event.message ?? "it did not load");
  };
  worker.onmessage = ({ data }) => {
    if (data.error) return close(data.error);
    waiting.shift()?.resolve(data.results);
    if (!waiting.length) worker.unref?.(); // An idle worker does not keep Node alive.
  };
  const run = (message) =>
    new Promise((resolve, reject) => {
      if (failure) throw failure;
      waiting.push({ resolve, reject });
      worker.ref?.();
      worker.postMessage(message);
    });
  return { run, close };
}

/** Resolves to undefined where no worker can start. */
async function startWorker(code) {
  for (const way of [...ways]) {
    try {
      const thread = connect(way());
      await thread.run({ code });
      ways.unshift(...ways.splice(ways.indexOf(way), 1)); // The next worker tries this way first.
      return thread;
    } catch {
      // On to the next way.
    }
  }
  return undefined;
}

/** The last resort: this thread, with each launch in a task of its own. */
async function thisThread(code) {
  const kernel = await instantiate(code);
  const nextTask = () =>
    new Promise((resolve) => {
      const { port1, port2 } = new MessageChannel();
      port1.onmessage = () => resolve(port1.close());
      port2.postMessage(null);
    });
  return { run: (launch) => nextTask().then(() => kernel(launch)), close() {} };
}

export async function openCpu() {
  const vectors = fromBase64(WASM_SIMD);
  const simd = WebAssembly.validate(vectors);
  const code = simd ? vectors : fromBase64(WASM_SCALAR);
  const first = await startWorker(code);
  const start = async () => (first && (await startWorker(code))) ?? thisThread(code);
  const threads = [Promise.resolve(first ?? start())];
  const cores = globalThis.navigator?.hardwareConcurrency ?? node("os")?.availableParallelism() ?? 2;
  const queues = (effort = MOST_EFFORT) => (first ? Math.min(effort, cores) : 1);
  return {
    api: "wasm",
    describe(effort) {
      const where = first ? `${queues(effort)} worker${queues(effort) > 1 ? "s" : ""}` : "the calling thread";
      return `WebAssembly${simd ? " SIMD" : ""} on ${where}`;
    },
    queues,
    milliseconds: () => (first ? 10 : 4),
    run: async (queue, launch) => (await (threads[queue] ??= start())).run(launch),
    close: () => threads.forEach((thread) => thread.then(({ close }) => close()).catch(() => {})),
  };
}
