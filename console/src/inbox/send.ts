// Sends decisions, and notes what came of each.
import { post, Refusal } from "../api";
import { type Choice, choicesOf } from "./choices";
import type { Desk, Draft, Item, Sent } from "./desk";

/** The refusals that say that the matter has moved on. */
const OVERTAKEN = /^(wrong_state|version_conflict|run_ended|erased|no_such_run|no_such_call)$/;
/** The errors after which the same request is to be sent again. */
const RESEND = /^(io|overloaded|unavailable|outcome_unknown|disk_full)$/;
/** How many decisions are under way at once. */
const ABREAST = 12;

/** The append of one decision. Its id makes a resend safe. `draft.input` must be valid JSON. */
export function bodyOf(choice: Choice, draft: Draft = {}): string {
  const typed = choice.asks.map((name) => [name, draft[name] || undefined] as const);
  let data = JSON.stringify({ ...choice.data, ...Object.fromEntries(typed) });
  if (choice.input) data = `${data.slice(0, -1)},"input":${draft.input ?? choice.input}}`;
  // crypto.randomUUID needs HTTPS.
  const id = `console-${crypto.getRandomValues(new Uint32Array(4)).join("-")}`;
  return `{"events":[{"id":"${id}","type":"${choice.type}","data":${data}}]}`;
}

async function deliver(item: Item, sent: Sent): Promise<void> {
  const { run, version } = item.matter;
  const resent = !!sent.error;
  // The same matter may have arisen anew. With a version that the run cannot have, the server only
  // says whether it has the decision already.
  const body = resent && item.over ? `{"expect_version":0,${sent.body.slice(1)}` : sent.body;
  try {
    const reply = await post<{ events: [{ seq: number }] }>(["runs", run, "events"], body);
    item.endedAt = reply.events[0].seq;
    item.sent = { ...sent, state: "recorded", error: undefined };
  } catch (error) {
    const code = error instanceof Refusal ? error.code : undefined;
    const overtaken = !!code && OVERTAKEN.test(code);
    if (overtaken) item.endedAt = version + 1;
    // Any other refusal of a resend says nothing of the first request.
    const refused = overtaken || (!!code && !RESEND.test(code) && !resent);
    item.sent = { ...sent, state: refused ? "refused" : "unanswered", error: error as Error };
  }
}

async function deliverAll(desk: Desk, items: Item[]): Promise<void> {
  desk.changed();
  for (let i = 0; i < items.length; i += ABREAST) {
    await Promise.all(items.slice(i, i + ABREAST).map((item) => deliver(item, item.sent!)));
    desk.see();
    desk.changed();
  }
  desk.decided();
}

/** Decides each open item by an event of its own, which names the attempt and key on its card. */
export function decide(desk: Desk, items: Item[], draft: Draft): void {
  const open = items.filter((item) => item.open);
  for (const item of open) {
    const choice = choicesOf(item.matter).find(({ label }) => label === draft.label)!;
    item.draft = { ...draft };
    item.sent = { label: choice.label, body: bodyOf(choice, draft), state: "sending" };
  }
  void deliverAll(desk, open);
}

/** Sends the same event again for each item that got no answer. */
export function resend(desk: Desk, items: Item[]): void {
  const unanswered = items.filter(({ sent }) => sent?.state === "unanswered");
  for (const { sent } of unanswered) sent!.state = "sending";
  void deliverAll(desk, unanswered);
}
