// Calls, their events and alerts in plain words.
import { duration, field, timestamp } from "../format";
import { spelled } from "../json";
import type { Call, Event } from "../types";
import type { Matter } from "./matter";

export const LISTS = { doubts: "Calls in doubt", approvals: "Approvals", alerts: "Alerts" };

const ALERTS: Record<string, [name: string, title: string, meaning: string]> = {
  contradiction: [
    "may have happened twice",
    "An effect may have happened twice",
    "A worker reported success for an attempt that was thought not to have happened, or to have failed. Look for a second effect in the service behind the tool, and undo it there.",
  ],
  overdue: [
    "overdue",
    "A call is overdue",
    "It has had no outcome for longer than its tool allows.",
  ],
  stuck: ["stuck", "A run is stuck", "Five workers in a row failed at it, or made no progress."],
  parked: [
    "parked",
    "A run is parked",
    "Its worker gave it up, as after too many turns. No worker gets it until this is acknowledged or a user writes.",
  ],
  trigger: [
    "trigger stopped",
    "A trigger could not send its message",
    "The alert ends when the trigger is set again or removed.",
  ],
  clock: [
    "clock jumped",
    "The server's clock jumped",
    "Check the clock, and the triggers and time limits that were due meanwhile.",
  ],
  unhealthy: ["unhealthy", "A run is unhealthy", "Its plan keeps outgrowing its work."],
};

export function alertWords(kind: string): { name: string; title: string; meaning: string } {
  const [name, title, meaning] = Object.hasOwn(ALERTS, kind) ? ALERTS[kind]! : [kind, kind, ""];
  return { name, title, meaning };
}

const MARK = "[redacted by oncelog]";

const isRedacted = (call: Call): boolean => spelled(call, "input").includes(MARK);

const said = (lines: unknown[]): string[] =>
  lines.filter((line): line is string => typeof line === "string" && line !== "");

/** What makes this call unlike the others of its tool, so that it needs a look of its own. */
export function cautionsOf(call: Call): string[] {
  const twin = `${call.twin}${call.twin_run ? ` in ${call.twin_run}` : ""}`;
  return said([
    isRedacted(call) &&
      `Part of this input was redacted. If it runs, the tool gets ${MARK} in place of that text.`,
    call.restored &&
      "The store went back in time, so this call may have been made in the part that was lost.",
    call.twin &&
      `An earlier call had the same tool and input: ${twin}. Running this one may repeat its effect.`,
    call.skipped_twin &&
      "The program has skipped that earlier step, as when a deploy renames it. If you approve, the effect happens a second time. Otherwise give the step its old name back, and then refuse this call.",
    call.unfit &&
      "Its tool does not take this input, as when a deploy adds a parameter. Change the input, refuse the call, or approve it again once the code takes it.",
    call.turned_away &&
      "Its last 100 attempts were turned away, and had no effect. An approval allows 100 more.",
    call.foreign_once &&
      "Its once string was taken by another tenant's call, or by a call whose input an approver changed. This action may have happened already, or in another form. If you approve, it runs.",
  ]);
}

/** "Select all" leaves out a call with a caution, and one that a probe found under way. */
export const isRoutine = (matter: Matter): boolean =>
  matter.list === "alerts" ||
  (!cautionsOf(matter.call).length && matter.call.probe?.answer !== "running");

const ANSWERS: Record<string, string> = {
  done: "found that it happened",
  failed: "found that it failed",
  absent: "found no trace of it",
  running: "found it still under way",
  unknown: "could not tell",
};

const probed = (answer: string, sealed: unknown): string =>
  `The probe ${ANSWERS[answer] ?? answer}${sealed ? ", and the tool will refuse a late request" : ""}`;

const sentence = (start: string, rest?: string): string =>
  rest ? `${start}: ${rest}` : `${start}.`;

/** The server's advice for a program or a configuration, at the end of a reason. */
const HOW_TO_END = /; (settle it|make a new call|only a seal .*)$/;

