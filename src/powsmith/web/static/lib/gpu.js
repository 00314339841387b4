// The WebGPU back end.

import { Unfit } from "./device.js";
import { WGSL, WORKGROUP } from "./generated.js";
import { RESULT_WORDS, TASKS_WORDS } from "./launch.js";

// Threads stride through a launch. Each should hash enough to pay for its set-up; and after a hit, every
// workgroup that has yet to start still hashes once.
const NONCES_PER_THREAD = 32;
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

async function build(device) {
  const module = device.createShaderModule({ code: WGSL });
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

  const pipeline = await build(device);
  const { STORAGE, COPY_SRC, COPY_DST, MAP_READ } = GPUBufferUsage;
  const tasks = device.createBuffer({ size: 4 * TASKS_WORDS, usage: STORAGE | COPY_DST });
  const results = device.createBuffer({ size: 4 * RESULT_WORDS, usage: STORAGE | COPY_SRC | COPY_DST });
  const entries = [tasks, results].map((buffer, binding) => ({ binding, resource: { buffer } }));
  const bindings = device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries });
  const mostGroups = Math.min(MOST_THREADS / WORKGROUP, device.limits.maxComputeWorkgroupsPerDimension);
  const spareCopies = []; // The queue runs in order, so launches in flight share all but their copy.

  async function run(_queue, launch) {
    const copy = spareCopies.pop() ?? device.createBuffer({ size: results.size, usage: MAP_READ | COPY_DST });
    const commands = device.createCommandEncoder();
    commands.clearBuffer(results);
    const pass = commands.beginComputePass();
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, bindings);
    pass.dispatchWorkgroups(Math.min(Math.ceil(launch.count / (WORKGROUP * NONCES_PER_THREAD)), mostGroups));
    pass.end();
    commands.copyBufferToBuffer(results, 0, copy, 0, results.size);
    device.queue.writeBuffer(tasks, 0, launch.tasks);
    device.queue.submit([commands.finish()]);
    await copy.mapAsync(GPUMapMode.READ).catch((error) => fail("was lost", error));
    if (failure) throw failure;
    const words = new Uint32Array(copy.getMappedRange().slice(0));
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
