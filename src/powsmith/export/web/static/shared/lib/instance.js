// A WebAssembly kernel as a function from a launch to its results. Workers and the page both use it.

const PAGE = 65536;

/** Memory holds the kernel's tables, which are within its code; then its stack, the results and the tasks. */
export async function instantiate(code) {
  const pages = Math.ceil(code.length / PAGE) + 2;
  const memory = new WebAssembly.Memory({ initial: pages });
  const resultsAt = pages * PAGE;
  const stack = new WebAssembly.Global({ value: "i32", mutable: true }, resultsAt);
  const env = { __linear_memory: memory, __stack_pointer: stack };
  const { instance } = await WebAssembly.instantiate(code, { env });
  let words = new Uint32Array(0);
  return ({ tasks, resultWords }) => {
    const missing = resultWords + tasks.length - words.length;
    if (missing > 0) {
      memory.grow(Math.ceil((4 * missing) / PAGE));
      words = new Uint32Array(memory.buffer, resultsAt);
    }
    words.fill(0, 0, resultWords).set(tasks, resultWords);
    instance.exports.search(resultsAt + 4 * resultWords, resultsAt, 0, 0);
    return words.slice(0, resultWords);
  };
}
