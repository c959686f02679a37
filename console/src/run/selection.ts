// Which rows the timeline's address asks for, and in what order.
import type { Route } from "../route";
import { lengthOf, type Span } from "./spans";

type Query = Route["query"];

export const KINDS: Record<string, { title: string; has: (span: Span) => boolean }> = {
  all: { title: "Everything", has: () => true },
  call: { title: "Calls", has: ({ kind }) => kind === "call" },
  turn: { title: "Turns", has: ({ kind }) => kind === "turn" || kind === "usage" },
  wait: {
    title: "Waits",
    has: (span) => [span, ...span.parts].some(({ kind }) => kind === "wait"),
  },
  lease: { title: "Leases", has: ({ kind }) => kind === "lease" },
  message: { title: "Messages", has: ({ kind }) => kind === "message" },
};

/** The greatest come first, and those that have no such measure last. */
export const ORDERS: Record<string, { title: string; by: (span: Span) => number | undefined }> = {
  "": { title: "Earliest first", by: ({ first }) => -first.seq },
  latest: { title: "Latest first", by: ({ first }) => first.seq },
  slowest: { title: "Slowest first", by: lengthOf },
  costliest: { title: "Costliest first", by: ({ charge }) => charge?.dollars || undefined },
  tokens: {
    title: "Most tokens first",
    by: ({ charge }) => charge && charge.input + charge.output,
  },
};

const known = (table: object, name = ""): boolean => Object.hasOwn(table, name);

/** A state, a tool and the slowest are those of calls, unless the address names another kind. */
export function kindOf({ kind, state, tool, order }: Query): string {
  if (known(KINDS, kind)) return kind!;
  return state || tool || order === "slowest" ? "call" : "all";
}

export const orderOf = ({ order = "" }: Query): string => (known(ORDERS, order) ? order : "");

export function pricingOf({ charge }: Span): string | undefined {
  if (charge?.pricing === "untold") return "unpriced";
  return charge?.pricing === "none" ? undefined : charge?.pricing;
}

export function selected(spans: Span[], query: Query): Span[] {
  const { state, tool, pricing } = query;
  const { has } = KINDS[kindOf(query)]!;
  const { by } = ORDERS[orderOf(query)]!;
  const measure = (span: Span): number => by(span) ?? Number.MIN_SAFE_INTEGER;
  return spans
    .filter(
      (span) =>
        has(span) &&
        (!state || span.state === state) &&
        (!tool || (span.first.call && span.name === tool)) &&
        (!pricing || pricingOf(span) === pricing),
    )
    .sort((a, b) => measure(b) - measure(a));
}
