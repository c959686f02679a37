// What a person may decide of a matter, and the event that says so.
import { pretty, spelled } from "../json";
import { INVISIBLE } from "../text";
import type { Alert, Call, Caller } from "../types";
import type { Matter } from "./matter";

export interface Choice {
  label: string;
  consequence: string;
  type: string;
  data: object;
  /** The text fields of `data` that the person may fill in. */
  asks: ("content" | "reason")[];
  /** JSON text for the person to edit, and to send as `input`. */
  input?: string;
  /** What a mistake costs, if that is a repeated effect. */
  risk?: string;
}

function settlements({ call, attempt, key }: Call): Choice[] {
  const settle = (outcome: string, label: string, consequence: string): Choice => ({
    label,
    consequence,
    type: "tool.settled",
    data: { call, attempt, key, outcome },
    asks: outcome === "done" || outcome === "failed" ? ["content", "reason"] : ["reason"],
  });
  return [
    settle("done", "It happened", "It counts as done, and is not run again."),
    settle("failed", "It failed", "It counts as failed, and is not run again."),
    {
      ...settle("not_done", "It did not happen", "It may be run again."),
      risk: "If it did take effect, or its request is still on its way, the effect happens twice.",
    },
    settle("abandoned", "Go on without knowing", "It stays unknown, and is not run again."),
  ];
}

function approvals(view: Call): Choice[] {
  const decide = (decision: string, label: string, consequence: string): Choice => ({
    label,
    consequence,
    type: "tool.approval",
    // So the decision counts only for the input on the card, and for why it waited then.
    data: { call: view.call, key: view.key, hold: view.hold, decision },
    asks: ["reason"],
  });
  const escape = (text: string): string =>
    text.replace(/[^]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
  return [
    decide("approve", "Approve", "It may run with the input shown."),
    {
      ...decide("change", "Change", "It may run with your input instead."),
      input: pretty(spelled(view, "input")).replace(new RegExp(INVISIBLE, "gu"), escape),
    },
    decide("refuse", "Refuse", "It is cancelled, and the model reads why."),
  ];
}

export const acknowledgement = ({ kind, call }: Pick<Alert, "kind" | "call">): Choice => ({
  label: "Acknowledge",
  consequence:
    kind === "parked"
      ? "The alert ends, and the run is offered to workers again."
      : "The alert ends. Nothing else about the run changes.",
  type: "alert.acknowledged",
  data: { kind, call },
  asks: [],
});

export function choicesOf(matter: Matter): Choice[] {
  if (matter.list !== "alerts") {
    return (matter.list === "doubts" ? settlements : approvals)(matter.call);
  }
  return matter.run && !matter.alert.trigger ? [acknowledgement(matter.alert)] : [];
}

/** Whether the server admits this caller's decisions on that list. */
export const mayDecide = ({ scopes }: Caller, list: Matter["list"]): boolean =>
  scopes.includes("approve") || (list === "alerts" && scopes.includes("write"));
