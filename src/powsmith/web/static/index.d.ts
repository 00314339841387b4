/** A bigint, or hex text in either case, with or without `0x` and surrounding space. */
export type Hex = string | bigint;

/** A hash or public key, an account's address, or a block or a node's reply, as an object or JSON text. */
export type Root = Hex | object;

export interface NanoPowOptions {
  /** Whose thresholds `"send"` and `"receive"` name. Default: `"nano"`. */
  network?: "nano" | "nano-beta" | "nano-dev" | "banano";
  /** The least value that the work must reach, or `"send"` or `"receive"`. Default: a send. */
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
  /** Whether the work is enough for any block of the network. */
  valid_all: "0" | "1";
  valid_receive: "0" | "1";
  /** Whether it reaches `difficulty`, which by default is a send's. */
  valid: "0" | "1";
}

export interface WorkErrorResponse {
  error: string;
}

/** Neither call throws or rejects: every failure resolves to `{ error }`. */
export declare class NanoPow {
  /** Find work for `hash`: the previous block's hash or, for an account's first block, its public key. */
  static work_generate(
    hash: Root,
    options?: NanoPowOptions,
  ): Promise<WorkGenerateResponse | WorkErrorResponse>;
  /** Of the options, only `difficulty` and `network` matter here. */
  static work_validate(
    work: Hex,
    hash: Root,
    options?: NanoPowOptions,
  ): Promise<WorkValidateResponse | WorkErrorResponse>;
}

export default NanoPow;
