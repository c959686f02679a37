// Sums in words, and the list that each one counts.
import { cost, count, counted, tokens } from "../format";
import { link, type Params } from "../route";
import type { Sums } from "../types";

export type Sum = keyof Sums;

const TOKENS: Sum[] = ["input", "output", "cache_read", "cache_write"];

/** There were turns, and none of them told its tokens. */
export const untold = (sums: Sums): boolean => sums.turns > 0 && tokens(sums) === 0;

/** "≈" marks a cost with list prices in it. Where no model was asked, there is none. */
export function figure(sums: Sums, sum: Sum): string {
  if (TOKENS.includes(sum) && untold(sums)) return "unknown";
  if (sum !== "cost_usd") return count(sums[sum]);
  if (sums.cost_usd === 0 && !sums.turns && !sums.estimated_turns) return "–";
  return (cost(sums) !== "unknown" && sums.estimated_turns ? "≈" : "") + cost(sums);
}

/** The turns that keep a cost from being a bill, or "". */
export const caveats = ({ estimated_turns, unpriced_turns }: Sums): string =>
  [
    estimated_turns && `${counted(estimated_turns, "turn")} estimated at list prices`,
    unpriced_turns && `${counted(unpriced_turns, "turn")} unpriced`,
  ]
    .filter(Boolean)
    .join(", ");

export const COST_KEY = "≈ has estimates at list prices in it. + lacks turns that have no price.";

/** The calls that a sum counts under these filters, or the runs with each one's share of it. */
export function behind(sum: Sum | "tokens", filters: Params): string {
  if (sum === "calls") return link("calls", filters);
  if (sum === "failures") return link("calls", { ...filters, state: "failed" });
  if (sum === "doubts") return link("calls", { ...filters, doubted: "true" });
  return link("stats", { by: "run", ...filters, order: sum === "cost_usd" ? undefined : sum });
}
