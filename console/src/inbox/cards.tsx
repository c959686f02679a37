// One card for each thing that needs a person.
import type { ComponentChildren, VNode } from "preact";
import { useRef, useState } from "preact/hooks";
import { get, post } from "../api";
import { duration, timestamp } from "../format";
import { useLoad, useTicks } from "../load";
import { runLink } from "../route";
import { Exact, Text } from "../text";
import type { Alert, Call, Recovered } from "../types";
import { Badge, Failure, Fold, Pending, RunName } from "../widgets";
import { approvals, Decide, type Done, settlements } from "./decide";
import { Evidence } from "./evidence";

const EVIDENCE_MS = 15_000;

function Card(props: {
  title: string;
  state: string;
  run: string;
  since?: string;
  children: ComponentChildren;
}): VNode {
  return (
    <article class="card">
      <header class="row">
        <h3>
          <Exact.Provider value={true}>
            <Text text={props.title} />
          </Exact.Provider>
        </h3>
        <Badge state={props.state} />
        {props.run && (
          <span>
            in <RunName run={props.run} />
          </span>
        )}
        {props.since && (
          <time class="quiet" title={`Since ${timestamp(props.since)}`}>
            for {duration(Math.max(0, Date.now() - Date.parse(props.since)))}
          </time>
        )}
      </header>
      {props.children}
    </article>
  );
}

interface OfCall {
  run: string;
  /** Only the list of all doubts says since when. */
  call: Call & { since?: string };
  onDone: Done;
}

function Doubt({ run, call, onDone }: OfCall): VNode {
  const [ticks, refresh] = useTicks(EVIDENCE_MS);
  const [probe, setProbe] = useState<{ said?: string; error?: Error }>({});
  const ask = (): void => {
    setProbe({ said: "Asking…" });
    post<Recovered>(["runs", run, "recover"], JSON.stringify({ calls: [call.call] })).then(
      ({ settled }) => {
        const now = settled.find((other) => other.call === call.call);
        if (now) return onDone(`The probe settled it: ${call.call} is ${now.state}.`);
        setProbe({ said: "Still in doubt: the probe's answer settles nothing." });
        refresh();
      },
      (error: Error) => setProbe({ error }),
    );
  };
  return (
    <Card title={call.tool} state={call.state} run={run} since={call.since}>
      <Evidence run={run} call={call} revision={call.recorded || ticks} />
      {call.restored && (
        <p>
          The store went back in time, so this call may have been made in the part that was lost.
        </p>
      )}
      {call.next === "call_again" && (
        <p>It is safe to repeat, so the run's next worker will try it again.</p>
      )}
      <Decide run={run} choices={settlements(call)} onDone={onDone}>
        {call.probed_by === "server" && <button onClick={ask}>Probe again</button>}
      </Decide>
      {probe.said && <p role="status">{probe.said}</p>}
      <Failure error={probe.error} />
    </Card>
  );
}

function Approval({ run, call, onDone }: OfCall): VNode {
  return (
    <Card title={call.tool} state={call.state} run={run}>
      <Evidence run={run} call={call} />
      {call.skipped_twin && (
        <p class="note warn">
          The program has skipped that earlier step, as when a deploy renames it. If you approve,
          the effect happens a second time. Otherwise give the step its old name back, and then
          refuse this call.
        </p>
      )}
      {call.unfit && (
        <p class="note warn">
          Its tool does not take this input, as when a deploy adds a parameter. Change the input,
          refuse the call, or approve it again once the code takes it.
        </p>
      )}
      {call.turned_away && (
        <p class="note warn">
          Its last 100 attempts were turned away, and had no effect. An approval allows 100 more.
        </p>
      )}
      {call.gave_up && (
        <p class="note warn">No attempt has had an effect. An approval starts its retries anew.</p>
      )}
      {call.foreign_once && (
        <p class="note warn">
          Its once string was taken by another tenant's call, or by a call whose input an approver
          changed. This action may have happened already, or in another form. If you approve, it
          runs.
        </p>
      )}
      {call.approval_expires_at && (
        <p>With no decision, it is refused at {timestamp(call.approval_expires_at)}.</p>
      )}
      <Decide run={run} choices={approvals(call)} onDone={onDone} />
    </Card>
  );
}

