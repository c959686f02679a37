// One run: its heading, the slider through its seqs, and the tabs. It follows the run live.
import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { get, Refusal } from "../api";
import { compact, cost, count, counted, tokens } from "../format";
import { type Loaded, useLoad, useVisible } from "../load";
import { link, replace, runLink, seqOf } from "../route";
import { Text } from "../text";
import type { Run } from "../types";
import { Badge, Chips, Failure, Pending, RunName } from "../widgets";
import { Conversation } from "../history/conversation";
import { Chain, Details } from "./details";
import { Events } from "./events";
import { Program } from "./program";
import { Sent } from "../history/sent";
import type { Tab } from "./tab";
import { Timeline } from "./timeline";
import { Waiting, waitingIn } from "./waiting";

const TABS = [
  { tab: "", title: "Transcript", View: Conversation },
  { tab: "sent", title: "Sent to the model", View: Sent },
  { tab: "timeline", title: "Timeline", View: Timeline },
  { tab: "events", title: "Events", View: Events },
  { tab: "details", title: "Details", View: Details },
  { tab: "decide", title: "To decide", View: Waiting },
];

const sleep = (ms: number): Promise<void> => new Promise((wake) => setTimeout(wake, ms));

/** The run's latest view, kept so by long polls: an EventSource could not send the token. */
function useLatest(run: string): Loaded<Run> {
  const [latest, setLatest] = useState<Loaded<Run>>({});
  const visible = useVisible();
  useEffect(() => {
    const abort = new AbortController();
    const { signal } = abort;
    const follow = async (): Promise<void> => {
      do {
        try {
          const value = await get<Run>(["runs", run], {}, signal);
          setLatest({ value });
          if (!visible) return;
          const next = { after: value.version, limit: 1, wait_ms: 25_000 };
          await Promise.all([get(["runs", run, "events"], next, signal), sleep(300)]);
        } catch (error) {
          if (signal.aborted) return;
          const gone =
            error instanceof Refusal && /^(erased|no_such_run|forbidden)$/.test(error.code);
          setLatest(({ value }) => ({ value: gone ? undefined : value, error: error as Error }));
          await sleep(2000);
        }
      } while (visible && !signal.aborted);
    };
    void follow();
    return () => abort.abort();
  }, [visible]);
  return latest;
}

function Slider({ run, query, at, version, latest }: Tab): VNode {
  // The thumb moves at once and the address after a pause, since browsers limit its changes.
  const [held, setHeld] = useState<number>();
  const timer = useRef(0);
  // The address of an earlier move may arrive during the next.
  useEffect(() => {
    if (!timer.current) setHeld(undefined);
  }, [query]);
  useEffect(() => () => clearTimeout(timer.current), []);
  const seq = held ?? at ?? version;
  const move = (to: number): void => {
    setHeld(to);
    clearTimeout(timer.current);
    const moved = { ...query, at: to < version ? to : null, seq: null, q: null, to: null };
    timer.current = setTimeout(() => {
      timer.current = 0;
      const href = runLink(run, moved);
      if (href === location.hash) setHeld(undefined);
      else replace(href);
    }, 100);
  };
  return (
    <div class={at ? "slider past" : "slider"}>
      <input
        type="range"
        aria-label="Seq"
        min={1}
        max={version}
        value={seq}
        onInput={(event) => move(event.currentTarget.valueAsNumber)}
      />
      {/* As wide as it can get, so that the track keeps its length under a drag. */}
      <span style={{ minWidth: `${2 * count(version).length + 5}ch` }}>
        #{seq} of {count(version)}
      </span>
      {at ? (
        <a href={runLink(run, { ...query, at: null })}>Go to latest</a>
      ) : latest.status === "ended" ? (
        <span class="quiet">latest</span>
      ) : (
        <span class="live">live</span>
      )}
    </div>
  );
}

function Heading({ run, view, version }: Tab): VNode {
  const { usage, usage_total: total, lease, forked_from: origin } = view;
  const parent = view.parent ?? view.labels.parent;
  const waiting = waitingIn(view);
  return (
    <header>
      <div class="row">
        <h1 class="id">
          <Text text={run} />
        </h1>
        <Badge state={view.outcome ?? view.status} />
        <Chain run={run} version={version} />
      </div>
      <div class="row quiet">
        {view.agent?.model && (
          <span>
            <Text text={view.agent.model} />
          </span>
        )}
        {lease && (
          <span>
            held by <Text text={lease.worker} />
          </span>
        )}
        {!view.outcome && <span>next: {view.cursor.next}</span>}
        <span>{counted(view.cursor.step, "call")}</span>
        {waiting.length > 0 && (
          <a href={runLink(run, { tab: "decide" })}>
            {waiting.length} in doubt or awaiting approval
          </a>
        )}
        {tokens(usage) > 0 && <span>{compact(tokens(usage))} tokens</span>}
        {usage.cost_usd !== 0 && <span>{usage.cost_usd ? cost(usage) : "cost unknown"}</span>}
        {cost(total) !== cost(usage) && <span>{cost(total)} with children</span>}
        {view.children.length > 0 && (
          <a href={runLink(run, { tab: "details" })}>children: {view.children.length}</a>
        )}
        {parent && (
          <span>
            parent <RunName run={parent} />
          </span>
        )}
        {origin && (
          <a href={runLink(origin.run, { at: origin.at })}>
            forked from <Text text={origin.run} /> #{origin.at}
          </a>
        )}
        <Chips
          labels={Object.fromEntries(
            Object.entries(view.labels).filter(
              ([name, value]) => name !== "parent" || value !== parent,
            ),
          )}
        />
        <a href={link("search", { run })}>Search this run</a>
      </div>
      <Program view={view} />
    </header>
  );
}

function Opened({ run, query, latest }: Pick<Tab, "run" | "query"> & { latest: Run }): VNode {
  const { version } = latest;
  const asked = seqOf(query.at);
  const at = asked && Math.min(asked, version);
  const [running] = useState(latest.status === "running");
  const past = useLoad(
    async (signal) => (at ? get<Run>(["runs", run], { at }, signal) : null),
    [],
    at,
  );
  const view = (at && past.value) || latest;
  const tab: Tab = { run, query, view, latest, at, version, running, seq: seqOf(query.seq) };
  const current = TABS.find((each) => each.tab === query.tab) ?? TABS[0]!;
  const tabs = TABS.filter(
    (each) => each.View !== Waiting || each === current || waitingIn(latest).length,
  );
  return (
    <>
      <Heading {...tab} />
      <Failure error={past.error} />
      <Slider {...tab} />
      <nav class="tabs" aria-label="Run">
        {tabs.map((each) => (
          <a
            href={runLink(run, { tab: each.tab, at, seq: query.seq, q: query.q })}
            aria-current={each === current ? "page" : undefined}
          >
            {each.title}
          </a>
        ))}
      </nav>
      <current.View {...tab} />
    </>
  );
}

export function RunPage({ run, query }: Pick<Tab, "run" | "query">): VNode {
  const latest = useLatest(run);
  return (
    <div class="run">
      <Pending of={latest} />
      {latest.value && <Opened run={run} query={query} latest={latest.value} />}
    </div>
  );
}
