// What the pages share: notes under fields, the button, and the search's rate, chart and odds.

const CHART_POINTS = 100;
const figure = new Intl.NumberFormat("en", { minimumSignificantDigits: 3, maximumSignificantDigits: 3 });
const amount = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const $ = (id) => document.getElementById(id);

/** A screen reader reads out each change, so the same text is not set twice. */
export function show(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text;
}

export const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}.`;
export const failure = (error) => ({ error: sentence(error.message) });

export function note(id, text = "", invalid = false) {
  show(`${id}-note`, text);
  $(id).setAttribute("aria-invalid", invalid);
}

const GO = $("go").textContent;
let rates = [];
let percent = 0; // The share of searches that end within as many tries as this one has made.

function duration(seconds) {
  const units = { years: 31557600, days: 86400, h: 3600, min: 60, s: 0.5 };
  const [unit, length] = Object.entries(units).find(([, length]) => seconds >= 2 * length) ?? [];
  return unit ? `${figure.format(seconds / Math.max(length, 1))} ${unit}` : `${Math.ceil(seconds * 1000)} ms`;
}

function setState(state, message) {
  const busy = state === "running";
  $("panel").dataset.state = state;
  $("go").classList.toggle("primary", !busy);
  show("go", busy ? "Cancel" : GO);
  show("status", message);
}

function showRate() {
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

export function showIdle() {
  rates = [];
  showRate();
  for (const id of ["tried", "elapsed", "average"]) show(id, "–");
  $("odds").value = 0;
  $("fallback").hidden = true;
  show("luck", "Each try is a fresh roll of the dice.");
  setState("idle", "Ready");
}

function showStart() {
  showIdle();
  setState("running", "Starting");
  $("panel").scrollIntoView({ block: "nearest" });
}

export function showProgress({ hashes, expected, seconds, rate, device, fallback }) {
  const odds = -Math.expm1(-hashes / expected);
  percent = Math.min(Math.round(100 * odds), 99);
  rates = [...rates.slice(1 - CHART_POINTS), rate];
  showRate();
  setState("running", `Searching: ${device}`);
  show("tried", amount.format(hashes));
  show("elapsed", duration(seconds));
  show("average", duration(expected / rate));
  $("odds").value = odds;
  show("luck", `${percent}% of searches are done by now.`);
  $("fallback").hidden = !fallback;
  show("fallback", `${fallback}, so the CPU does the work.`);
}

export function showFound() {
  show(
    "luck",
    percent < 50
      ? `Lucky! Only ${Math.max(percent, 1)}% of searches end this soon.`
      : `Hard won: ${percent}% of searches end sooner.`,
  );
  setState("found", "Found");
}

/** Without a `failure`, the search was cancelled. */
export function showStop(failure) {
  if (rates.length) rates.push(0);
  showRate();
  setState(failure ? "failed" : "idle", failure ?? "Cancelled");
}

let running; // The search's AbortController.

/** A page runs one search at a time. */
export const searching = {
  active: () => Boolean(running),
  /** Gives the search's signal. */
  start() {
    showStart();
    return (running = new AbortController()).signal;
  },
  /** Whether that search was still wanted. */
  end(signal) {
    if (!signal.aborted) running = undefined;
    return !signal.aborted;
  },
  /** Cancel the search, or else clear the figures of the last. */
  reset() {
    if (!running) return showIdle();
    running.abort();
    running = undefined;
    return showStop();
  },
};

/** The button and Enter call `find`; the button and Escape cancel. `refresh` reads the fields again. */
export function onGo(find, refresh) {
  document.addEventListener("keydown", (event) => event.key === "Escape" && running && searching.reset());
  $("form").addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.target.matches("button")) return;
    event.preventDefault();
    if (!running) find();
  });
  $("go").addEventListener("click", (event) => {
    event.preventDefault();
    if (event.detail > 1) return; // The second half of a double click would undo the first.
    if (running) searching.reset();
    else find();
  });
  // After Back, the browser puts the fields' old values in with no event, just after this one.
  addEventListener("pageshow", () => setTimeout(refresh));
  $("go").disabled = false;
}
