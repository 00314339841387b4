import type { Settings } from "./lib/settings.js";

export type { Progress, Settings } from "./lib/settings.js";

/** Bytes, or hex text in either case, with or without `0x` and spaces. For other text, use a `TextEncoder`. */
export type Bytes = string | ArrayBufferView | ArrayBuffer;

/** A bigint, a number below 2^53, or text: decimal, or hex after `0x`. */
export type Whole = bigint | number | string;

export interface Message {
  /** The rows' data, end to end, for a puzzle that has such. Default: those of the exported `Job`. */
  table?: Bytes;
  /** For a puzzle with rows: the solution's row, or the first to search. */
  row?: Whole;
}

/** One of the two is needed, unless a `Condition` was exported. That is then the default. */
export interface Difficulty {
  /** The digest, as a number, starts with this many zero bits (if higher wins, one bits). */
  bits?: Whole;
  /** A bound or a least score, as a bigint or in hex; or the bytes of a mask and then of a value. */
  target?: bigint | number | Bytes;
}

export interface SearchOptions extends Message, Difficulty, Settings {
  /** The first nonce. Default: the lowest. */
  start?: Whole;
  /** How many nonces. Default: all that follow. */
  count?: Whole;
  /** How many rows. Default: the rest of the table's, or of the exported `Job`'s. */
  rows?: Whole;
}

export interface Solution {
  /** For a `Prefix`, the whole number that stands in the message. */
  nonce: bigint;
  /** Lower-case hex, in wire order. */
  digest: string;
  /** Only for a puzzle with rows that is no `Prefix`. */
  row?: number;
}

/** Any one solution. Rejects with an error named "NoSolution" once every nonce has been tried. */
export function solve(data: Bytes, options?: SearchOptions): Promise<Solution>;

/** Every solution, by row and then by nonce. */
export function scan(data: Bytes, options?: SearchOptions): Promise<Solution[]>;

/** One hash, on this thread. It is false for a number that is none of the puzzle's nonces. */
export function verify(data: Bytes, nonce: Whole, options?: Message & Difficulty): Promise<boolean>;

/** The digest of one attempt. */
export function hash(data: Bytes, nonce: Whole, options?: Message): Promise<string>;
