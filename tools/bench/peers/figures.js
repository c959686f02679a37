// Payloads, and the little arithmetic that the sections share.
import { randomBytes } from "node:crypto";
import { isDeepStrictEqual } from "node:util";

/** Random base64, which holds nothing for a compressor to match. */
export const text = (bytes = 1024) => randomBytes((bytes * 3) / 4).toString("base64");

export const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

export function median(numbers) {
  const sorted = numbers.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

export const p99 = (numbers) =>
  Float64Array.from(numbers).sort()[Math.floor(numbers.length * 0.99)];

/** Three significant digits, or a whole number. */
export function show(number) {
  const digits = number >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 };
  return number.toLocaleString("en-US", digits);
}

/** Throws unless the store holds what was counted, give or take what was under way at the end. */
export function checkStored(stored, least, most = least) {
  if (!(least > 0 && stored >= least && stored <= most))
    throw new Error(`the store holds ${stored}, and should hold from ${least} to ${most}`);
}

export function checkSame(what, found, expected) {
  if (!isDeepStrictEqual(found, expected))
    throw new Error(`${what} gave ${JSON.stringify(found)}, not ${JSON.stringify(expected)}`);
}
