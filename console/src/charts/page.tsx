// Cost, tokens, failures and doubts: their totals, their charts, and a table.
import type { VNode } from "preact";
import { get } from "../api";
import { counted, ZONE } from "../format";
import {
  type Choices,
  distinct,
  modelMenu,
  monthMenu,
  projectMenu,
  useChoices,
} from "../lists/choices";
import { DATES, type Field, LABEL, menu, pick, PREFIX } from "../lists/filters";
import { Listing } from "../lists/listing";
import type { RunsPage } from "../lists/runs";
import { behind, caveats, COST_KEY, type Sum } from "../lists/sums";
import { useLoad } from "../load";
import { type Params, type Route, seqOf } from "../route";
import type { Stats, Sums } from "../types";
import { Pending } from "../widgets";
import { Bars } from "./bars";
import { Columns, Legend } from "./columns";
import {
  amount,
  calendarOf,
  groupOf,
  has,
  type Measure,
  modelsOf,
  shown,
  TITLES,
  type Unit,
  UNITS,
} from "./groups";
import { OF_ALL, OF_CALLS, Table } from "./table";

/** Those that the list of runs has too. */
const OF_RUNS = ["project", "label", "prefix", "run", "since", "until"];
const FILTERS = [...OF_RUNS, "model", "tool", "without"];
const ROWS = 100;
const TITLES_MAX = 200;

function fieldsOf(choices: Choices = {}): Field[] {
  // One label at a time, since a run has one value of each, and so counts in one row.
  const names = distinct(choices.label?.map((label) => label.split(":")[0]) ?? []);
  const by = Object.fromEntries([
    ...["day", "week", "month", "model", "tool", "run"].map((key) => [key, key] as const),
    ...names.filter((n) => !n.includes(",")).map((n) => [`label:${n}`, `label: ${n}`] as const),
  ]);
  const projects = choices.label?.flatMap((label) => /^project:(.+)/s.exec(label)?.[1] ?? []);
  return [
    menu("By", "by", by, "time"),
    projectMenu(projects),
    modelMenu(choices),
    monthMenu(choices),
    ...DATES,
    LABEL,
    PREFIX,
  ];
}

function Total({ sums, of, filters }: { sums: Sums; of: Measure; filters: Params }): VNode {
  const notes = {
    cost_usd: caveats(sums) || (sums.cost_usd === null ? "no turn told its tokens" : ""),
    tokens: `in ${counted(sums.turns, "turn")}`,
    calls: "",
    failures: `of ${counted(sums.calls, "call")}`,
    doubts: "calls that were ever in doubt",
  };
  return (
    <a class="card total" href={behind(of, filters)}>
      <span>{TITLES[of]}</span> <strong>{shown(sums, of)}</strong> <small>{notes[of]}</small>
    </a>
  );
}

export function Charts({ route }: { route: Route }): VNode {
  const params = pick(route.params, ["by", ...FILTERS, "order"]);
  const filters = pick(params, FILTERS);
  const by = params.by?.join(",");
  const keys = by?.split(",") ?? [];
  const inTime = !by || Object.hasOwn(UNITS, by);
  const query = { ...filters, by: inTime ? "day,model" : by, tz: ZONE };
  const reply = useLoad((signal) => get<Stats>(["stats"], query, signal), [query]);
  const choices = useChoices(reply, "label", "model", "day");
  const listed = { ...pick(filters, OF_RUNS), order: "cost", tz: ZONE, limit: TITLES_MAX };
  const titles = useLoad(
    async (signal) => {
      const page = by === "run" ? await get<RunsPage>(["runs"], listed, signal) : undefined;
      return new Map(page?.runs.map(({ run, title }) => [run, title]));
    },
    [by, listed],
  );

  const stats = reply.value;
  const rows = stats?.rows ?? [];
  // Cost and tokens belong to turns, and no turn belongs to a tool.
  const ofTools = keys.includes("tool") || Boolean(filters.tool);
  const measures: Measure[] = ofTools
    ? ["calls", "failures", "doubts"]
    : ["cost_usd", "tokens", "failures", "doubts"];
  const calendar = inTime ? calendarOf(rows, filters, by as Unit | undefined) : undefined;
  const models = calendar ? modelsOf(rows, filters) : [];
  const groups = calendar?.periods ?? rows.map((row) => groupOf(row, keys, filters));
  const asked = route.query.order ?? "";
  const known = asked === "tokens" || Object.hasOwn(OF_ALL, asked);
  const order = known ? (asked as Sum | "tokens") : inTime ? undefined : measures[0];
  const sorted = order
    ? groups.toSorted((a, b) => amount(b.sums, order) - amount(a.sums, order))
    : groups;
  const from = seqOf(route.query.cursor) ?? 0;
  const noun = calendar?.unit ?? (["run", "model", "tool"].includes(by!) ? by! : "row");

  const charts = (total: Sums): VNode => (
    <div class={`charts ${calendar?.long ? "long" : `of-${measures.length}`}`}>
      {measures.map((of) => (
        <figure class="card chart" key={of} aria-label={TITLES[of]}>
          <h2>
            {TITLES[of]} by {calendar?.unit ?? by?.replaceAll("label:", "")}
          </h2>
          {!groups.some(({ sums }) => has(sums, of)) ? (
            <p class="quiet">{has(total, of) ? "None in these rows." : "None."}</p>
          ) : calendar ? (
            <Columns {...{ calendar, models, of }} />
          ) : (
            <Bars {...{ groups, of }} />
          )}
        </figure>
      ))}
    </div>
  );
  return (
    <Listing
      title="Charts"
      {...{ route, params, reply, choices }}
      fields={fieldsOf(choices.value)}
      summary={stats && counted(groups.length, noun) + (calendar ? " with activity" : "")}
      cursor={stats && (from + ROWS < groups.length ? String(from + ROWS) : null)}
    >
      {stats?.more && (
        <p class="note warn">
          There are too many rows. The totals have them all, but the charts and the table lack some.
          Narrow the filters.
        </p>
      )}
      {stats && !rows.length && <p>No {ofTools ? "call" : "turn or call"} matches.</p>}
      {stats && rows.length > 0 && (
        <>
          <div class="totals">
            {measures.map((of) => (
              <Total sums={stats.total} {...{ of, filters }} />
            ))}
          </div>
          {ofTools && <p class="quiet">Cost and tokens belong to turns, so no tool has any.</p>}
          {keys.includes("label") && (
            <p class="note warn">
              These rows overlap: a run counts under each of its labels, and once in the total. For
              rows that add up, choose one label under “By”.
            </p>
          )}
          {calendar && <Legend models={models} />}
          {by !== "run" && !from && charts(stats.total)}
          <Table
            heading={noun === "row" ? by! : noun.replace(/./, (first) => first.toUpperCase())}
            total={{ name: "Total", sums: stats.total, filters }}
            groups={sorted.slice(from, from + ROWS)}
            columns={ofTools ? OF_CALLS : OF_ALL}
            titles={by === "run" ? (titles.value ?? new Map()) : undefined}
            {...{ params, order }}
          />
          <Pending of={titles} />
          {!ofTools && <p class="quiet">{COST_KEY} An estimate is not a bill.</p>}
        </>
      )}
    </Listing>
  );
}
