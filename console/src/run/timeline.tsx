// The Timeline tab: turns, calls, attempts, waits, leases and probes against time, as one list.
import type { VNode } from "preact";
import { useMemo, useRef } from "preact/hooks";
import type { Query } from "../api";
import { count, counted, stateWords } from "../format";
import { replace, runLink, useKept } from "../route";
import { Virtual } from "../virtual";
import { Pending } from "../widgets";
import type { Digest } from "./digest";
import { exactTime, type Note } from "./notes";
import { Row, type Scale } from "./row";
import { kindOf, KINDS, orderOf, ORDERS, pricingOf, selected } from "./selection";
import type { Span } from "./spans";
import type { Tab } from "./tab";

/** A longer pause in the work is drawn as this long, or a night's break would flatten all else. */
const PAUSE_MS = 30_000;
/** The time before these was spent on a turn or a call. */
const WORKED = /^(model\.(output|done)|stream\.text|tool\.(intent|result))$/;

function byTime(notes: Note[]): Scale {
  // An imported history's events are not in the order of their times.
  const timed = notes.filter((note) => exactTime(note) !== undefined);
  timed.sort((a, b) => a.time! - b.time!);
  const xs = new Map<Note, number>();
  let x = 0;
  timed.forEach((note, i) => {
    const gap = note.time! - (timed[i - 1] ?? note).time!;
    xs.set(note, (x += WORKED.test(note.type) ? gap : Math.min(gap, PAUSE_MS)));
  });
  return ({ first, start = first, last }) => {
    const [from, to] = [xs.get(start), last ? xs.get(last) : x];
    if (!x || from === undefined || to === undefined) return undefined;
    return [(100 * from) / x, (100 * Math.max(from, to)) / x];
  };
}

function byMeasure(spans: Span[], measure: (span: Span) => number | undefined): Scale {
  const most = spans.reduce((found, span) => Math.max(found, measure(span) ?? 0), 0);
  return (span) => (most && measure(span) ? [0, (100 * measure(span)!) / most] : undefined);
}

/** A menu of the values that some row has, each with its number of rows. */
function tally(
  values: (string | undefined)[],
  all: string,
  words = (value: string) => value,
): [string, string][] {
  const counts = new Map<string, number>();
  for (const value of values) if (value) counts.set(value, (counts.get(value) ?? 0) + 1);
  const names = [...counts.keys()].sort();
  return [
    ["", all],
    ...names.map((name): [string, string] => [
      name,
      `${words(name)} (${count(counts.get(name)!)})`,
    ]),
  ];
}

const titles = (table: Record<string, { title: string }>): [string, string][] =>
  Object.entries(table).map(([name, { title }]) => [name, title]);

function Controls({ run, query, spans }: Tab & { spans: Span[] }): VNode {
  const kind = kindOf(query);
  const ofKind = spans.filter(KINDS[kind]!.has);
  const menu = (
    label: string,
    name: string,
    options: [string, string][],
    more: Query = {},
  ): VNode | false => {
    const value = { kind, order: orderOf(query) }[name] ?? query[name] ?? "";
    if (!options.some(([each]) => each === value)) options.push([value, `${value} (0)`]);
    const choose = (to: string): void => replace(runLink(run, { ...query, ...more, [name]: to }));
    return (
      options.length > 1 && (
        <select aria-label={label} value={value} onChange={(e) => choose(e.currentTarget.value)}>
          {options.map(([each, words]) => (
            <option value={each}>{words}</option>
          ))}
        </select>
      )
    );
  };
  const tools = ofKind.map(({ first, name }) => first.call && name);
  const pricings = kind === "turn" ? ofKind.map(pricingOf) : [];
  return (
    <>
      {menu("Kind", "kind", titles(KINDS), { state: null, tool: null, pricing: null })}
      {menu(
        "State",
        "state",
        tally(
          ofKind.map(({ state }) => state),
          "Any state",
          stateWords,
        ),
        { kind },
      )}
      {menu("Tool", "tool", tally(tools, "Any tool"))}
      {menu("Pricing", "pricing", tally(pricings, "Any pricing"))}
      {menu("Order", "order", titles(ORDERS))}
    </>
  );
}

/**
 * The rows that `wanted` has or has had since `choice` changed. As the run goes on, each keeps its
 * place and new ones come last, so that nothing moves or vanishes under the reader.
 */
function useSteady(spans: Span[], wanted: Span[], choice: string): Span[] {
  const seqs = useMemo(() => new Set<number>(), [choice]);
  return useMemo(() => {
    for (const { first } of wanted) seqs.add(first.seq);
    const bySeq = new Map(spans.map((span) => [span.first.seq, span]));
    return [...seqs].flatMap((seq) => bySeq.get(seq) ?? []);
  }, [wanted, seqs]);
}

function Rows(tab: Tab & { of: Digest }): VNode {
  const { run, query, at, seq, running } = tab;
  const { notes, spans, rewound } = tab.of;
  const [sorts, setSorts] = useKept("timeline updates", 0);
  const order = orderOf(query);
  const filter = JSON.stringify([kindOf(query), order, query.state, query.tool, query.pricing]);
  const wanted = useMemo(() => selected(spans, query), [spans, filter]);
  const rows = useSteady(spans, wanted, `${filter} ${sorts} ${at && notes.length}`);
  const measured = order !== "" && order !== "latest";
  const scale = useMemo(
    () => (measured ? byMeasure(rows, ORDERS[order]!.by) : byTime(notes)),
    [rows],
  );
  const call = seq && notes[seq - 1]?.call;
  const chosen = rows.find(({ first }) => (call ? first.call === call : first.seq === seq));
  const follows = order === "" && (at !== undefined || running);
  const start = chosen && !measured ? rows.indexOf(chosen) : follows ? "end" : "top";
  const revision = useRef({ rows, count: 0 }).current;
  if (revision.rows !== rows) Object.assign(revision, { rows, count: revision.count + 1 });
  return (
    <>
      <div class="controls">
        <Controls {...tab} spans={spans} />
        <span class="quiet" role="status">
          {counted(rows.length, "row")}
        </span>
        {rows.some((row, index) => row !== wanted[index]) && (
          <button onClick={() => setSorts(sorts + 1)}>Update the list</button>
        )}
        {!measured && (
          <span class="quiet axis">A pause is drawn as {PAUSE_MS / 1000} s at most</span>
        )}
      </div>
      {rows.length ? (
        <Virtual
          label="Timeline"
          of={[filter, sorts]}
          count={rows.length}
          height={27}
          start={start}
          revision={revision.count}
          load={(offset, limit) => Promise.resolve(rows.slice(offset, offset + limit))}
          draw={(span) => (
            <Row
              key={span.first.seq}
              {...{ run, at, span, scale, rewound }}
              chosen={span === chosen}
            />
          )}
        />
      ) : (
        <p class="quiet">No row matches.</p>
      )}
    </>
  );
}

export function Timeline(tab: Tab): VNode | null {
  const { value, error } = tab.digest;
  // The heading has the error.
  return value ? <Rows {...tab} of={value} /> : error ? null : <Pending of={tab.digest} />;
}