function whatNext(call: Call): string {
  if (call.state === "awaiting_approval") {
    return call.gave_up
      ? "Its retries have run out with no effect. An approval starts them anew."
      : "";
  }
  if (call.gave_up) return "Its retries have run out.";
  if (call.may_call || call.next === "wait_retry") {
    if (call.retry_at) return `Its next attempt is due at ${timestamp(call.retry_at)}.`;
    const limit = call.repeat === "keyed" ? " while its key lasts" : "";
    return `A repeat does no harm${limit}, so the run's next worker may try it again.`;
  }
  if (call.repeat === "unsafe") return "A repeat is not safe, so it is not tried again by itself.";
  return sentence("It is not tried again", call.why?.replace(HOW_TO_END, "."));
}

/** Where a call that waits stands now. It needs no event, and so no scope `read`. */
export function standingOf(call: Call): string[] {
  const { probe, quiet_at, approval_expires_at: expiry } = call;
  const quiet = call.quiet_in_ms && quiet_at;
  return said([
    whatNext(call),
    expiry && `With no decision, it is refused at ${timestamp(expiry)}.`,
    call.error !== undefined && `Last error: ${field(call, "error")}`,
    probe && sentence(probed(probe.answer, probe.sealed), probe.reason?.replace(HOW_TO_END, ".")),
    call.probed_by === "worker" && "The run's next worker will probe it.",
    quiet && `A look from ${timestamp(quiet)} on can settle it.`,
    call.changed && "An approver has changed its input.",
    call.gone_past && "The model has gone on without its result.",
  ]);
}

const RESULTS: Record<string, string> = {
  done: "succeeded",
  failed: "failed",
  not_done: "had no effect",
  unknown: "ended with no clear answer",
};

const DECISIONS: Record<string, string> = {
  done: "said that it happened",
  failed: "said that it failed",
  not_done: "said that it did not happen",
  abandoned: "chose to go on without knowing",
  cancelled: "cancelled it",
  approve: "approved it",
  change: "changed its input",
  refuse: "refused it",
};

const LEASE_ENDS: Record<string, string> = {
  released: "The worker left the run",
  expired: "The worker stopped answering",
  taken: "Another worker took the run over",
};

const HOLDS: Record<string, string> = {
  masked: "part of it was redacted",
  turned_away: "it was always turned away",
  foreign_once: "another call took its once string",
};

function decisionWords(event: Event, previous?: Event): string {
  const { data, id } = event;
  if (id.startsWith("oncelog:expired:")) return "Nobody approved it in time, so it was refused.";
  const byServer = id.startsWith("oncelog:");
  const byProbe = byServer && previous?.type === "tool.probe" && previous.seq === event.seq - 1;
  const person = event.epoch ? "The worker" : (event.actor ?? "Someone");
  const who = byProbe ? "The probe" : byServer ? "The server" : person;
  const what = field(data, "decision") || field(data, "outcome");
  const input = what === "change" ? ` to ${spelled(data, "input")}` : "";
  return sentence(`${who} ${DECISIONS[what] ?? what}${input}`, field(data, "reason"));
}

/** One sentence for an event of a call, given the call's event before it and who wrote it. */
export function eventWords(event: Event, previous?: Event, worker?: string): string {
  const text = (name: string): string => field(event.data, name);
  switch (event.type) {
    case "tool.intent":
      return "The call was asked for.";
    case "tool.call":
      return `${worker ? `The worker ${worker}` : "A worker"} began an attempt.`;
    case "tool.result": {
      const wait = event.data.retry_after_ms;
      const asked = typeof wait === "number" ? `, and was told to wait ${duration(wait)}` : "";
      const outcome = RESULTS[text("outcome")] ?? text("outcome");
      return sentence(`Attempt ${text("attempt")} ${outcome}${asked}`, text("content"));
    }
    case "tool.probe":
      return `${probed(text("answer"), event.data.sealed)}.`;
    case "tool.settled":
    case "tool.approval":
      return decisionWords(event, previous);
    case "tool.unfit":
      return sentence("The tool did not take its input", text("content"));
    case "tool.guarded":
      return text("held")
        ? `It was held for a person, since ${HOLDS[text("held")] ?? text("held")}.`
        : "The worker added a condition to it.";
    case "alert.acknowledged":
      return `${event.actor ?? "Someone"} acknowledged the alert.`;
    case "lease.ended":
      return sentence(
        `${LEASE_ENDS[text("reason")] ?? "The worker left"}, with no result`,
        text("error"),
      );
    default:
      return event.type;
  }
}
