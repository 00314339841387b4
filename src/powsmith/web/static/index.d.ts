/** A bigint, or hex text in either case, with or without `0x` and surrounding space. */
export type Hex = string | bigint;

export interface NanoPowOptions {
  /** The least value that the work must reach, or `"send"` or `"receive"`. Default: a Nano send. */
  difficulty?: Hex;
  /** Default: the GPU if there is one, else WebAssembly. `"cpu"` is `"wasm"`, and `"webgl"` the default. */
  api?: "auto" | "webgpu" | "wasm" | "cpu" | "webgl" | (string & {});
  /** 1 to 32. WebAssembly: the most workers (default: one a core). WebGPU: a launch lasts 4 ms times this (default 4). */
  effort?: number;
  /** Ends the search with `{ error: "Cancelled" }`, or `"Timed out"` for `AbortSignal.timeout`. */
  signal?: AbortSignal;
  /** Called up to ten times a second, and once more when the work is found. */
  onProgress?: (progress: Progress) => void;
  /** Log the choice of device to the console. */
  debug?: boolean;
}

export interface Progress {
  /** Tried so far. */
  hashes: number;
  /** The mean number of hashes for this difficulty. A search may need several times as many. */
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

export interface WorkGenerateResponse {
  /** 64 lower-case hex digits. */
  hash: string;
  /** 16 lower-case hex digits. */
  work: string;
  /** The value that the work reaches, as 16 hex digits. */
  difficulty: string;
}

export interface WorkValidateResponse extends WorkGenerateResponse {
  /** Whether the work is enough for any Nano block. */
  valid_all: "0" | "1";
  valid_receive: "0" | "1";
  /** Present only if a difficulty was given. */
  valid?: "0" | "1";
}

export interface WorkErrorResponse {
  error: string;
}

/** Neither call throws or rejects: every failure resolves to `{ error }`. */
export declare class NanoPow {
  /** Find work for `hash`: the previous block's hash or, for an account's first block, its public key. */
  static work_generate(
    hash: Hex,
    options?: NanoPowOptions,
  ): Promise<WorkGenerateResponse | WorkErrorResponse>;
  /** Of the options, only `difficulty` matters here. */
  static work_validate(
    work: Hex,
    hash: Hex,
    options?: NanoPowOptions,
  ): Promise<WorkValidateResponse | WorkErrorResponse>;
}

export default NanoPow;
