// The calls that serve any puzzle.

import { readAreas, readAttempt, readMessage, writeAttempt } from "./attempts.js";
import { readCondition } from "./condition.js";
import { PUZZLE } from "./generated.js";
import { readOptions, readSettings, toHex } from "./input.js";
import { Job } from "./job.js";
import { loadDigest, loadTest } from "./launch.js";
import { search } from "./search.js";

async function find(data, given, first) {
  const options = readOptions(given, "bits");
  const goal = { ...readMessage(data, options), ...readCondition(options), first };
  const settings = readSettings(options);
  const found = await search(new Job(goal, readAreas(goal, options), settings), settings.api);
  found.sort((a, b) => a.row - b.row || Number(a.nonce - b.nonce));
  return found.map((solution) => ({ ...writeAttempt(solution), digest: solution.digest }));
}

export async function solve(data, options) {
  const [solution] = await find(data, options, true);
  if (solution) return solution;
  throw Object.assign(new Error("every nonce was tried, and none solves it"), { name: "NoSolution" });
}

export const scan = (data, options) => find(data, options, false);

export async function verify(data, nonce, given) {
  const options = readOptions(given, "bits");
  const goal = { ...readMessage(data, options), ...readCondition(options) };
  const attempt = readAttempt(goal, nonce, options);
  return attempt !== undefined && (await loadTest())(goal, attempt.row, attempt.nonce);
}

export async function hash(data, nonce, given) {
  const options = readOptions(given, "row");
  const message = readMessage(data, options);
  const attempt = readAttempt(message, nonce, options);
  if (!attempt) throw new Error(`${PUZZLE.name} has no such nonce${message.mostRows > 1 ? " or row" : ""}`);
  return toHex((await loadDigest())(message, attempt.row, attempt.nonce));
}
