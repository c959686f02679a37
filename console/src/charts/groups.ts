// The rows of the statistics as groups, each with the filters that select just what it counts.
import { type TimeInterval, utcDay, utcMonday, utcMonth, utcYear } from "d3-time";
import { compact, tokens } from "../format";
import { dateOf, instant, isDate, named } from "../lists/dates";
import { figure, untold } from "../lists/sums";
import type { Params } from "../route";
import type { StatsRow, Sums } from "../types";

export interface Group {
  name: string;
  sums: Sums;
  filters: Params;
}

/** What a chart draws. */
export type Measure = "cost_usd" | "tokens" | "calls" | "failures" | "doubts";

export const TITLES: Record<Measure, string> = {
  cost_usd: "Cost",
  tokens: "Tokens",
  calls: "Calls",
  failures: "Failures",
  doubts: "Doubts",
};

export const amount = (sums: Sums, of: Measure | keyof Sums): number =>
  of === "tokens" ? tokens(sums) : (sums[of] ?? 0);

export const isUnknown = (sums: Sums, of: Measure): boolean =>
  of === "tokens" ? untold(sums) : sums[of] === null;

export const shown = (sums: Sums, of: Measure): string =>
  isUnknown(sums, of) ? "unknown" : of === "tokens" ? compact(tokens(sums)) : figure(sums, of);

/** What is unknown has no length, but is not nothing. */
export const has = (sums: Sums, of: Measure): boolean =>
  amount(sums, of) > 0 || isUnknown(sums, of);

/** The sums of groups that do not overlap. As on the server, an unknown cost never becomes 0. */
function added(parts: Sums[]): Sums {
  const sum = (of: keyof Sums): number => parts.reduce((n, part) => n + amount(part, of), 0);
  const charged = parts.filter((part) => part.turns || part.cost_usd === null);
  const unknown =
    sum("unpriced_turns") > 0 || (charged.length && charged.every((p) => p.cost_usd === null));
  return {
    turns: sum("turns"),
    input: sum("input"),
    output: sum("output"),
    cache_read: sum("cache_read"),
    cache_write: sum("cache_write"),
    cost_usd: sum("cost_usd") || (unknown ? null : 0),
    estimated_turns: sum("estimated_turns"),
    unpriced_turns: sum("unpriced_turns"),
    calls: sum("calls"),
    failures: sum("failures"),
    doubts: sum("doubts"),
  };
}

/** The filters, narrowed to the days from `start` to before `end`. */
function within(filters: Params, start: Date, end: Date): Params {
  const [since, until] = [dateOf(start), dateOf(end)];
  return {
    ...filters,
    since: filters.since?.some((t) => instant(t) > instant(since)) ? filters.since : [since],
    until: filters.until?.some((t) => instant(t) < instant(until)) ? filters.until : [until],
  };
}

/** The group of a row, whose `keys` are those of the request's `by`. */
export function groupOf(row: StatsRow, keys: string[], filters: Params): Group {
  const and = (name: string, value: string): void => {
    filters = { ...filters, [name]: [...new Set([...(filters[name] ?? []), value])] };
  };
  const names = keys.map((key) => {
    const [kind, label] = key.split(/:(.*)/) as [
      "day" | "model" | "tool" | "run" | "label",
      string?,
    ];
    const value = row[kind] ?? null;
    if (value === null) and("without", key);
    else if (kind === "label") and("label", label === undefined ? value : `${label}:${value}`);
    else if (kind !== "day") filters = { ...filters, [kind]: [value] };
    else filters = within(filters, new Date(value), utcDay.offset(new Date(value)));
    return value ?? `(no ${label ?? kind})`;
  });
  return { name: names.join(", "), sums: row, filters };
}

export const UNITS = { day: utcDay, week: utcMonday, month: utcMonth, year: utcYear };
export type Unit = keyof typeof UNITS;

export interface Period extends Group {
  start: Date;
  end: Date;
  /** One for each model. */
  parts: Group[];
}

export interface Calendar {
  unit: Unit;
  span: [Date, Date];
  /** It has more periods than fit in half of the page. */
  long: boolean;
  /** Those in which something happened, in order. */
  periods: Period[];
}

const PERIODS_MIN = 7;
const PERIODS_MAX = 120;

function nameOf(start: Date, unit: Unit): string {
  if (unit === "month") return named(start, { month: "long", year: "numeric" });
  if (unit === "year") return named(start, { year: "numeric" });
  return unit === "week" ? `Week of ${dateOf(start)}` : dateOf(start);
}

function gathered<K>(rows: StatsRow[], keyOf: (row: StatsRow) => K): [K, StatsRow[]][] {
  const groups = new Map<K, StatsRow[]>();
  for (const row of rows) {
    const key = keyOf(row);
    if (!groups.get(key)?.push(row)) groups.set(key, [row]);
  }
  return [...groups];
}

/** Rows by day and model, in periods of `unit`, or else of the finest that fits in a chart. */
export function calendarOf(rows: StatsRow[], filters: Params, unit?: Unit): Calendar | undefined {
  if (!rows.length) return;
  const [since, until] = [filters.since?.[0], filters.until?.[0]];
  const first = new Date(isDate(since) ? since! : rows[0]!.day!);
  const end = isDate(until) ? new Date(until!) : utcDay.offset(new Date(rows.at(-1)!.day!));
  const fits = (each: Unit): boolean => UNITS[each].count(first, end) <= PERIODS_MAX;
  unit ??= (["day", "week", "month"] as const).find(fits) ?? "year";
  const interval: TimeInterval = UNITS[unit];
  const periods = gathered(rows, ({ day }) => +interval.floor(new Date(day!))).map(
    ([time, rows]): Period => {
      const [start, end] = [new Date(time), interval.offset(new Date(time))];
      const narrowed = within(filters, start, end);
      const parts = gathered(rows, ({ model }) => model).map(([model, rows]) =>
        groupOf({ ...added(rows), model }, ["model"], narrowed),
      );
      return { name: nameOf(start, unit), sums: added(rows), filters: narrowed, start, end, parts };
    },
  );
  const last = interval.ceil(end);
  const from = Math.min(+interval.floor(first), +interval.offset(last, -PERIODS_MIN));
  return { unit, span: [new Date(from), last], long: !fits(unit), periods };
}

/** The rows' models, the costliest first. */
export const modelsOf = (rows: StatsRow[], filters: Params): Group[] =>
  gathered(rows, ({ model }) => model)
    .map(([model, rows]) => groupOf({ ...added(rows), model }, ["model"], filters))
    .sort(
      ({ sums: a }, { sums: b }) =>
        amount(b, "cost_usd") - amount(a, "cost_usd") || tokens(b) - tokens(a),
    );
