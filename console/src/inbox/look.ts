// Reads what needs a person: the counts each time, and the lists only when those say so.
import { get } from "../api";
import { PAGE_ITEMS_MAX } from "../limits";
import type { Alert, Doubt, Waiting } from "../types";
import { type CallMatter, type List, type Listing, type Matter, ofAlert, ofCall } from "./matter";

/** The part of the lists that the address names. `name` is a tool, or a kind of alert. */
export interface View {
  list?: List;
  name?: string;
}

export interface Look extends Listing {
  counts: Waiting;
  /** The counts' mark, if it was the same before and after the lists were read. */
  mark?: string;
  /** When it is to be read again, whatever the mark says. */
  until: number;
}

/** A key runs out with no event, and so with no change of the mark. */
const KEYS_CHECKED_MS = 60_000;

const restsOnKey = (matter: Matter): boolean =>
  matter.list === "doubts" && matter.call.repeat === "keyed" && !matter.call.why;

async function listed(
  view: View,
  counts: Waiting,
  mayRead: boolean,
  signal: AbortSignal,
): Promise<Listing> {
  const ofAlerts = view.list === "alerts";
  const cut: Listing["cut"] = {};
  const calls = async (list: CallMatter["list"], wanted: boolean): Promise<CallMatter[]> => {
    if (!wanted || !counts[list].length) return [];
    const query = { tool: ofAlerts ? null : view.name, limit: PAGE_ITEMS_MAX };
    const page = await get<{ calls: Doubt[]; cursor: string | null }>([list], query, signal);
    if (page.cursor) cut[list] = page.calls.at(-1);
    return page.calls.map((call) => ofCall(call.run, call.version, call, call.since));
  };
  // An overdue doubt is one card, also among the alerts.
  const withOverdue = ofAlerts && (view.name ?? "overdue") === "overdue";
  const [doubts, approvals, { alerts }] = await Promise.all([
    calls("doubts", withOverdue || (view.list ?? "doubts") === "doubts"),
    calls("approvals", (view.list ?? "approvals") === "approvals"),
    mayRead && counts.alerts.length
      ? get<{ alerts: Alert[] }>(["alerts"], {}, signal)
      : { alerts: [] },
  ]);
  const doubtOf = new Map(doubts.map((doubt) => [`${doubt.run}\n${doubt.call.call}`, doubt]));
  const others = alerts.map((alert) => {
    const doubt = alert.kind === "overdue" && doubtOf.get(`${alert.run}\n${alert.call}`);
    if (doubt) doubt.overdue = true;
    const inView = ofAlerts ? (view.name ?? alert.kind) === alert.kind : !view.list && !view.name;
    return { ...ofAlert(alert), aside: !!doubt || !inView };
  });
  for (const doubt of doubts) doubt.aside = ofAlerts && !doubt.overdue;
  return { matters: [...doubts, ...approvals, ...others], cut };
}

export async function look(
  view: View,
  mayRead: boolean,
  last: Look | undefined,
  signal: AbortSignal,
): Promise<Look> {
  const count = (): Promise<Waiting> => get(["waiting"], {}, signal);
  const before = await count();
  if (before.mark === last?.mark && Date.now() < last.until) return last;
  const listing = await listed(view, before, mayRead, signal);
  const counts = await count();
  const mark = counts.mark === before.mark ? counts.mark : undefined;
  const until = listing.matters.some(restsOnKey) ? Date.now() + KEYS_CHECKED_MS : Infinity;
  return { ...listing, counts, mark, until };
}
