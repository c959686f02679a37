// What the log knows of a call, for the person who decides on it.
import type { VNode } from "preact";
import { events, get } from "../api";
import { callOf, field, gist, ownTime, timestamp } from "../format";
import { spelled } from "../json";
import { useLoad } from "../load";
import { momentLink, runLink } from "../route";
import { Exact, Text } from "../text";
import type { Call, Event } from "../types";
import { Value } from "../value";
import { Badge, Pending } from "../widgets";

/** No route lists one call's events, so this many are read from its intent on, and from the end. */
const REACH = 200;

interface History {
  intent: number;
  lines: { event: Event; words: string }[];
  gap: boolean;
}

async function history(run: string, call: string, signal: AbortSignal): Promise<History> {
  const intent = await get<Event>(["runs", run, "events", call], {}, signal);
  const early = await events(run, { after: intent.seq, limit: REACH }, signal);
  const after = early.at(-1)?.seq ?? intent.seq;
  const late = (await events(run, { after, order: "desc", limit: REACH }, signal)).reverse();
  const leases = await events(run, { type: "lease.began", order: "desc", limit: REACH }, signal);
  const lines = [{ event: intent, words: "" }];
  let unanswered = false;
  for (const event of [...early, ...late]) {
    const own = callOf(event) === call;
    if (own && event.type === "tool.call") {
      const lease = leases.find(({ seq, epoch }) => seq < event.seq && epoch === event.epoch);
      const worker = lease ? `by ${field(lease.data, "worker")}, ` : "";
      const words = event.epoch ? `${worker}epoch ${event.epoch}` : "with no lease";
      lines.push({ event, words: `attempted ${words}` });
      unanswered = true;
    } else if (own) {
      lines.push({ event, words: gist(event) });
      unanswered &&= event.type !== "tool.result";
    } else if (unanswered && ["lease.ended", "run.ended", "run.restored"].includes(event.type)) {
      lines.push({ event, words: `${gist(event)}, with no result` });
      unanswered = false;
    }
  }
  return { intent: intent.seq, lines, gap: !!late[0] && late[0].seq > after + 1 };
}

function Twin({ run, call }: { run: string; call: string }): VNode {
  const twin = useLoad(
    (signal) => get<Call>(["runs", run, "calls", call], {}, signal),
    [run, call],
  );
  return (
    <div class="note warn">
      An earlier call had the same tool and input: <Text text={`${call} in ${run}`} />{" "}
      {twin.value && <Badge state={twin.value.state} />} Running this one may repeat its effect.
      <Pending of={twin} />
    </div>
  );
}

/** Why the call has no outcome, as far as the server knows. */
function Standing({ call }: { call: Call }): VNode {
  const { probe, why, retry_at, quiet_at } = call;
  const lines = [
    call.error !== undefined && `Last error: ${field(call, "error")}`,
    probe &&
      `The probe answered ${probe.answer}${probe.sealed ? ", sealed" : ""}${probe.reason ? `: ${probe.reason}` : "."}`,
    call.probed_by === "worker" &&
      "Its probe is in the worker, which asks it when it next has the run.",
    !!call.quiet_in_ms && quiet_at && `A look from ${timestamp(quiet_at)} on can settle it.`,
    call.gave_up && "Its retries have run out.",
    why && `No new attempt: ${why}.`,
    retry_at &&
      (call.may_call || call.next === "wait_retry") &&
      `Its next attempt is due at ${timestamp(retry_at)}.`,
  ];
  return (
    <>
      {lines.map(
        (line) =>
          line && (
            <p>
              <Text text={line} />
            </p>
          ),
      )}
    </>
  );
}

/** It reads the call's events again when `revision` changes. */
export function Evidence(props: { run: string; call: Call; revision?: unknown }): VNode {
  const { run, call } = props;
  const past = useLoad(
    (signal) => history(run, call.call, signal),
    [run, call.call],
    props.revision,
  );
  return (
    <>
      <div class="asked">
        <Exact.Provider value={true}>
          <Value json={spelled(call, "input")} />
        </Exact.Provider>
      </div>
      {call.twin && <Twin run={call.twin_run ?? run} call={call.twin} />}
      <p class="row quiet">
        <span>
          call <Text text={call.call} />
        </span>
        {!call.recorded && (
          <span>
            key <code class="key">{call.key}</code>
          </span>
        )}
        <span>repeat: {call.repeat}</span>
        {call.attempt > 0 && <span>attempt {call.attempt}</span>}
        {call.once && (
          <span>
            once: <Text text={call.once} />
          </span>
        )}
        {call.changed && <span>an approver changed its input</span>}
        {call.gone_past && <span>the model has gone past it</span>}
        {past.value && <a href={momentLink(run, past.value.intent)}>See what led to it</a>}
      </p>
      <Standing call={call} />
      <Pending of={past} />
      <ol class="history">
        {past.value?.lines.map(({ event, words }) => (
          <li>
            <time>{timestamp(ownTime(event))}</time>
            <a href={runLink(run, { tab: "events", seq: event.seq })}>{event.type}</a>
            <span>
              <Text text={event.actor ? `${words} (token ${event.actor})` : words} />
            </span>
          </li>
        ))}
      </ol>
      {past.value?.gap && (
        <p class="note warn">
          The run has gone on for long, so events of this call may be missing here. The run's Events
          tab has them all.
        </p>
      )}
    </>
  );
}
