// One card for each thing that needs a person.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { post } from "../api";
import { useCaller } from "../caller";
import { runLink } from "../route";
import { Text } from "../text";
import type { Recovered } from "../types";
import { Failure, Time } from "../widgets";
import { acknowledgement, mayDecide } from "./choices";
import { Decide } from "./decide";
import type { Desk, Item } from "./desk";
import { Evidence } from "./evidence";
import type { AlertMatter, CallMatter } from "./matter";
import { Cautions, Input, Name, Overdue, RunOf } from "./parts";
import { bodyOf } from "./send";
import { alertWords } from "./words";

/** A button for a request that needs no confirmation. `act` gives the words for what came of it. */
function Errand(props: { label: string; act: () => Promise<string>; off: boolean }): VNode {
  const { label, act, off } = props;
  const [state, setState] = useState<{ busy?: boolean; said?: string; error?: Error }>({});
  const onClick = (): void => {
    if (state.busy || off) return;
    setState({ busy: true, said: "Asking…" });
    act().then(
      (said) => setState({ said }),
      (error: Error) => setState({ error }),
    );
  };
  return (
    <div class="errand">
      <button aria-disabled={state.busy || off} onClick={onClick}>
        {label}
      </button>{" "}
      <span role="status">{state.said}</span>
      <Failure error={state.error} />
    </div>
  );
}

function Errands({ desk, matter, over }: { desk: Desk; matter: CallMatter; over: boolean }): VNode {
  const { run } = matter;
  const { call, probed_by } = matter.call;
  const caller = useCaller();
  const probe = async (): Promise<string> => {
    const body = JSON.stringify({ calls: [call] });
    const { calls } = await post<Recovered>(["runs", run, "recover"], body);
    desk.decided();
    const still = calls.some((each) => each.call === call && each.state === "maybe_done");
    return still ? "Still in doubt." : "No longer in doubt.";
  };
  const acknowledge = async (): Promise<string> => {
    await post(["runs", run, "events"], bodyOf(acknowledgement({ kind: "overdue", call })));
    desk.decided();
    return "Acknowledged.";
  };
  // The button outlasts the alert, so that it keeps the focus.
  const [wasOverdue, setWasOverdue] = useState(false);
  if (matter.overdue && !wasOverdue) setWasOverdue(true);
  return (
    <div class="row">
      {probed_by === "server" && caller.scopes.includes("write") && (
        <Errand label="Probe again" act={probe} off={over} />
      )}
      {wasOverdue && mayDecide(caller, "alerts") && (
        <Errand
          label="Acknowledge that it is overdue"
          act={acknowledge}
          off={over || !matter.overdue}
        />
      )}
    </div>
  );
}

function AboutCall({ matter: { list, call } }: { matter: CallMatter }): VNode {
  return (
    <div class="at-issue">
      <Input call={call} />
      <Cautions call={call} />
      {list === "doubts" && (
        <p>
          <strong>It was left unknown whether this took effect.</strong> Look for it in the service
          behind the tool, by its input
          {!call.recorded && (
            <>
              {" "}
              or by its idempotency key <code class="key">{call.key}</code>
            </>
          )}
          . If you find nothing, its request may still be on its way.
        </p>
      )}
      <p class="row quiet">
        <span>
          Call <Text text={call.call} />
        </span>
        {call.attempt > 0 && !call.restored && <span>attempt {call.attempt}</span>}
        {call.once && (
          <span>
            only once for <Text text={call.once} />
          </span>
        )}
      </p>
    </div>
  );
}

function AboutAlert({ matter: { run, alert } }: { matter: AlertMatter }): VNode {
  const { kind, call, rewind_to, trigger } = alert;
  return (
    <div class="at-issue">
      <p>
        {alertWords(kind).meaning}{" "}
        {run && <a href={runLink(run, { tab: "timeline" })}>See the timeline</a>}
      </p>
      {!!rewind_to && (
        <p>
          The last healthy checkpoint is <a href={runLink(run, { at: rewind_to })}>#{rewind_to}</a>.
        </p>
      )}
      {(trigger ?? call) && (
        <p class="quiet">
          <Text text={trigger ? `Trigger ${trigger}` : `Call ${call}`} />
        </p>
      )}
    </div>
  );
}

export function Card({ desk, item }: { desk: Desk; item: Item }): VNode {
  const { matter } = item;
  const { list, run, group, since } = matter;
  const call = list === "alerts" ? matter.alert.call : matter.call.call;
  const grave = list === "alerts" && group === "contradiction";
  const tone = item.over ? "plain" : grave ? "bad" : list === "approvals" ? "busy" : "warn";
  return (
    <article id={`item-${item.key}`} tabIndex={-1} class={`card matter ${list} ${tone}`}>
      <header class="row">
        <h3>
          <Name text={list === "alerts" ? alertWords(group).title : group} />
        </h3>
        {run && (
          <span>
            in <RunOf run={run} />
          </span>
        )}
        {since && (
          <span class="quiet">
            since <Time at={since} />
          </span>
        )}
        {list === "doubts" && <Overdue on={matter.overdue && !item.over} />}
      </header>
      <div class={call ? "sides" : undefined}>
        {list === "alerts" ? <AboutAlert matter={matter} /> : <AboutCall matter={matter} />}
        {call && (
          <Evidence item={item} call={call}>
            {list === "doubts" && <Errands desk={desk} matter={matter} over={item.over} />}
          </Evidence>
        )}
      </div>
      <Decide desk={desk} item={item} />
    </article>
  );
}
