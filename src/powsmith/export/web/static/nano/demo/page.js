// The form. The verdict is never remembered: each change takes it down, and works it out again from the fields.

import { NanoPow } from "../index.js";
import { hex, readNumber, toHex, unwrapped } from "../lib/input.js";
import { NETWORKS, readThresholds } from "../lib/levels.js";
import { readUsableRoot } from "../lib/roots.js";
import { $, failure, note, sentence, show, showFound, showIdle, showProgress, showStop } from "./panel.js";
import { onGo, searching } from "./panel.js";

const { network, level, api } = $("form").elements;
const NAMES = { nano: "Nano", banano: "Banano" };
const count = new Intl.NumberFormat("en", { notation: "compact", compactDisplay: "long" });

let workIsFor; // The root that the work field was filled in for, unless the visitor typed it.
let rootIsNew = false;
let revision = 0; // Counts changes, so that a slow answer about older fields is dropped.

/** Leading zeros may not be left out here: `fffffff8` looks like a send's threshold, and any work meets it. */
function readGoal() {
  try {
    const difficulty = level.value || readNumber($("custom").value, "a threshold", 16, 16);
    return readThresholds({ difficulty, network: network.value });
  } catch (error) {
    return failure(error);
  }
}

function reach(value) {
  const { send, receive } = NETWORKS.get(network.value);
  const name = NAMES[network.value];
  if (value >= send) return `enough for any ${name} block`;
  if (value < receive) return `too low for any ${name} block`;
  return "enough for a Nano receive or any Banano block, not for a Nano send";
}

function judge(value, { threshold, receive }) {
  if (value < threshold) return ["invalid", `Not valid for this hash and difficulty. It is ${reach(value)}.`];
  if (value < receive) return ["weak", `Meets this difficulty, but is ${reach(value)}.`];
  return ["valid", `Valid: ${reach(value)}.`];
}

function showVerdict(verdict, words = "", figures = "") {
  $("result").dataset.verdict = verdict;
  $("copy").hidden = verdict !== "valid" && verdict !== "weak";
  show("copy", "Copy");
  show("verdict", words);
  show("value", figures);
}

/** Work that was filled in goes with its root. A pasted block brings its own, and its network. */
function follow({ hash, work, account }) {
  if (workIsFor && workIsFor !== hash) [$("work").value, workIsFor] = ["", undefined];
  if (typeof work === "string") [$("work").value, workIsFor] = [work, hash];
  const [, prefix] = /(ban|nano|xrb)_/i.exec(account) ?? [];
  if (prefix) network.value = prefix.toLowerCase() === "ban" ? "banano" : "nano";
}

function showOdds() {
  for (const name of ["send", "receive"]) {
    const threshold = NETWORKS.get(network.value)[name];
    show(name, `1 in ${count.format(2 ** 64 / Number(2n ** 64n - threshold))}`);
  }
}

/** Shows what the fields now mean. Resolves to the root and the goal, or to nothing if they changed again. */
async function refresh() {
  const mine = ++revision;
  showVerdict("none");
  const text = unwrapped($("hash").value).toLowerCase();
  const root = text ? await readUsableRoot($("hash").value).catch(failure) : {};
  if (mine !== revision) return undefined;
  if (rootIsNew) follow(root);
  rootIsNew = false;
  const goal = readGoal();
  const derived = root.hash && !text.endsWith(root.hash) ? `Its root is ${root.hash.toUpperCase()}.` : "";
  note("hash", root.error ?? derived, Boolean(root.error));
  note("custom", goal.error, Boolean(goal.error));
  showOdds();

  const work = $("work").value.trim();
  if (work && (!root.hash || goal.error)) {
    showVerdict("none", `To check this work, give ${root.hash ? "a threshold" : "the hash that it is for"}.`);
  } else if (work) {
    const { error, difficulty } = await NanoPow.work_validate(work, root.hash);
    if (mine !== revision) return undefined;
    const figures = `Its value is ${difficulty}; the threshold is ${hex(goal.threshold)}.`;
    if (error) showVerdict("invalid", sentence(error));
    else showVerdict(...judge(BigInt(`0x${difficulty}`), goal), figures);
  }
  return { root, goal };
}

function changed(field) {
  searching.reset();
  if (field === $("work")) workIsFor = undefined;
  if (field === $("hash")) rootIsNew = true;
  refresh();
}

function fillRandomHash() {
  $("hash").value = toHex(crypto.getRandomValues(new Uint8Array(32))).toUpperCase();
}

async function find() {
  if (!unwrapped($("hash").value)) fillRandomHash();
  const { root, goal } = (await refresh()) ?? {};
  if (!root || searching.active()) return;
  if (root.error || goal.error) return $(root.error ? "hash" : "custom").focus();

  const signal = searching.start();
  const options = { difficulty: goal.threshold, api: api.value, signal, onProgress: showProgress };
  const { work, error } = await NanoPow.work_generate(root.hash, options);
  if (!searching.end(signal)) return;
  if (error) return showStop(error);
  [$("work").value, workIsFor] = [work, root.hash];
  await refresh();
  showFound();
  $("result").scrollIntoView({ block: "nearest" });
}

document.addEventListener("input", (event) => changed(event.target));
// A paste into a field that is already complete is meant to replace it, not to land within it.
document.addEventListener("paste", ({ target }) => {
  const complete = target === $("work") ? target.value.length >= 16 : target.ariaInvalid === "false";
  if (complete && target.selectionStart === target.selectionEnd) target.select();
});
$("random").addEventListener("click", () => {
  fillRandomHash();
  changed($("hash"));
});
$("copy").addEventListener("click", async () => {
  try {
    await navigator.clipboard.writeText(unwrapped($("work").value));
    show("copy", "Copied");
  } catch {
    $("work").select(); // Where the clipboard is refused, the keyboard still works.
  }
});
onGo(find, refresh);

showIdle();
refresh();
