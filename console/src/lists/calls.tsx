// The calls of all runs.
import type { VNode } from "preact";
import { get, type Query } from "../api";
import { counted, duration, ZONE } from "../format";
import { useLoad } from "../load";
import { link, type Route, runLink } from "../route";
import { Text } from "../text";
import type { CallKind, CallState, FoundCall } from "../types";
import { Badge, RunName, Time } from "../widgets";
import { modelMenu, monthMenu, projectMenu, toolMenu, useChoices } from "./choices";
import { DATES, type Field, type Menu, menu, pick } from "./filters";
import { Column, Listing, PAGE_SIZE } from "./listing";

interface CallsPage {
  calls: FoundCall[];
  total?: number;
  cursor: string | null;
  lag: number;
}

const PARAMS = [
  ...["tool", "state", "doubted", "kind", "target", "min_duration_ms", "max_duration_ms"],
  ...["model", "without", "project", "label", "prefix", "run", "since", "until", "order"],
];
const STATES: Record<CallState, string> = {
  failed: "failed",
  maybe_done: "in doubt now",
  awaiting_approval: "awaiting approval",
  intended: "waiting to run",
  running: "running",
  done: "done",
  cancelled: "cancelled",
  abandoned: "abandoned",
};
const STATE: Menu = {
  label: "State",
  names: ["state", "doubted"],
  hint: "any",
  options: [
    ...menu("", "state", STATES).options,
    { label: "ever in doubt", sets: { doubted: ["true"] } },
  ],
};
const KINDS: CallKind[] = ["command", "read", "edit", "web", "other"];

/** The server cannot count by `target`, and may find none in the calls that one request reads. */
async function load(query: Query, signal: AbortSignal): Promise<CallsPage> {
  if (!query.target) return get(["calls"], { ...query, count: "true" }, signal);
  let page = await get<CallsPage>(["calls"], query, signal);
  while (!page.calls.length && page.cursor) {
    page = await get<CallsPage>(["calls"], { ...query, cursor: page.cursor }, signal);
  }
  return query.cursor || page.cursor ? page : { ...page, total: page.calls.length };
}

function Row({ call }: { call: FoundCall }): VNode {
  const ms = call.duration_ms;
  return (
    <tr>
      <th scope="row">
        <a class="title" href={runLink(call.run, { call: call.call })} title={call.target ?? ""}>
          <strong>
            <Text text={call.tool} />
          </strong>{" "}
          <span class={call.target ? "target" : "id quiet"}>
            <Text text={call.target ?? call.call} />
          </span>
        </a>
      </th>
      <td>
        <Badge state={call.state} />
      </td>
      <td class="name" title={call.run}>
        <RunName run={call.run} />
      </td>
      <td>
        <Time at={call.at} />
      </td>
      <td class={`number ${ms === null ? "nil" : ""}`}>
        {ms === null ? "not timed" : duration(ms)}
      </td>
    </tr>
  );
}

export function Calls({ route }: { route: Route }): VNode {
  const params = pick(route.params, PARAMS);
  const { cursor, order = "latest" } = route.query;
  const query = { ...params, cursor, tz: ZONE, limit: PAGE_SIZE };
  const reply = useLoad((signal) => load(query, signal), [query]);
  const choices = useChoices(reply, "tool", "model", "label:project", "day");
  const fields: Field[] = [
    toolMenu(choices.value),
    STATE,
    menu("Kind", "kind", KINDS),
    { label: "Command, file", name: "target", hint: "a part" },
    modelMenu(choices.value),
    projectMenu(choices.value?.["label:project"]),
    monthMenu(choices.value),
    ...DATES,
    menu("Order", "order", ["earliest", "slowest"], "latest"),
  ];
  const page = reply.value;
  const summary =
    page &&
    counted(page.total ?? page.calls.length, "call") +
      (page.total === undefined ? " on this page" : "");
  const by = (order?: string): string => link("calls", { ...params, order });
  return (
    <Listing
      title="Calls"
      {...{ route, params, fields, reply, choices, summary }}
      cursor={page?.cursor}
    >
      {page?.calls.length === 0 && <p>No call matches.</p>}
      {Boolean(page?.calls.length) && (
        <table class="sheet stacks" aria-label="Calls">
          <thead>
            <tr>
              <Column title="Call" />
              <Column title="State" />
              <Column title="Run" />
              <Column
                title="Asked for"
                href={by(order === "latest" ? "earliest" : undefined)}
                sorted={order === "earliest" ? "ascending" : order === "latest" && "descending"}
              />
              <Column
                title="Took"
                number
                href={by("slowest")}
                sorted={order === "slowest" && "descending"}
              />
            </tr>
          </thead>
          <tbody>
            {page?.calls.map((call) => (
              <Row key={`${call.seq} ${call.run}`} call={call} />
            ))}
          </tbody>
        </table>
      )}
    </Listing>
  );
}
