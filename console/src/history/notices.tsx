// Events that are neither a message nor a call, each as a line of the history.
import type { ComponentChildren, VNode } from "preact";
import { Folded } from "../content/opened";
import { field } from "../format";
import { spelled, whole } from "../json";
import { runLink } from "../route";
import { Long, Text } from "../text";
import type { Event } from "../types";
import { Value } from "../value";
import { toneOf } from "../widgets";
import { Outcome } from "./call";
import { framed, Marked, Stamp, type Standing } from "./card";
import type { EventEntry } from "./entries";

type Told = [tone: string, title: string, body?: ComponentChildren];

const STOPS: Record<string, Told> = {
  error: ["bad", "The model's turn failed"],
  refusal: ["bad", "The model refused"],
  length: ["warn", "The model's answer was cut off at its length limit"],
  pause: ["plain", "The model paused its turn"],
};

const ENDS: Record<string, string> = {
  completed: "The run completed",
  failed: "The run failed",
  cancelled: "The run was cancelled",
};

const LEASE_ENDS: Record<string, string> = {
  released: "The worker gave the run up",
  expired: "The worker stopped answering, and its lease expired",
  taken: "The run was taken from its worker",
};

/** What a reader should not miss. All other events are shown folded. */
function tell({ type, data }: Event): Told | undefined {
  const text = (name: string): string => field(data, name);
  const words = (name: string): ComponentChildren => text(name) && <Long text={text(name)} prose />;
  const json = (name: string): ComponentChildren =>
    spelled(data, name) && <Value json={spelled(data, name)} />;
  switch (type) {
    case "model.done":
      return STOPS[text("stop")];
    case "x.error":
      return ["bad", "Error", json("source") || <Value json={whole(data)} />];
    case "lease.ended":
      return [data.error ? "bad" : "warn", LEASE_ENDS[text("reason")] ?? type, words("error")];
    case "run.started":
      return ["plain", "The run was started", json("input")];
    case "run.ended":
      return [toneOf(text("outcome")), ENDS[text("outcome")] ?? type, <Outcome data={data} />];
    case "signal.sent":
      return ["busy", `The signal "${text("signal")}" was sent`, json("value")];
    case "cancel.requested":
      return ["warn", "The run was asked to cancel", words("reason")];
    case "run.rewound":
      return ["warn", `Rewound to #${text("to")}. The model no longer sees what is marked rewound`];
    case "run.restored":
      return ["warn", "The store went back in time, so events may be lost here", words("reason")];
    case "run.redacted": {
      const seqs = (data.events as { seq: number }[]).map(({ seq }) => `#${seq}`);
      return ["warn", `Text was redacted from ${seqs.join(", ")}`, words("reason")];
    }
    case "run.forked":
      return [
        "busy",
        "Forked here",
        <a href={runLink(text("from"), { seq: text("at") })}>
          From <Text text={text("from")} /> #{text("at")}
        </a>,
      ];
  }
}

/** A few words on an event that is shown folded. */
function hint({ type, data }: Event): string {
  if (type === "lease.began") return `${field(data, "worker")} took the run`;
  if (type === "run.configured") return `Configured: ${Object.keys(data).join(", ")}`;
  const names = ["name", "title", "task", "model", "for", "outcome", "stop"];
  const source = field(Object(data.source) as object, "type");
  return [type, source, ...names.map((name) => field(data, name).slice(0, 100))]
    .filter(Boolean)
    .join(" · ");
}

export function Notice({ entry, standing }: { entry: EventEntry; standing: Standing }): VNode {
  const [event] = entry.events;
  const told = tell(event);
  const aside = standing.aside && <span class="badge plain">{standing.aside}</span>;
  if (!told) {
    const title = (
      <>
        <span class="clip">
          <Text text={hint(event)} />
        </span>
        {aside}
      </>
    );
    return (
      <div {...framed("minor", standing)}>
        <Folded name="data" title={title} open={standing.chosen}>
          <Value json={whole(event.data)} />
        </Folded>
        <Stamp event={event} />
      </div>
    );
  }
  const [tone, title, body] = told;
  return (
    <div {...framed(`bulletin ${tone}`, standing)}>
      <header>
        <strong>
          <Text text={title} />
        </strong>
        {aside}
        <Stamp event={event} />
      </header>
      {entry.cutTurn && <div>The model's turn was cut off.</div>}
      <Marked of={[event]}>{body}</Marked>
    </div>
  );
}
