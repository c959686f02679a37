// Search over messages, tool inputs and results.
import type { VNode } from "preact";
import { get } from "../api";
import { counted, ZONE } from "../format";
import { useLoad } from "../load";
import { type Route, runLink } from "../route";
import { Sought, Text, wordsOf } from "../text";
import type { Hit, SearchPage } from "../types";
import { Time } from "../widgets";
import { monthMenu, projectMenu, toolMenu, useChoices } from "./choices";
import { DATES, type Field, menu, pick } from "./filters";
import { Listing, PAGE_SIZE } from "./listing";
import { Snippet } from "./snippet";

const PARAMS = ["q", "type", "tool", "project", "label", "prefix", "run", "since", "until"];
const TYPES: Record<string, string> = {
  "user.message": "Message",
  "model.output": "Model's answer",
  "tool.intent": "Tool input",
  "tool.result": "Tool result",
  "tool.settled": "Settlement",
  "tool.probe": "Probe",
  "tool.approval": "Approval",
  compaction: "Summary",
  "run.ended": "Run's end",
};

function Found({ hit, q }: { hit: Hit; q?: string }): VNode {
  return (
    <li>
      <div class="row quiet">
        <strong>
          {TYPES[hit.type] ?? hit.type}
          {hit.tool && <Text text={` · ${hit.tool}`} />}
        </strong>
        <Time at={hit.at} />
        <Sought.Provider value={null}>
          <span class="id clip">
            <Text text={hit.run} /> #{hit.seq}
          </span>
        </Sought.Provider>
      </div>
      <a class={`hit ${hit.tool ? "of-tool" : ""}`} href={runLink(hit.run, { seq: hit.seq, q })}>
        <Snippet hit={hit} />
      </a>
    </li>
  );
}

export function Search({ route }: { route: Route }): VNode {
  const params = pick(route.params, [...PARAMS, "order"]);
  const { cursor } = route.query;
  const q = params.q?.join(" ");
  const query = { ...params, cursor, tz: ZONE, limit: PAGE_SIZE };
  const reply = useLoad(
    async (signal) => (q ? get<SearchPage>(["search"], query, signal) : null),
    [query],
  );
  const choices = useChoices(reply, "tool", "label:project", "day");
  const fields: Field[] = [
    { label: "Words", name: "q", type: "search", hint: 'all must occur; "a phrase"; a prefix*' },
    menu("Event", "type", TYPES),
    toolMenu(choices.value),
    projectMenu(choices.value?.["label:project"]),
    { label: "Run", name: "run" },
    monthMenu(choices.value),
    ...DATES,
    menu("Order", "order", ["latest", "earliest"], "last appended"),
  ];
  const page = reply.value;
  const summary = page
    ? counted(page.hits.length, "hit") + (cursor || page.cursor ? " on this page" : "")
    : undefined;
  return (
    <Listing
      title="Search"
      {...{ route, params, fields, reply, choices, summary }}
      cursor={q ? page?.cursor : null}
    >
      {!q && <p class="quiet">It covers messages, tool inputs and results, compacted ones too.</p>}
      {page?.hits.length === 0 && !page.cursor && <p>Nothing matches.</p>}
      <Sought.Provider value={wordsOf(q)}>
        <ul class="list">
          {page?.hits.map((hit) => (
            <Found key={`${hit.seq} ${hit.run}`} {...{ hit, q }} />
          ))}
        </ul>
      </Sought.Provider>
    </Listing>
  );
}
