// The list of runs.
import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { get } from "../api";
import { useCaller } from "../caller";
import { count, counted, ZONE } from "../format";
import { Welcome } from "../frame/welcome";
import { STATUSES } from "../limits";
import { useLoad, useVisible } from "../load";
import { link, type Params, type Route, runLink } from "../route";
import { Text } from "../text";
import type { ListedRun, Sums } from "../types";
import { Badge, Chips, Time } from "../widgets";
import { distinct, monthMenu, projectMenu, shortProject, useChoices } from "./choices";
import { DATES, type Field, LABEL, menu, pick, PREFIX } from "./filters";
import { Column, Listing, PAGE_SIZE } from "./listing";
import { behind, caveats, COST_KEY, figure } from "./sums";

export interface RunsPage {
  runs: ListedRun[];
  total: number;
  cursor: string | null;
  lag?: number;
}

const FILTERS = ["project", "since", "until", "status", "outcome", "label", "prefix", "restored"];
const STATUS = menu("Status", "status", STATUSES);
const OUTCOME = menu("Outcome", "outcome", ["completed", "failed", "cancelled"]);
const ORDER = menu(
  "Order",
  "order",
  {
    started: "last started",
    cost: "highest cost",
    calls: "most calls",
    failures: "most failures",
    id: "id",
  },
  "last active",
);
const UNINDEXED: Field[] = [{ label: "Project", name: "project" }, STATUS, LABEL, PREFIX];
const FIRST_RUN_POLL_MS = 3000;

function SearchBox(): VNode {
  const onSubmit = (event: SubmitEvent): void => {
    event.preventDefault();
    const q = new FormData(event.currentTarget as HTMLFormElement).get("q") as string;
    location.hash = link("search", { q });
  };
  return (
    <form role="search" onSubmit={onSubmit}>
      <input type="search" name="q" aria-label="Search all runs" placeholder="Search all runs" />
    </form>
  );
}

function Figures({ run, sums }: { run: string; sums?: Sums }): VNode {
  if (!sums) return <td colSpan={3} />;
  const cost = figure(sums, "cost_usd");
  return (
    <>
      {(["calls", "failures"] as const).map((sum) => (
        <td class={`number ${sums[sum] ? sum : "nil"}`} data-label={sum}>
          {sums[sum] ? <a href={behind(sum, { run: [run] })}>{count(sums[sum])}</a> : 0}
        </td>
      ))}
      <td class={`number ${cost === "–" ? "nil" : ""}`} data-label="cost" title={caveats(sums)}>
        {cost === "–" ? cost : <a href={link("stats", { by: "model", run })}>{cost}</a>}
      </td>
    </>
  );
}

function Row({ run, params }: { run: ListedRun; params: Params }): VNode {
  const { search } = useCaller();
  const { project, ...labels } = run.labels;
  // An imported sub-agent's two long labels say no more than a link to its call does.
  const { parent, parent_call: call, ...own } = labels;
  const title = run.title?.trim();
  return (
    <tr>
      <th scope="row">
        <a class="title" href={runLink(run.run)} title={title}>
          <Text text={title || run.run} />
        </a>
        <div class="under">
          {title && (
            <span class="id clip" title={run.run}>
              <Text text={run.run} />
            </span>
          )}
          {parent && call && (
            <a class="chip" href={runLink(parent, { call })} title={`Of ${parent}`}>
              sub-agent
            </a>
          )}
          <Chips labels={parent && call ? own : labels} />
        </div>
      </th>
      <td>
        <Badge state={run.outcome ?? run.status} />
      </td>
      <td class="name">
        {project && (
          <a href={link("runs", { ...params, project })} title={project}>
            <Text text={shortProject(project)} />
          </a>
        )}
      </td>
      {search && <td class="wide">{run.started_at && <Time at={run.started_at} />}</td>}
      <td>
        <Time at={run.active_at ?? run.updated_at} />
      </td>
      {search && <Figures run={run.run} sums={run.sums} />}
    </tr>
  );
}

export function Runs({ route }: { route: Route }): VNode {
  const { search } = useCaller();
  const params = pick(route.params, search ? [...FILTERS, "order"] : FILTERS);
  const { cursor, order = "recent" } = route.query;
  const indexed = search ? { order, details: "true", tz: ZONE } : {};
  const query = { ...params, ...indexed, cursor, count: "true", limit: PAGE_SIZE };
  const [polls, setPolls] = useState(0);
  const reply = useLoad((signal) => get<RunsPage>(["runs"], query, signal), [query], polls);
  const choices = useChoices(reply, "label:project", "day");
  const page = reply.value;
  const empty = page?.total === 0 && !Object.keys(pick(params, FILTERS)).length;
  const visible = useVisible();
  useEffect(() => {
    if (!empty || !visible) return;
    const timer = setTimeout(() => setPolls(polls + 1), FIRST_RUN_POLL_MS);
    return () => clearTimeout(timer);
  }, [page, visible]);

  // The statistics do not know of a project whose runs have no turn or call yet.
  const projects = distinct([
    ...(choices.value?.["label:project"] ?? []),
    ...(page?.runs.map(({ project }) => project) ?? []),
  ]);
  const when = [monthMenu(choices.value), ...DATES];
  const fields = search
    ? [projectMenu(projects), ...when, STATUS, OUTCOME, LABEL, PREFIX, ORDER]
    : UNINDEXED;
  const sorts = (by: string): { href?: string; sorted?: "descending" | false } =>
    search
      ? {
          href: link("runs", { ...params, order: by === "recent" ? undefined : by }),
          sorted: by === order && "descending",
        }
      : {};
  return (
    <Listing
      title="Runs"
      {...{ route, params, fields, reply, choices }}
      summary={page && counted(page.total, "run")}
      cursor={page?.cursor}
      aside={search ? <SearchBox /> : undefined}
    >
      {!search && (
        <p class="quiet">In order of id, and with no sums, since the search index is turned off.</p>
      )}
      {page?.runs.length === 0 && (empty ? <Welcome /> : <p>No run matches.</p>)}
      {Boolean(page?.runs.length) && (
        <table class="sheet stacks" aria-label="Runs">
          <thead>
            <tr>
              <Column title="Run" />
              <Column title="State" />
              <Column title="Project" />
              {search && <Column title="Started" {...sorts("started")} />}
              <Column title="Last active" {...sorts("recent")} />
              {search &&
                ["Calls", "Failures", "Cost"].map((title) => (
                  <Column title={title} number {...sorts(title.toLowerCase())} />
                ))}
            </tr>
          </thead>
          <tbody>
            {page?.runs.map((run) => (
              <Row key={run.run} {...{ run, params }} />
            ))}
          </tbody>
        </table>
      )}
      {page?.runs.some(({ sums }) => sums) && (
        <p class="quiet">The sums are of each whole run, without its children. {COST_KEY}</p>
      )}
    </Listing>
  );
}
