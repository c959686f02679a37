// The list of runs.
import type { VNode } from "preact";
import { get, refused } from "./api";
import { count, timestamp } from "./format";
import { useLoad, useTicks } from "./load";
import { type Route, runLink } from "./route";
import { Text } from "./text";
import type { Labels } from "./types";
import { Badge, Chips, type Filter, Filters, Lag, Pager, Pending, Welcome } from "./widgets";

interface Listed {
  run: string;
  version: number;
  status: string;
  labels: Labels;
  updated_at: string;
  active_at?: string;
  title?: string | null;
}

const FILTERS: Filter[] = [
  { name: "prefix", label: "Id begins with" },
  { name: "label", label: "Label", hint: "name:value" },
  {
    name: "status",
    label: "Status",
    hint: "any",
    options: ["running", "interrupted", "idle", "ended"],
  },
  { name: "order", label: "Order", hint: "recent", options: ["id"] },
];

export function Runs({ route }: { route: Route }): VNode {
  const { prefix, label, status, cursor, order = "recent" } = route.query;
  const [ticks] = useTicks(5000);
  const list = useLoad(
    async (signal) => {
      type Page = { runs: Listed[]; cursor: string | null; lag?: number; off?: boolean };
      const query = { prefix, label, status, cursor, limit: 50 };
      try {
        return await get<Page>(["runs"], { ...query, order }, signal);
      } catch (error) {
        if (!refused(error, "search_off")) throw error;
        return { ...(await get<Page>(["runs"], query, signal)), off: true };
      }
    },
    [route.query],
    ticks,
  );
  const page = list.value;
  const filtered = prefix || label || status || cursor;
  return (
    <>
      <h1>Runs</h1>
      <Filters route={route} filters={FILTERS} />
      <Pending of={list} />
      <Lag lag={page?.lag} />
      {page?.off && <p class="quiet">In order of id, since the search index is turned off.</p>}
      {page?.runs.length === 0 && (filtered ? <p>No run matches.</p> : <Welcome />)}
      <ul class="list">
        {page?.runs.map((run) => (
          <li key={run.run}>
            <div class="row">
              <a class="title" href={runLink(run.run)}>
                <Text text={run.title?.trim() || run.run} />
              </a>
              <Badge state={run.status} />
            </div>
            <div class="row quiet">
              <time>{timestamp(run.active_at ?? run.updated_at)}</time>
              <span>{count(run.version)} events</span>
              {run.title && (
                <span class="id">
                  <Text text={run.run} />
                </span>
              )}
              <Chips labels={run.labels} />
            </div>
          </li>
        ))}
      </ul>
      {page && <Pager route={route} cursor={page.cursor} />}
    </>
  );
}
