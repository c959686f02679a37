// Menus of the tools, models, projects and months that the store has.
import { useRef } from "preact/hooks";
import { get } from "../api";
import { useCaller } from "../caller";
import { ZONE } from "../format";
import { type Loaded, useLoad } from "../load";
import type { Stats } from "../types";
import { named, nextMonth } from "./dates";
import { type Menu, menu } from "./filters";

type Key = "day" | "label" | "label:project" | "model" | "tool";
export type Choices = Partial<Record<Key, string[]>>;

export const distinct = (values: (string | null | undefined)[]): string[] =>
  [...new Set(values)]
    .filter((value): value is string => Boolean(value))
    .sort((a, b) => a.localeCompare(b, "en"));

/** Each answer sums up the whole store, so all pages share it for this long. */
const KEPT_MS = 5 * 60_000;
const kept = new Map<Key, { values: string[]; until: number }>();

async function renew(by: Key, signal: AbortSignal): Promise<void> {
  if (Date.now() < (kept.get(by)?.until ?? 0)) return;
  const { rows } = await get<Stats>(["stats"], { by, tz: ZONE }, signal);
  const values = distinct(rows.map((row) => row[by === "label:project" ? "label" : by]));
  kept.set(by, { values, until: rows.length ? Date.now() + KEPT_MS : 0 });
}

/**
 * The values that each key has in the statistics. With no index there are none. They are asked for
 * once the page's own `reply` has come, so that they do not hold it up.
 */
export function useChoices(reply: Loaded<unknown>, ...wanted: Key[]): Loaded<Choices> {
  const keys = useCaller().search ? wanted : [];
  const replied = useRef(false);
  replied.current ||= reply.value !== undefined || reply.error !== undefined;
  const due = replied.current ? keys : [];
  const loaded = useLoad((signal) => Promise.all(due.map((by) => renew(by, signal))), due);
  const value = keys.every((by) => kept.has(by))
    ? Object.fromEntries(keys.map((by) => [by, kept.get(by)!.values]))
    : undefined;
  return { ...loaded, value };
}

/** Agents spell one tool differently, so names that differ only in case are also offered as one. */
export function toolMenu({ tool = [] }: Choices = {}): Menu {
  const options = tool.flatMap((name) => {
    const alike = tool.filter((other) => other.toLowerCase() === name.toLowerCase());
    return alike.length > 1 && alike[0] === name ? [alike, [name]] : [[name]];
  });
  return {
    ...menu("Tool", "tool", []),
    options: options.map((tool) => ({ label: tool.join(" or "), sets: { tool } })),
  };
}

export const modelMenu = ({ model = [] }: Choices = {}): Menu => menu("Model", "model", model);

/** A project is often a long path, whose end tells most. */
export function shortProject(project: string): string {
  const parts = project.split("/").filter(Boolean);
  return parts.length > 2 ? `…/${parts.slice(-2).join("/")}` : project;
}

export function projectMenu(projects: string[] = []): Menu {
  const short = projects.map(shortProject);
  const options = projects.map((project, i) => ({
    label: short.indexOf(short[i]!) === short.lastIndexOf(short[i]!) ? short[i]! : project,
    sets: { project: [project] },
  }));
  return { ...menu("Project", "project", []), options };
}

export function monthMenu({ day = [] }: Choices = {}): Menu {
  const firsts = distinct(day.map((date) => `${date.slice(0, 7)}-01`)).reverse();
  const options = firsts.map((first) => ({
    label: named(new Date(first), { month: "long", year: "numeric" }),
    sets: { since: [first], until: [nextMonth(first)] },
  }));
  return { label: "Month", names: ["since", "until"], hint: "any", otherwise: "–", options };
}
