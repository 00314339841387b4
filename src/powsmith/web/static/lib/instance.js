// A WebAssembly kernel as a function from a launch to its results. Workers and the page both use it.

// Byte addresses in one page of memory. The stack grows down from its end.
const TASKS = 1024;
const RESULTS = 4096;
const END = 65536;

export async function instantiate(code) {
  const memory = new WebAssembly.Memory({ initial: 1 });
  const stack = new WebAssembly.Global({ value: "i32", mutable: true }, END);
  const env = { __linear_memory: memory, __stack_pointer: stack };
  const { instance } = await WebAssembly.instantiate(code, { env });
  return ({ tasks, resultWords }) => {
    new Uint32Array(memory.buffer, TASKS).set(tasks);
    const results = new Uint32Array(memory.buffer, RESULTS, resultWords).fill(0);
    instance.exports.search(TASKS, RESULTS, 0, 0);
    return results.slice();
  };
}
