/** How a search runs, whatever it looks for. */
export interface Settings {
  /** Default: the GPU if there is one, else WebAssembly. `"cpu"` is `"wasm"`, and `"webgl"` the default. */
  api?: "auto" | "webgpu" | "wasm" | "cpu" | "webgl" | (string & {});
  /** 1 to 32. WebAssembly: the most workers (default: one a core). WebGPU: a launch lasts 4 ms times this (default 4). */
  effort?: number;
  /** Ends the search, which rejects with the signal's reason. */
  signal?: AbortSignal;
  /** Called up to ten times a second, and once more when the search is over. */
  onProgress?: (progress: Progress) => void;
  /** Log the choice of device to the console. */
  debug?: boolean;
}

export interface Progress {
  /** Tried so far. */
  hashes: number;
  /** The mean number of hashes for this difficulty. A search may need several times as many. Infinity if unknown. */
  expected: number;
  /** Since the call. */
  seconds: number;
  /** Hashes a second, over about the last second. */
  rate: number;
  api: "webgpu" | "wasm";
  /** In words, such as "WebAssembly SIMD on 8 workers". */
  device: string;
  /** Why the GPU is not in use, if it was tried. */
  fallback?: string;
}
