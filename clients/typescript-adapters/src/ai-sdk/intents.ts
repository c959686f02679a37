// Finds a call in the log by the id that the model gave it.
import type { Run } from "oncelog";

export interface Intent {
  seq: number;
  call: string;
  toolCallId: unknown;
}

// What has been read of each open run. Each look reads on from the one before.
const known = new WeakMap<Run, Promise<Intent[]>>();

async function readOn(run: Run, intents: Intent[] = []): Promise<Intent[]> {
  const query = { type: "tool.intent", after: intents.at(-1)?.seq, signal: run.signal };
  for await (const { seq, id, data } of run.client.events(run.id, query)) {
    intents.push({ seq, call: id, toolCallId: data.provider_id });
  }
  return intents;
}

/** Oldest first. Some providers use an id again in a later response. */
export function intentsOf(run: Run): Promise<Intent[]> {
  const afresh = (): Promise<Intent[]> => readOn(run);
  const next = known.get(run)?.then((intents) => readOn(run, intents), afresh) ?? afresh();
  known.set(run, next);
  return next;
}
