// The true counts, each a link to what it counts.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { count } from "../format";
import { link } from "../route";
import type { Waiting } from "../types";
import type { View } from "./look";
import type { List } from "./matter";
import { Name } from "./parts";
import { alertWords, LISTS } from "./words";

function Line({ list, counts, view }: { list: List; counts?: Waiting; view: View }): VNode {
  const ofAlerts = list === "alerts";
  const byName = new Map(
    counts?.[list].map((row) => ["tool" in row ? row.tool : row.kind, row.count]),
  );
  // A name keeps its place when its count falls to 0, and a new one goes last.
  const [names] = useState(() => new Set(ofAlerts ? ["contradiction"] : []));
  for (const [name] of [...byName].sort((a, b) => b[1] - a[1])) names.add(name);
  const total = [...byName.values()].reduce((sum, each) => sum + each, 0);
  const current = (name?: string): "true" | undefined =>
    (view.list ?? (view.name && !ofAlerts && list)) === list && view.name === name
      ? "true"
      : undefined;
  return (
    <li>
      <a href={link("", { list })} aria-current={current()}>
        {LISTS[list]} <b>{counts ? count(total) : "…"}</b>
      </a>
      <div>
        {counts &&
          [...names].map((name) => (
            <a
              key={name}
              class={
                ofAlerts && name === "contradiction" && byName.has(name)
                  ? "badge bad"
                  : "badge plain"
              }
              href={link("", { list, [ofAlerts ? "kind" : "tool"]: name })}
              aria-current={current(name)}
            >
              <Name text={ofAlerts ? alertWords(name).name : name} />{" "}
              <b>{count(byName.get(name) ?? 0)}</b>
            </a>
          ))}
      </div>
    </li>
  );
}

export function Tally({ counts, view }: { counts?: Waiting; view: View }): VNode {
  return (
    <ul class="card tally" aria-label="Counts">
      {(["doubts", "approvals", "alerts"] as const).map((list) => (
        <Line list={list} counts={counts} view={view} />
      ))}
    </ul>
  );
}
