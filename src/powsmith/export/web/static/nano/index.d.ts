import type { Settings } from "./lib/settings.js";

export type { Progress } from "./lib/settings.js";

/** A bigint, or hex text in either case, with or without `0x` and surrounding space. */
export type Hex = string | bigint;

/** A hash or public key, an account's address, or a block or a node's reply, as an object or JSON text. */
export type Root = Hex | object;

export interface NanoPowOptions extends Settings {
  /** Whose thresholds `"send"` and `"receive"` name. Default: `"nano"`. */
  network?: "nano" | "nano-beta" | "nano-dev" | "banano";
  /** The least value that the work must reach, or `"send"` or `"receive"`. Default: a send. */
  difficulty?: Hex;
  /** Ends the search with `{ error: "Cancelled" }`, or `"Timed out"` for `AbortSignal.timeout`. */
  signal?: AbortSignal;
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
