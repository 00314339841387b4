// Nano's thresholds, by network and kind of block.

import { named, readNumber, readOptions } from "./input.js";

const levels = (send, receive, epoch1) => ({ send, receive, epoch1 });
export const NETWORKS = new Map([
  ["nano", levels(0xfffffff800000000n, 0xfffffe0000000000n, 0xffffffc000000000n)],
  ["nano-beta", levels(0xfffff00000000000n, 0xffffe00000000000n, 0xfffff00000000000n)],
  ["nano-dev", levels(0xffc0000000000000n, 0xf000000000000000n, 0xfe00000000000000n)],
  ["banano", levels(0xfffffe0000000000n, 0xfffffe0000000000n, 0xfffffe0000000000n)],
]);
const LEVELS = new Map([
  ["send", "send"],
  ["change", "send"],
  ["receive", "receive"],
  ["open", "receive"],
  ["epoch", "receive"],
  ["epoch1", "epoch1"],
]);

/** The threshold that the options ask for, and the levels of their network. */
export function readThresholds(given) {
  const options = readOptions(given, "difficulty");
  const levels = named(NETWORKS, options.network ?? "nano");
  if (!levels) throw new Error(`network must be one of ${[...NETWORKS.keys()].join(", ")}`);
  const difficulty = options.difficulty ?? "send";
  return {
    ...levels,
    threshold: levels[named(LEVELS, difficulty)] ?? readNumber(difficulty, "difficulty", 16),
  };
}
