// A call's `bits` or `target` as the condition's data. The kernels hold the test itself.

import { CONDITION, PUZZLE } from "./generated.js";
import { fromHex, hex, readBytes, readNumber, readWhole, toHex } from "./input.js";

const EXPORTED = fromHex(CONDITION.data);
const SIZE = CONDITION.places.length; // Of a target, in bytes.

const flipped = (bytes) => bytes.map((byte, k) => byte ^ CONDITION.flips[k]);
const ones = (bytes) => [...BigInt(`0x${toHex(bytes)}`).toString(2)].filter(Number).length;
const bytesOf = (number) => fromHex(hex(number, 2 * SIZE));
const readBytesOfNumber = (given) => bytesOf(readNumber(given, "target", 2 * SIZE));

// By what a target is: how it is read, and the hashes that a solution takes on average.
const TARGETS = {
  // Flipped, a bound is the number of the worst digest that will do, counted from the best.
  bound: {
    read: readBytesOfNumber,
    expected: (target) => 256 ** SIZE / (Number(`0x${toHex(flipped(target))}`) + 1),
  },
  mask: {
    read(given) {
      const target = readBytes(given, "target");
      if (target.length === SIZE) return target;
      throw new Error(`target must be a mask and then a value, ${SIZE} bytes in all, not ${target.length}`);
    },
    expected: (target) => 2 ** ones(target.subarray(0, SIZE / 2)),
  },
  score: {
    read: (given) => readBytesOfNumber(Number.isInteger(given) ? BigInt(given) : given),
    expected: () => Infinity, // Only Python knows the odds of a score.
  },
};

function readTarget({ bits, target }) {
  if (!CONDITION.target)
    throw new Error("the whole condition was fixed by the export: give no bits or target");
  if (bits == null) return TARGETS[CONDITION.target].read(target);
  if (target != null) throw new Error("give bits or target, not both");
  if (CONDITION.target !== "bound")
    throw new Error(`${PUZZLE.name} takes a ${CONDITION.target} as its target, and no bits`);
  return flipped(bytesOf((1n << (BigInt(8 * SIZE) - readWhole(bits, "bits", 0, 8 * SIZE))) - 1n));
}

/** Gives `{ condition, expected }`. */
export function readCondition(options) {
  if (options.bits == null && options.target == null) {
    if (CONDITION.isDefault) return { condition: EXPORTED, expected: CONDITION.expected ?? Infinity };
    throw new Error("give the difficulty, as { bits } or { target }");
  }
  const target = readTarget(options);
  const condition = EXPORTED.slice();
  flipped(target).forEach((byte, k) => (condition[CONDITION.places[k]] = byte));
  return { condition, expected: TARGETS[CONDITION.target].expected(target) };
}
