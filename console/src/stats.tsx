// Charts of cost, tokens and failures, and the table that they are drawn from.
import type { VNode } from "preact";
import { get, refused } from "./api";
import { compact, cost, count, dollars, tokens } from "./format";
import { useLoad } from "./load";
import type { Route } from "./route";
import { Text } from "./text";
import type { Stats as Reply, StatsRow, Sums } from "./types";
import { type Filter, Filters, IndexOff, Lag, Pending, RunName } from "./widgets";

type Row = Sums & { name: string };
type Series = [sum: keyof Sums, label: string][];

const FILTERS: Filter[] = [
  { name: "by", label: "By", hint: "day", options: ["model", "tool", "label", "run"] },
  { name: "label", label: "Label", hint: "name:value" },
  { name: "prefix", label: "Id begins with" },
  { name: "since", label: "From", type: "date" },
  { name: "until", label: "Before", type: "date" },
];
const COST: Series = [["cost_usd", "Cost"]];
const TOKENS: Series = [
  ["input", "Input"],
  ["output", "Output"],
  ["cache_read", "Cache read"],
  ["cache_write", "Cache write"],
];
const TROUBLE: Series = [
  ["failures", "Failures"],
  ["doubts", "Doubts"],
];
const COLUMNS: Series = [...COST, ["turns", "Turns"], ...TOKENS, ["calls", "Calls"], ...TROUBLE];
const BARS = 10;

const exactly = (sums: Sums, sum: keyof Sums): string =>
  sum === "cost_usd" ? cost(sums) : count(sums[sum]);

/** Columns in order of day; for any other grouping, bars of the largest. */
function Chart(props: { title: string; rows: Row[]; series: Series; days: boolean }): VNode {
  const { title, rows, series, days } = props;
  const short = series === COST ? dollars : compact;
  const size = (row: Row, parts = series): number =>
    parts.reduce((n, [sum]) => n + (row[sum] ?? 0), 0);
  const largest = rows.filter((row) => size(row) > 0).sort((a, b) => size(b) - size(a));
  const most = largest[0] ? size(largest[0]) : 0;
  const stack = (row: Row, place: (from: number, length: number) => object): VNode[] =>
    series.map(([sum, label], i) => (
      <rect class={sum} {...place(size(row, series.slice(0, i)) / most, (row[sum] ?? 0) / most)}>
        <title>{`${row.name}\n${label}: ${exactly(row, sum)}`}</title>
      </rect>
    ));
  const svg = { preserveAspectRatio: "none", role: "img" } as const;
  const slots = Math.max(rows.length, 7);
  return (
    <figure class="card chart">
      <figcaption>
        <h2>{title}</h2>
        <div class="row quiet">
          {series.map(([sum, label]) => (
            <span class={`legend ${sum}`}>{label}</span>
          ))}
        </div>
      </figcaption>
      {most === 0 && <p class="quiet">None recorded.</p>}
      {most > 0 && days && (
        <>
          <div class="axis">{short(most)}</div>
          <svg {...svg} class="columns" viewBox={`0 0 ${slots} 1`} aria-label={`${title} by day`}>
            {rows.map((row, i) => {
              const x = ((i + 0.5) * slots) / rows.length - 0.4;
              return stack(row, (from, height) => ({
                x,
                width: 0.8,
                y: 1 - from - height,
                height,
              }));
            })}
          </svg>
          <div class="ends quiet">
            <span>{rows[0]?.name}</span>
            {rows.length > 1 && <span>{rows.at(-1)?.name}</span>}
          </div>
        </>
      )}
      {!days &&
        largest.slice(0, BARS).map((row) => (
          <div class="bar">
            <div class="ends">
              <span class="clip">
                <Text text={row.name} />
              </span>
              <span>{series === COST ? cost(row) : short(size(row))}</span>
            </div>
            <svg {...svg} viewBox="0 0 1 1" aria-label={`${title} of ${row.name}`}>
              {stack(row, (x, width) => ({ x, width, height: 1 }))}
            </svg>
          </div>
        ))}
      {!days && largest.length > BARS && <p class="quiet">The largest {BARS}.</p>}
    </figure>
  );
}

export function Stats({ route }: { route: Route }): VNode {
  const { by = "day", label, prefix, since, until } = route.query;
  const query = { by, label, prefix, since, until };
  const stats = useLoad((signal) => get<Reply>(["stats"], query, signal), [query]);
  const keys = by.split(",").map((key) => key.replace(/:.*/, ""));
  const rows = (stats.value?.rows ?? []).map((row) => {
    const name = keys.map((key) => row[key as keyof StatsRow] ?? "(none)").join(", ");
    return { ...row, name };
  });
  const total = stats.value?.total;
  const days = by === "day";
  return (
    <>
      <h1>Charts</h1>
      <Filters route={route} filters={FILTERS} />
      {refused(stats.error, "search_off") ? <IndexOff /> : <Pending of={stats} />}
      <Lag lag={stats.value?.lag} />
      {stats.value?.more && <p class="note warn">There are more rows. Narrow the filters.</p>}
      {total && (
        <>
          <div class="charts">
            <Chart title={`Cost: ${cost(total)}`} series={COST} {...{ rows, days }} />
            <Chart
              title={`Tokens: ${compact(tokens(total))}`}
              series={TOKENS}
              {...{ rows, days }}
            />
            <Chart
              title={`Failures: ${count(total.failures)} of ${count(total.calls)} calls`}
              series={TROUBLE}
              {...{ rows, days }}
            />
          </div>
          <p class="quiet">
            Days are UTC, and those with nothing are left out. Of the turns,{" "}
            {count(total.estimated_turns)} count at list prices and {count(total.unpriced_turns)}{" "}
            have no price.
          </p>
          <div class="card table" tabIndex={0} role="region" aria-label="The figures">
            <table>
              <thead>
                <tr>
                  <th>By {by}</th>
                  {COLUMNS.map(([, label]) => (
                    <th>{label}</th>
                  ))}
                </tr>
              </thead>
              <tbody>
                {[{ ...total, name: "Total" }, ...rows].map((row, i) => (
                  <tr>
                    <th scope="row">
                      {by === "run" && i ? <RunName run={row.name} /> : <Text text={row.name} />}
                    </th>
                    {COLUMNS.map(([sum]) => (
                      <td>{exactly(row, sum)}</td>
                    ))}
                  </tr>
                ))}
              </tbody>
            </table>
          </div>
        </>
      )}
    </>
  );
}
