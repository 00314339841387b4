// The WebGPU back end.

import { Unfit } from "./device.js";
import { WGSL, WGSL_TABLES, WORKGROUP } from "./generated.js";
import { MOST_RESULT_WORDS, fromBase64 } from "./launch.js";

// Threads stride through a launch. Each should hash enough to pay for its set-up; and after a hit, every
// workgroup that has yet to start still hashes once.
const HASHES_PER_THREAD = 32;
const MOST_THREADS = 2 ** 21;

export async function findAdapter() {
  const gpu = globalThis.navigator?.gpu;
  if (!gpu) {
    const insecure = globalThis.isSecureContext === false;
    throw new Error(
      insecure ? "WebGPU needs a page served by HTTPS or localhost" : "WebGPU is not available",
    );
  }
  const adapter = await gpu.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) throw new Error("WebGPU has no adapter for this machine");
  return adapter;
}

export const isSoftware = (adapter) => Boolean(adapter.info?.isFallbackAdapter ?? adapter.isFallbackAdapter);

// A shader may move additions to the multiplier, which only on NVIDIA's cards is as quick, and idle. It hides
// its factor of 1 in a uniform. Any other card gets a literal, and its compiler folds the products away.
// An `override` cannot do this: naga then folds shifts too, and refuses those that overflow.
const HIDDEN_ONE = "one=uniform_one";
const shaderFor = (vendor) => (vendor === "nvidia" ? WGSL : WGSL.replace(HIDDEN_ONE, "one=1u"));

async function build(device, code) {
  const module = device.createShaderModule({ code });
  try {
    return await device.createComputePipelineAsync({
      layout: "auto",
      compute: { module, entryPoint: "search" },
    });
  } catch (error) {
    const { messages } = await module.getCompilationInfo();
    device.destroy();
    const log = [...messages.map(({ message }) => message), error.message].join("; ");
    throw new Unfit(`WebGPU could not build the kernel: ${log}`);
  }
}

export async function openGpu() {
  const adapter = await findAdapter();
  const { vendor, architecture, description } = adapter.info ?? {};
  const name = `WebGPU on ${description || [vendor, architecture].filter(Boolean).join(" ") || "the GPU"}`;
  const device = await adapter.requestDevice();
  let failure;
  const fail = (what, { message }) =>
    (failure ??= new Error(`${name} ${what}${message ? `: ${message}` : ""}`));
  device.lost.then((info) => fail("was lost", info));
  device.onuncapturederror = ({ error }) => fail("failed", error);

  const code = shaderFor(vendor);
  const pipeline = await build(device, code);
  const { STORAGE, COPY_SRC, COPY_DST, MAP_READ, UNIFORM } = GPUBufferUsage;
  const bind = (group, ...buffers) =>
    device.createBindGroup({
      layout: pipeline.getBindGroupLayout(group),
      entries: buffers.map((buffer, binding) => ({ binding, resource: { buffer } })),
    });
  const input = (size) => device.createBuffer({ size, usage: STORAGE | COPY_DST });
  const results = device.createBuffer({ size: 4 * MOST_RESULT_WORDS, usage: STORAGE | COPY_SRC | COPY_DST });
  const one = device.createBuffer({ size: 16, usage: UNIFORM | COPY_DST });
  device.queue.writeBuffer(one, 0, Uint32Array.of(1));
  const groups = [];
  let tasks;
  if (WGSL_TABLES) {
    const bytes = fromBase64(WGSL_TABLES);
    const tables = input(bytes.length);
    device.queue.writeBuffer(tables, 0, bytes);
    groups[1] = bind(1, tables);
  }
  const mostGroups = Math.min(MOST_THREADS / WORKGROUP, device.limits.maxComputeWorkgroupsPerDimension);
  const spareCopies = []; // The queue runs in order, so launches in flight share all but their copy.

  async function run(_queue, launch, { rows, nonces }) {
    if (!(tasks?.size >= launch.tasks.byteLength)) {
      tasks = input(launch.tasks.byteLength);
      groups[0] = bind(0, tasks, results, ...(code.includes(HIDDEN_ONE) ? [one] : []));
    }
    const size = 4 * launch.resultWords;
    const noncesPerGroup = WORKGROUP * Math.ceil(HASHES_PER_THREAD / rows);
    const copy = spareCopies.pop() ?? device.createBuffer({ size: results.size, usage: MAP_READ | COPY_DST });
    const commands = device.createCommandEncoder();
    commands.clearBuffer(results, 0, size);
    const pass = commands.beginComputePass();
    pass.setPipeline(pipeline);
    groups.forEach((group, number) => pass.setBindGroup(number, group));
    pass.dispatchWorkgroups(Math.min(Math.ceil(Number(nonces) / noncesPerGroup), mostGroups));
    pass.end();
    commands.copyBufferToBuffer(results, 0, copy, 0, size);
    device.queue.writeBuffer(tasks, 0, launch.tasks);
    device.queue.submit([commands.finish()]);
    await copy.mapAsync(GPUMapMode.READ, 0, size).catch((error) => fail("was lost", error));
    if (failure) throw failure;
    const words = new Uint32Array(copy.getMappedRange(0, size).slice(0));
    copy.unmap();
    spareCopies.push(copy);
    return words;
  }

  return {
    api: "webgpu",
    describe: () => name,
    queues: () => 1,
    milliseconds: (effort = 4) => 4 * effort,
    run,
    close: () => device.destroy(),
  };
}
