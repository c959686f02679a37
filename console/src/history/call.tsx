// A call in the history: its input, all that befell it, and its state as the server gives it.
import type { VNode } from "preact";
import { useContext } from "preact/hooks";
import { field, timestamp } from "../format";
import { spelled } from "../json";
import { runLink } from "../route";
import { Copy } from "../take";
import { Long, Text } from "../text";
import type { Call, Content, Event } from "../types";
import { Blocks, textOf, Value } from "../value";
import { Badge, toneOf } from "../widgets";
import { Card, Marked, Scene, Stamp, type Standing } from "./card";
import type { CallEntry } from "./entries";

const WORDS: Record<string, Record<string, string>> = {
  "tool.approval": { approve: "Approved", change: "Input changed", refuse: "Refused" },
  "tool.result": {
    done: "Result",
    failed: "Failed",
    not_done: "Not carried out",
    unknown: "Outcome unknown",
  },
  "tool.settled": {
    done: "Settled as done",
    failed: "Settled as failed",
    not_done: "Settled as not done",
    abandoned: "Abandoned",
    cancelled: "Cancelled",
  },
  "tool.probe": {
    done: "A probe found it done",
    failed: "A probe found it failed",
    absent: "A probe found no trace of it",
    running: "A probe found it running",
    unknown: "A probe could not tell",
  },
};

const TITLES: Record<string, string> = {
  "tool.call": "Attempt begun",
  "tool.guarded": "Held back",
  "tool.unfit": "Its tool does not take this input",
  "tool.delivered": "Its result reached the program",
  "alert.acknowledged": "Its alert was acknowledged",
};

const verdictOf = ({ data }: Event): string =>
  field(data, "decision") || field(data, "outcome") || field(data, "answer");

function titleOf(event: Event, { wait, attempt }: Call): string {
  const { type, data } = event;
  if (type === "tool.waiting") {
    const what = wait?.signal ? `Began to wait for the signal "${wait.signal}"` : "Began to sleep";
    return wait?.until ? `${what}, until ${timestamp(wait.until)}` : what;
  }
  if (type === "tool.settled" && wait?.woke && data.outcome === "done") {
    return wait.woke === "signal" ? "The signal came" : "The time came";
  }
  if (type === "tool.guarded" && !data.held) return "A guard was added";
  const title = WORDS[type]?.[verdictOf(event)] ?? TITLES[type] ?? type;
  return attempt > 1 && type === "tool.result"
    ? `${title}, attempt ${field(data, "attempt")}`
    : title;
}

/** A string as its text, and any other JSON as it was spelled. */
const exactly = (holder: object, name: string): string => {
  const value = (holder as Record<string, unknown>)[name];
  return typeof value === "string" ? value : spelled(holder, name);
};

/** The `reason`, `content` and `value` of an event's data. */
export function Outcome({ data }: Pick<Event, "data">): VNode {
  const reason = field(data, "reason") || field(data, "held");
  const value = spelled(data, "value");
  return (
    <>
      {reason && <Long text={reason} prose />}
      {data.content != null && <Blocks content={data.content as Content} />}
      {value && !(data.content != null && textOf(data.content as Content) === value) && (
        <Value json={value} />
      )}
    </>
  );
}

const outcomeText = (data: Event["data"]): string =>
  textOf((data.content as Content | undefined) ?? "") || exactly(data, "value");

function Step({ event, call, intent }: { event: Event; call: Call; intent: Event }): VNode {
  const { type, data } = event;
  const text = outcomeText(data);
  const verdict = verdictOf(event);
  const tone = verdict === "change" ? "warn" : toneOf(verdict);
  return (
    <section class={`step ${tone}${type === "tool.result" ? " result" : ""}`}>
      <header>
        <strong>
          <Text text={titleOf(event, call)} />
        </strong>
        <Stamp event={event} />
        {text && <Copy text={text} label="Copy result" />}
      </header>
      <Marked of={[event]}>
        <Outcome data={data} />
      </Marked>
      {verdict === "change" && (
        <div class="original">
          <span class="quiet">It was asked for with</span>
          <Marked of={[intent]}>
            <Value json={spelled(intent.data, "input")} />
          </Marked>
          {spelled(data, "input") !== spelled(call, "input") && (
            <>
              <span class="quiet">and changed here to</span>
              <Marked of={[event]}>
                <Value json={spelled(data, "input")} />
              </Marked>
            </>
          )}
        </div>
      )}
    </section>
  );
}

/** What an open call is waiting for. */
function awaiting(call: Call): string {
  if (call.retry_at) return `It is due to be tried again at ${timestamp(call.retry_at)}.`;
  if (call.gave_up) return "Its retries have run out.";
  if (call.state === "maybe_done") return "It may or may not have happened.";
  const words: Partial<Record<Call["next"], string>> = {
    approve: "It waits for a person's approval.",
    call: "It has not started.",
    wait_tool: "It has no result yet.",
    wait_child: "Its sub-agent has not ended.",
    wait_once: "It waits for another call that does the same.",
    wait_signal: "The signal has not come.",
    wait_time: "The time has not come.",
  };
  return words[call.next] ?? "";
}

export function CallCard({ entry, standing }: { entry: CallEntry; standing: Standing }): VNode {
  const { run, at, picked, imported = [] } = useContext(Scene);
  const { call } = entry;
  const [intent, ...later] = entry.events;
  const names: unknown[] = [intent.id, intent.data.provider_id ?? intent.id];
  const children = imported.filter(({ labels }) => names.includes(labels.parent_call));
  const change = later.findLast(({ data }) => data.decision === "change");
  // The start of a lone attempt adds nothing to the time of its result.
  const lone = call.attempt === 1 && later.length === 2 && later[1]?.type === "tool.result";
  const steps = later.filter(({ type, seq }) => type !== "tool.call" || !lone || seq === picked);
  const status = awaiting(call);
  const decidable = call.state === "maybe_done" || call.state === "awaiting_approval";
  const notes = (
    <>
      <Badge state={call.state} />
      {call.changed && <span class="badge warn">input changed</span>}
      {!call.turn && <span class="quiet">{call.inner ? "inside a tool" : "program's step"}</span>}
    </>
  );
  return (
    <Card
      standing={standing}
      kind="tool"
      title={call.tool}
      notes={notes}
      stamp={
        <>
          <Stamp event={intent} />
          {call.turn && <a href={runLink(run, { tab: "sent", seq: intent.seq, at })}>Request</a>}
        </>
      }
      copy={exactly(call, "input")}
      copyLabel="Copy input"
    >
      <div class="given">
        <Marked of={[change ?? intent]}>
          <Value json={spelled(call, "input") || "null"} />
        </Marked>
      </div>
      {[call.child ?? [], children.map((child) => child.run)].flat().map((child) => (
        <p class="child clip">
          <a href={runLink(child)}>
            Sub-agent <Text text={child} />
          </a>
        </p>
      ))}
      {steps.map((event) => (
        <Step key={event.seq} event={event} call={call} intent={intent} />
      ))}
      {call.reason && !later.some(({ data }) => data.reason === call.reason) && (
        <p class="status">
          <Text text={call.reason} />
        </p>
      )}
      {status && (
        <p class="status">
          {status} {decidable && !at && <a href={runLink(run, { tab: "decide" })}>Decide</a>}
        </p>
      )}
    </Card>
  );
}
