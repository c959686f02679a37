// Menus of the tools, models, projects and months that the store has.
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

/** The values that each key has in the statistics. With no index there are none. */
export function useChoices(...keys: Key[]): Loaded<Choices> {
  const { search } = useCaller();
  return useLoad(async (signal) => {
    const lists = (search ? keys : []).map(async (by) => {
      const { rows } = await get<Stats>(["stats"], { by, tz: ZONE }, signal);
      return [by, distinct(rows.map((row) => row[by === "label:project" ? "label" : by]))] as const;
    });
    return Object.fromEntries(await Promise.all(lists));
  }, keys);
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
