// One run: its heading, the slider through its seqs, and the tabs. It follows the run live.
import type { VNode } from "preact";
import { useRef, useState } from "preact/hooks";
import { events, get } from "../api";
import { Conversation } from "../history/conversation";
import { Sent } from "../history/sent";
import { useLoad } from "../load";
import { runLink, seqOf } from "../route";
import type { Run } from "../types";
import { Pending } from "../widgets";
import { Details } from "./details";
import { useDigest } from "./digest";
import { Events } from "./events";
import { useOffspring } from "./family";
import { Heading } from "./heading";
import { useLatest } from "./latest";
import { Slider } from "./slider";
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

type Address = Pick<Tab, "run" | "query">;

function Opened({ run, query, latest, lost }: Address & { latest: Run; lost?: Error }): VNode {
  const { version } = latest;
  const asked = seqOf(query.at);
  const at = asked && Math.min(asked, version);
  const current = TABS.find((each) => each.tab === query.tab) ?? TABS[0]!;
  const [running] = useState(latest.status === "running");
  const past = useLoad(
    async (signal) => (at ? get<Run>(["runs", run], { at }, signal) : null),
    [],
    at,
  );
  const view = (at && past.value) || latest;
  const digest = useDigest(view, version, current.View === Timeline || !!query.only);
  const offspring = useOffspring(view);

  // The transcript finds a call by itself. The other tabs know it by the seq of its intent.
  const call = current.View === Conversation || seqOf(query.seq) ? undefined : query.call;
  const intent = useLoad(
    async (signal) => (call ? events(run, { call, limit: 1 }, signal) : []),
    [call],
  );
  const seq = seqOf(query.seq) ?? intent.value?.[0]?.seq;

  const tab: Tab = { run, query, view, latest, at, version, running, seq, digest, offspring };
  const tabs = TABS.filter(
    (each) => each.View !== Waiting || each === current || waitingIn(latest).length,
  );
  return (
    <>
      <Heading {...tab} />
      {past.error && <Pending of={past} />}
      <Slider {...tab} lost={lost} />
      <nav class="tabs" aria-label="Run">
        {tabs.map((each) => (
          <a
            href={runLink(run, { tab: each.tab, at, seq: query.seq, call: query.call, q: query.q })}
            aria-current={each === current ? "page" : undefined}
          >
            {each.title}
          </a>
        ))}
      </nav>
      {call && !intent.value ? <Pending of={intent} /> : <current.View {...tab} />}
    </>
  );
}

export function RunPage({ run, query }: Address): VNode {
  const latest = useLatest(run);
  const { value, error } = latest;
  // A run that has gone back in time, as after a restore, is not the one that was read so far.
  const seen = useRef({ version: 0, life: 0 }).current;
  if (value && value.version < seen.version) seen.life++;
  seen.version = value?.version ?? 0;
  return (
    <div class="run">
      {value ? (
        <Opened key={seen.life} run={run} query={query} latest={value} lost={error} />
      ) : (
        <Pending of={latest} />
      )}
    </div>
  );
}