/** The card of a call that is in doubt or awaits approval. */
export function cardOf(run: string, call: Call, onDone: Done): VNode {
  const View = call.next === "approve" ? Approval : Doubt;
  // A new attempt makes a new card, so that no half-made decision passes to it.
  const key = JSON.stringify([run, call.call, call.attempt, call.key]);
  return <View key={key} run={run} call={call} onDone={onDone} />;
}

/** A line that says what was last decided. It takes the focus from the card that goes away. */
export function useReceipt(): [VNode, Done] {
  const [{ said, tone }, setReceipt] = useState({ said: "", tone: "good" });
  const line = useRef<HTMLParagraphElement>(null);
  const say: Done = (said, tone = "good") => {
    setReceipt({ said, tone });
    line.current?.focus({ preventScroll: true });
  };
  return [
    <p ref={line} role="status" tabIndex={-1} class={said ? `note ${tone}` : "silent"}>
      <Text text={said} />
    </p>,
    say,
  ];
}

const ALERTS: Record<string, [title: string, meaning: string]> = {
  overdue: [
    "A call is overdue",
    "It has been running or in doubt for longer than its tool allows.",
  ],
  contradiction: [
    "An effect may have happened twice",
    "A worker reported done for an attempt that was settled as not done, or had failed.",
  ],
  stuck: ["A run is stuck", "Five leases in a row failed, or brought no progress."],
  parked: [
    "A run is parked",
    "Its worker gave it up, as after too many turns. No worker gets it until this is acknowledged or a user writes.",
  ],
  trigger: [
    "A trigger could not send its message",
    "The alert ends when the trigger is set again or removed.",
  ],
  clock: [
    "The server's clock jumped",
    "Check the clock, and the triggers and time limits that were due meanwhile.",
  ],
  unhealthy: ["A run is unhealthy", "Its plan keeps outgrowing its work."],
};

function AlertedCall({ run, call }: { run: string; call: string }): VNode {
  const view = useLoad(
    (signal) => get<Call>(["runs", run, "calls", call], {}, signal),
    [run, call],
  );
  if (!view.value) return <Pending of={view} />;
  return (
    <>
      <p>
        <Text text={view.value.tool} /> <Badge state={view.value.state} />
      </p>
      <Evidence run={run} call={view.value} />
    </>
  );
}

export function Alerted({ alert, onDone }: { alert: Alert; onDone: Done }): VNode {
  const { kind, run, call, since, rewind_to, trigger } = alert;
  const [title, meaning] = ALERTS[kind] ?? [kind, ""];
  const acknowledge = {
    label: "Acknowledge",
    consequence:
      kind === "parked"
        ? "The alert ends, and the run is offered to workers again."
        : "The alert ends. Nothing else about the run changes.",
    type: "alert.acknowledged",
    data: { kind, call },
  };
  return (
    <Card title={title} state={kind} run={run} since={since}>
      <p>
        {meaning} {run && <a href={runLink(run, { tab: "timeline" })}>See the timeline</a>}
      </p>
      {trigger && (
        <p>
          <Text text={`Trigger ${trigger}`} />
        </p>
      )}
      {!!rewind_to && (
        <p>
          The last healthy checkpoint is <a href={runLink(run, { at: rewind_to })}>#{rewind_to}</a>.
        </p>
      )}
      {call && (
        <Fold title={<Text text={`Call ${call}`} />} open={kind === "contradiction"}>
          <AlertedCall run={run} call={call} />
        </Fold>
      )}
      {run && !trigger && <Decide run={run} choices={[acknowledge]} onDone={onDone} />}
    </Card>
  );
}
