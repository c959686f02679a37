// Diffs: those that agents write, and those made from the two sides of an edit.
import { diffArrays } from "diff";
import { counted } from "../format";
import type { Stretch } from "./characters";

/** Past this many changed lines, finding the shortest diff would hold up the page. */
const CHANGES_MAX = 1000;
const CONTEXT = 2;
const FOLDED_LINES = 24;
const FOLDED_WIDTH = 400;

const SEARCH = /^(-{3,}|<{3,}) SEARCH$/m;
const REPLACE = /^(\+{3,}|>{3,}) REPLACE$/m;

export function isDiff(text: string): boolean {
  const start = text.slice(0, 400);
  return /^(\*\*\* Begin Patch|diff --git |@@ -\d)/m.test(start) || SEARCH.test(start);
}

export function diffOf(before: string, after: string): string {
  const [a, b] = [before, after].map((side) => (side ? side.split("\n") : [])) as [
    string[],
    string[],
  ];
  const changes = diffArrays(a, b, { maxEditLength: CHANGES_MAX }) ?? [
    { value: a, added: false, removed: true },
    { value: b, added: true, removed: false },
  ];
  return changes
    .flatMap(({ value, added, removed }) =>
      value.map((line) => `${added ? "+" : removed ? "-" : " "} ${line}`),
    )
    .join("\n");
}

/** A diff's lines, each with the class of what it does. */
export function linesOf(diff: string): Stretch[] {
  const lines = diff.split(/(?<=\n)/);
  let side = ""; // Within a block of SEARCH and REPLACE, where lines have no sign.
  const kind = (line: string, i: number): string => {
    const next = SEARCH.test(line)
      ? "removed"
      : side === "removed" && /^={3,}$/m.test(line)
        ? "added"
        : side && REPLACE.test(line)
          ? ""
          : side;
    if (next !== side) {
      side = next;
      return "heading";
    }
    const names = (at: number): boolean =>
      Boolean(lines[at]?.startsWith("--- ") && lines[at + 1]?.startsWith("+++ "));
    if (side) return side;
    if (/^(@@|\*\*\* |diff )/.test(line) || names(i) || names(i - 1)) return "heading";
    return { "+": "added", "-": "removed" }[line.charAt(0)] ?? "same";
  };
  return lines.map((text, i) => ({ text, class: `line ${kind(text, i)}` }));
}

/** The first changes with a little context, or null if the whole diff is short. */
export function changesIn(lines: Stretch[]): Stretch[] | null {
  const wide = (line: Stretch): boolean => line.text.length > FOLDED_WIDTH;
  if (lines.length <= FOLDED_LINES && !lines.some(wide)) return null;
  const changed = (line: Stretch): boolean => /added|removed/.test(line.class ?? "");
  const shown: Stretch[] = [];
  let skipped = 0;
  for (const [i, line] of lines.entries()) {
    const near = lines.slice(Math.max(0, i - CONTEXT), i + CONTEXT + 1).some(changed);
    if (shown.length >= FOLDED_LINES) return shown;
    if (!near && line.class === "line same") {
      skipped++;
      continue;
    }
    if (skipped)
      shown.push({
        text: `⋯ ${counted(skipped, "line")}\n`,
        class: "line heading",
      });
    skipped = 0;
    shown.push(wide(line) ? { ...line, text: `${line.text.slice(0, FOLDED_WIDTH)}…\n` } : line);
  }
  return shown;
}
