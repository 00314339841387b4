// Roots as people paste them: a hash, an address, a block, or a node's whole reply.
// The Python library reads the same forms in nano/roots.py. One table of cases tests both.

import { WASM_CHECKSUM } from "./generated.js";
import { fromHex, hex, readNumber, toHex, unwrapped, visible } from "./input.js";
import { digester } from "./launch.js";

const PREFIXES = ["nano", "xrb", "ban"];
const BASE32 = "13456789abcdefghijkmnopqrstuwxyz";
// The fields that lead to a root, in order of precedence. A `hash` beside a block is not that block's root.
const WRAPPERS = ["contents", "block", "message"];
const HASHES = ["frontier", "hash"];
const DEEPEST = 8;
const LONGEST = 2 ** 23;

const checksummer = digester(WASM_CHECKSUM, 5);
const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);
const isBlock = (value) => isObject(value) || (typeof value === "string" && value.startsWith("{"));
const readHash = (given, what) => readNumber(given, what, 64, 64);
const bytesOf = (number) => fromHex(hex(number, 64));

/** After the prefix come 300 bits in base 32: four zeros, the key, and its 5-byte hash reversed. */
async function addressKey(address) {
  const bad = (reason) => new Error(`address ${address.slice(0, 70)} ${reason}`);
  const [, prefix, letters] = /^([^_]*)_?(.*)$/.exec(address);
  if (!PREFIXES.includes(prefix)) throw bad("must start with nano_, xrb_ or ban_");
  if (letters.length !== 60) throw bad(`must have 60 characters after ${prefix}_, not ${letters.length}`);
  let bits = 0n;
  for (const letter of letters) {
    if (!BASE32.includes(letter)) throw bad(`contains '${letter}', which no address does`);
    bits = (bits << 5n) | BigInt(BASE32.indexOf(letter));
  }
  const key = bits >> 40n;
  const checksum = (await checksummer())({ data: bytesOf(BigInt.asUintN(256, key)) }, 0, 0n);
  if (key >> 256n || toHex(checksum.reverse()) !== hex(BigInt.asUintN(40, bits), 10)) {
    throw bad("fails its checksum: look for a typing error");
  }
  return key;
}

function readKey(given, what) {
  const text = unwrapped(given);
  if (!text.includes("_")) return readHash(text, what);
  // A wallet's QR code holds a link, such as nano:ADDRESS?amount=1.
  return addressKey(text.split("?")[0].split(":").at(-1).toLowerCase());
}

function blockKey(block) {
  // A legacy open block has no `previous`, and the node's `block_create` lets a first block spell it "0".
  const { previous = block.type === "open" ? "0" : null, account } = block;
  if (previous === null) throw new Error("block has no 'previous'");
  const key = previous === "0" ? 0n : readHash(previous, "the block's 'previous'");
  if (key) return key;
  if (typeof account !== "string") throw new Error("block is its account's first, so it needs an 'account'");
  return readKey(account, "the block's 'account'");
}

function decoded(text) {
  try {
    return JSON.parse(visible(text).replace(/^['`,;]{1,4}|['`,;]{1,4}$/g, "")); // Double quotes are JSON's own.
  } catch (error) {
    throw new Error(`block is not valid JSON: ${error.message}`);
  }
}

function only(parts) {
  if (parts.length !== 1) throw new Error(`the JSON holds ${parts.length} roots, and one is needed`);
  return parts[0];
}

async function find(value, depth) {
  const within = (part) => find(part, depth + 1);
  if (depth > DEEPEST) throw new Error("the JSON is nested more deeply than any reply of a node");
  if (typeof value === "string") {
    if (/^[{[]/.test(unwrapped(value))) return within(decoded(value));
    return { key: await readKey(value, "hash"), account: value };
  }
  if (Array.isArray(value)) return within(only(value));
  if (!isObject(value)) throw new Error("the JSON holds something other than a hash, an address or a block");
  if ("error" in value) throw new Error(`the reply is an error: ${String(value.error).slice(0, 100)}`);
  if ("history" in value) {
    // Its `previous` is where the next page starts.
    throw new Error("a history has no one root: give a block, or the reply to account_info");
  }
  const { work, account, frontiers, blocks } = value;
  if ("previous" in value || "type" in value) return { key: await blockKey(value), work, account };
  const wrapper = WRAPPERS.find((field) => field in value);
  if (wrapper) return within(value[wrapper]);
  const field = HASHES.find((field) => field in value);
  if (field) return { key: readHash(value[field], `the reply's '${field}'`), work };
  if (isObject(frontiers)) return within(only(Object.values(frontiers)));
  // The reply to `receivable` has `blocks` too. Those are other accounts' hashes and amounts, and no roots.
  if (isObject(blocks) && Object.values(blocks).every(isBlock)) return within(only(Object.values(blocks)));
  throw new Error("block has no 'previous', and is no reply with a block, a 'frontier' or a 'hash'");
}

/**
 * Resolves to the root as 64 lower-case digits (`hash`) and as a kernel takes it (`root`), with the unchecked
 * `work` and `account` that came with it, if any.
 */
export async function readRoot(given) {
  if (typeof given === "string" && given.length > LONGEST) {
    throw new Error(`hash is longer than ${LONGEST.toLocaleString("en")} characters`);
  }
  const pasted = typeof given === "string" || (isObject(given) && !ArrayBuffer.isView(given));
  const { key, work, account } = pasted ? await find(given, 0) : { key: readHash(given, "hash") };
  return { hash: hex(key, 64), root: bytesOf(key), work, account };
}

/** The same, but refuses zeros: no block has that root. */
export async function readUsableRoot(given) {
  const found = await readRoot(given);
  if (found.root.some(Boolean)) return found;
  throw new Error("hash is all zeros: an account's first block takes the account's address or public key");
}
