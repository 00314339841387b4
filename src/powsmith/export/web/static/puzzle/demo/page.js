// The form. The verdict is never remembered: each change takes it down, and works it out again from the fields.

import { hash, solve, verify } from "../index.js";
import { readData, readMessage } from "../lib/attempts.js";
import { readCondition } from "../lib/condition.js";
import { CONDITION, PUZZLE } from "../lib/generated.js";
import { toHex } from "../lib/input.js";
import { $, note, sentence, show, showFound, showIdle, showProgress, showStop } from "./panel.js";
import { onGo, searching } from "./panel.js";
import { DATA, DATA_MEANING, TABLE, TARGET_MEANING } from "./sample.js";

const { notation, measure, api } = $("form").elements;
const HAS_ROW = PUZZLE.hasRows && PUZZLE.first === null;
const LETTERS = "abcdefghijklmnopqrstuvwxyz234567";
const count = new Intl.NumberFormat("en", { notation: "compact", compactDisplay: "long" });

let revision = 0; // Counts changes, so that a slow answer about older fields is dropped.

/** What the fields mean, with a note under each. Gives `{ wrong }` for the first that has a mistake. */
function readForm() {
  const data = notation.value === "text" ? new TextEncoder().encode($("data").value) : $("data").value;
  const options = { [measure.value]: $("difficulty").value.trim() || undefined };
  if (PUZZLE.rowSize) options.table = $("table").value;
  const notes = {
    data: () => `${readData(data).length} bytes: ${DATA_MEANING}.`,
    table: () => `${readMessage(DATA, options).rows} of ${PUZZLE.rowSize} bytes each.`,
    difficulty() {
      const { expected } = readCondition(options);
      const odds = expected < 1e15 ? `1 in ${count.format(expected)}. ` : "";
      return measure.value === "bits" ? odds : `${odds}The target is ${TARGET_MEANING}.`;
    },
  };
  let wrong;
  for (const [id, describe] of Object.entries(notes)) {
    try {
      note(id, describe());
    } catch (error) {
      note(id, sentence(error.message), true);
      wrong ??= id;
    }
  }
  return { data, options, wrong };
}

function showVerdict(verdict, words = "", figures = "") {
  $("result").dataset.verdict = verdict;
  show("verdict", words);
  show("value", figures);
}

async function judge(data, nonce, options) {
  try {
    const figures = `Its digest is ${await hash(data, nonce, options)}.`;
    if (await verify(data, nonce, options)) return ["valid", "Valid.", figures];
    return ["invalid", "Not valid for these data and this difficulty.", figures];
  } catch (error) {
    return ["invalid", sentence(error.message)];
  }
}

async function refresh() {
  const mine = ++revision;
  showVerdict("none");
  const { data, options, wrong } = readForm();
  if (wrong || !$("nonce").value.trim()) return;
  const verdict = await judge(data, $("nonce").value, { ...options, row: $("row").value });
  if (mine === revision) showVerdict(...verdict);
}

async function find() {
  const { data, options, wrong } = readForm();
  if (wrong) return $(wrong).focus();
  const signal = searching.start();
  try {
    const found = await solve(data, { ...options, api: api.value, signal, onProgress: showProgress });
    [$("nonce").value, $("row").value] = [found.nonce, found.row ?? 0];
    await refresh();
    if (searching.end(signal)) showFound();
  } catch (error) {
    if (searching.end(signal)) showStop(sentence(error.message));
  }
}

function changed() {
  searching.reset();
  refresh();
}

function fillRandomData() {
  const bytes = new Uint8Array(DATA.length / 2).map(() => 256 * Math.random());
  const letters = () => Array.from(bytes, (byte) => LETTERS[byte % LETTERS.length]).join("");
  $("data").value = notation.value === "text" ? letters() : toHex(bytes);
}

document.addEventListener("input", changed);
$("random").addEventListener("click", () => {
  fillRandomData();
  changed();
});
onGo(find, refresh);

document.title = `${PUZZLE.name} in your browser · powsmith`;
show("name", PUZZLE.name);
$("data").value = DATA;
$("table").value = TABLE;
$("table-field").hidden = !PUZZLE.rowSize;
$("row-field").hidden = !HAS_ROW;
$("measures").hidden = CONDITION.target !== "bound";
$("difficulty").hidden = !CONDITION.target;
if (CONDITION.isDefault) {
  $("difficulty").placeholder = "A target in hex, or empty for the exported one";
  show("options", "");
} else {
  // Easy enough that the nonces all but surely hold a solution.
  const attempts = Number(PUZZLE.nonces) * PUZZLE.rows;
  measure.value = "bits";
  $("difficulty").value = Math.max(0, Math.min(20, Math.floor(Math.log2(attempts)) - 4));
}
showIdle();
refresh();
