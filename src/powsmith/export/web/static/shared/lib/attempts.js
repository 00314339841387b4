// Which attempts a call means: its data, its rows and its nonces. launch.js says what an area is.

import { PUZZLE } from "./generated.js";
import { fromHex, readBytes, readWhole } from "./input.js";

const NONCES = BigInt(PUZZLE.nonces);
// For a prefix, callers see one number for a row and a nonce. This is that of the first.
const FIRST = PUZZLE.first === null ? undefined : BigInt(PUZZLE.first);
const OWN_TABLE = PUZZLE.table === null ? undefined : fromHex(PUZZLE.table);

export function readData(given) {
  const data = readBytes(given, "data");
  const [least, most, step] = PUZZLE.dataSizes;
  if (data.length >= least && data.length <= most && (data.length - least) % step === 0) return data;
  const others = most === least + step ? ` or ${most}` : most > least ? ` to ${most}` : "";
  const steps = step > 1 && most > least + step ? `, in steps of ${step}` : "";
  throw new Error(`data must be ${least}${others} bytes${steps}, not ${data.length}`);
}

/** What a hash needs besides a row and a nonce; the rows that a search covers by default, and at most. */
export function readMessage(given, options) {
  const data = readData(given);
  if (!PUZZLE.rowSize) {
    if (options.table != null) throw new Error(`${PUZZLE.name} takes no table`);
    return { data, rows: PUZZLE.rows, mostRows: PUZZLE.hasRows ? PUZZLE.mostRows : 1 };
  }
  const table = options.table == null && OWN_TABLE ? OWN_TABLE : readBytes(options.table, "table");
  const rows = table.length / PUZZLE.rowSize;
  if (rows && Number.isInteger(rows)) return { data, table, rows, mostRows: rows };
  throw new Error(`table must be one or more rows of ${PUZZLE.rowSize} bytes, not ${table.length} bytes`);
}

/** The start and the count within `least` to `end`: by default, all of that. */
function readNonces({ start, count }, least, end) {
  const from = readWhole(start ?? least, "start", least, end - 1n);
  return [from, readWhole(count ?? end - from, "count", 0, end - from)];
}

export function readAreas(message, options) {
  const { row, rows } = options;
  if (FIRST === undefined) {
    const [nonce, nonces] = readNonces(options, 0n, NONCES);
    const top = Number(readWhole(row ?? 0, "row", 0, message.mostRows - 1));
    const height = readWhole(rows ?? Math.max(message.rows - top, 1), "rows", 0, message.mostRows - top);
    return [{ row: top, rows: Number(height), nonce, nonces }];
  }
  if (row != null || rows != null) throw new Error("a prefix's nonce includes its row: use start and count");
  // Consecutive numbers are the end of a row, whole rows, and the start of a row.
  const areas = [];
  for (let [at, left] = readNonces(options, FIRST, FIRST + BigInt(message.rows) * NONCES); left;) {
    const { row, nonce } = readAttempt(message, at, {});
    const nonces = left < NONCES - nonce ? left : NONCES - nonce;
    const height = nonces === NONCES ? left / NONCES : 1n;
    areas.push({ row, rows: Number(height), nonce, nonces });
    at += height * nonces;
    left -= height * nonces;
  }
  return areas;
}

/** The row and nonce that a caller means, or undefined if the puzzle has no such attempt. */
export function readAttempt(message, given, options) {
  let nonce = readWhole(given, "nonce");
  if (FIRST === undefined && message.rows > 1 && options.row == null) {
    throw new Error(`${PUZZLE.name} has rows: give the solution's { row } too`);
  }
  let row = readWhole(options.row ?? 0, "row");
  if (FIRST !== undefined) {
    if (nonce < FIRST) return undefined;
    [row, nonce] = [(nonce - FIRST) / NONCES, (nonce - FIRST) % NONCES];
  }
  return row < message.mostRows && nonce < NONCES ? { row: Number(row), nonce } : undefined;
}

/** The reverse. */
export function writeAttempt({ row, nonce }) {
  if (FIRST !== undefined) return { nonce: FIRST + BigInt(row) * NONCES + nonce };
  return PUZZLE.hasRows ? { row, nonce } : { nonce };
}
