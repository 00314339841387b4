// Proof of work by WebGPU and WebAssembly. index.d.ts describes the calls.

export { hash, scan, solve, verify } from "./lib/calls.js";
