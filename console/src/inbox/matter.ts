// One thing that needs a person, as a list gave it.
import type { Alert, Call } from "../types";

export type List = "doubts" | "approvals" | "alerts";

interface Common {
  /** It changes with all that a decision rests on, so that no half-made one passes to another. */
  id: string;
  run: string;
  /** The tool, or the alert's kind. */
  group: string;
  /** Its run's, when it was listed. 0 for an alert. */
  version: number;
  since?: string;
  /** It stands, but is not offered a card in this view. */
  aside?: boolean;
}

export interface CallMatter extends Common {
  list: "doubts" | "approvals";
  call: Call;
  overdue?: boolean;
}

export interface AlertMatter extends Common {
  list: "alerts";
  alert: Alert;
}

export type Matter = CallMatter | AlertMatter;

export interface Listing {
  matters: Matter[];
  /** For a list that was cut short: its last call. */
  cut?: Partial<Record<List, { run: string; step: number }>>;
}

/** Whether the listing would have the matter, if it still stood. Calls go by run, then by step. */
export function covers({ cut }: Listing, matter: Matter): boolean {
  const last = cut?.[matter.list];
  if (!last || matter.list === "alerts") return true;
  return matter.run === last.run ? matter.call.step <= last.step : matter.run < last.run;
}

export function ofCall(run: string, version: number, call: Call, since?: string): CallMatter {
  const { state, attempt, key, hold, twin, skipped_twin, unfit, foreign_once, turned_away } = call;
  const reasons = [twin, skipped_twin, unfit, foreign_once, turned_away];
  const id = JSON.stringify([run, call.call, state, attempt, key, hold, reasons]);
  const list = state === "awaiting_approval" ? "approvals" : "doubts";
  return { id, run, group: call.tool, version, since, list, call };
}

export function ofAlert(alert: Alert): AlertMatter {
  const { kind, run, call, trigger, since } = alert;
  const id = JSON.stringify([kind, run, call, trigger, since]);
  return { id, run, group: kind, version: 0, since, list: "alerts", alert };
}
