import { NanoPow } from "../index.js";

const CHART_POINTS = 100;
const $ = (id) => document.getElementById(id);
const show = (id, text) => ($(id).textContent = text);
const figure = new Intl.NumberFormat("en", { minimumSignificantDigits: 3, maximumSignificantDigits: 3 });
const amount = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

let running; // The search's AbortController.

function duration(seconds) {
  const units = { years: 31557600, days: 86400, h: 3600, min: 60, s: 0.5 };
  const [unit, length] = Object.entries(units).find(([, length]) => seconds >= 2 * length) ?? [];
  return unit ? `${figure.format(seconds / Math.max(length, 1))} ${unit}` : `${Math.ceil(seconds * 1000)} ms`;
}

function setState(state, message) {
  const busy = state === "running";
  $("panel").dataset.state = state;
  $("settings").disabled = busy;
  $("result").hidden = state !== "found";
  $("go").classList.toggle("primary", !busy);
  show("go", busy ? "Cancel" : "Find work");
  // A screen reader reads out each change, so the same text is not set twice.
  if ($("status").textContent !== message) show("status", message);
}

function showRate(rates) {
  const rate = rates.at(-1) ?? 0;
  const [unit, size] = rate >= 1e9 ? ["GH/s", 1e9] : rate >= 1e6 || !rate ? ["MH/s", 1e6] : ["kH/s", 1e3];
  show("rate", rate ? figure.format(rate / size) : "0");
  show("unit", unit);
  const top = 1.1 * Math.max(...rates);
  const points = rates.map(
    (each, k) => `${(100 * k) / Math.max(rates.length - 1, 1)},${100 - (100 * each) / top}`,
  );
  $("line").setAttribute("points", points.join(" "));
  $("area").setAttribute("points", points.length > 1 ? `0,100 ${points.join(" ")} 100,100` : "");
}

/** Shows a report, and gives the share of searches, in percent, that end within this many tries. */
function showProgress({ hashes, expected, seconds, rate, device, fallback }) {
  const odds = -Math.expm1(-hashes / expected);
  const percent = Math.min(Math.round(100 * odds), 99);
  setState("running", `Searching: ${device}`);
  show("tried", amount.format(hashes));
  show("elapsed", duration(seconds));
  show("average", duration(expected / rate));
  $("odds").value = odds;
  show("luck", `${percent}% of searches are done by now.`);
  $("fallback").hidden = !fallback;
  show("fallback", `${fallback}, so the CPU does the work.`);
  return percent;
}

async function showWork({ work, hash, difficulty }, percent) {
  const { valid_all, valid_receive } = await NanoPow.work_validate(work, hash);
  const enough = valid_receive === "1" ? "enough to receive, not to send" : "too low for a live Nano block";
  show("work", work);
  show("value", difficulty);
  show("verdict", valid_all === "1" ? "enough for any Nano block" : enough);
  show("copy", "Copy");
  show(
    "luck",
    percent < 50
      ? `Lucky! Only ${Math.max(percent, 1)}% of searches end this soon.`
      : `Hard won: ${percent}% of searches end sooner.`,
  );
  setState("found", "Found and checked");
  $("result").scrollIntoView({ block: "nearest" });
}

function clear() {
  showRate([]);
  for (const id of ["tried", "elapsed", "average"]) show(id, "–");
  $("odds").value = 0;
  $("fallback").hidden = true;
  show("luck", "Each try is a fresh roll of the dice.");
}

async function find() {
  const { level, api } = $("form").elements;
  const rates = [];
  let percent = 0;
  running = new AbortController();
  clear();
  setState("running", "Starting");
  $("panel").scrollIntoView({ block: "nearest" });
  const result = await NanoPow.work_generate($("hash").value, {
    difficulty: level.value || $("custom").value,
    api: api.value,
    signal: running.signal,
    onProgress(progress) {
      if (rates.push(progress.rate) > CHART_POINTS) rates.shift();
      showRate(rates);
      percent = showProgress(progress);
    },
  });
  if (result.error) {
    showRate(rates.length ? [...rates, 0] : []);
    setState(running.signal.aborted ? "idle" : "failed", result.error);
  } else {
    await showWork(result, percent);
  }
  running = undefined;
}

function randomHash() {
  const bytes = crypto.getRandomValues(new Uint8Array(32));
  $("hash").value = Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0").toUpperCase()).join("");
}

$("form").addEventListener("submit", (event) => {
  event.preventDefault();
  if (running) running.abort();
  else find();
});
$("form").addEventListener("change", () => ($("custom").hidden = Boolean($("form").elements.level.value)));
$("hash").addEventListener("keydown", (event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  $("form").requestSubmit();
});
$("random").addEventListener("click", randomHash);
$("copy").addEventListener("click", async () => {
  getSelection().selectAllChildren($("work")); // Where the clipboard is refused, the keyboard still works.
  await navigator.clipboard?.writeText($("work").textContent).then(
    () => show("copy", "Copied"),
    () => {},
  );
});

if (!$("hash").value) randomHash();
$("go").disabled = false;
setState("idle", "Ready");
