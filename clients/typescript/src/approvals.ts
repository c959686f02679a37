// What brings a call before a person: its tool's rule, or an input that the tool does not take.
import { randomUUID } from "node:crypto";
import { inspect } from "node:util";

import type { Api } from "./api/index.js";
import { hasCode } from "./errors.js";
import { type Lookup, unlessForbidden } from "./lookup.js";
import { mask } from "./masking.js";
import type { Step } from "./steps.js";
import type { CallView, NewEvent } from "./types.js";

interface Run {
  readonly id: string;
  readonly client: Api;
  append(events: NewEvent[]): Promise<unknown>;
}

/** The `approval` of the step's request. A rule is asked only until the log has its answer. */
export async function approvalOf(
  api: Api,
  run: string,
  lookup: Lookup,
  step: Step,
): Promise<boolean | undefined> {
  const { approval, name } = step.tool;
  if (typeof approval !== "function") return approval;
  const decided = step.ofModel ? isDecided(api, run, step.ofModel, step.signal) : lookup.find(step);
  if (await decided.catch(unlessForbidden)) return undefined;
  const verdict: unknown = await approval(step.parsed);
  if (typeof verdict === "boolean") return verdict;
  throw new TypeError(
    `the approval rule of the tool ${name} must give true or false, not ${inspect(verdict)}`,
  );
}

// A model's intent came without the answer. Its first attempt is a no, and a hold is a yes.
async function isDecided(
  api: Api,
  run: string,
  call: CallView,
  signal: AbortSignal | undefined,
): Promise<boolean> {
  if (call.next === "use_outcome" || (call.attempt > 0 && !call.restored)) return true;
  for await (const { data } of api.events(run, {
    type: "tool.guarded",
    after: call.turn,
    signal,
  })) {
    if (data.call === call.call && data.approval === true) return true;
  }
  return false;
}

/**
 * Reports that the call's tool does not take its input, and gives the call as it then stands. The
 * server cancels it or holds it for a person. Nobody need look at a model's first mistake.
 */
export async function turnDown(run: Run, view: CallView, cause: Error): Promise<CallView> {
  const { call, attempt, next, state } = view;
  const [id, content] = [`unfit:${randomUUID()}`, mask(cause.message)];
  const untouched = next === "approve" && attempt === 0 && !view.unfit && !view.changed;
  let event: NewEvent;
  if (untouched && view.turn !== undefined) {
    const data = { call, attempt, outcome: "cancelled", reason: content };
    event = { id, type: "tool.settled", data };
  } else if (state === "intended" || (state === "maybe_done" && next !== "settle")) {
    event = { id, type: "tool.unfit", data: { call, content } };
  } else {
    return view;
  }
  await run.append([event]).catch((error: unknown) => {
    // A rewind or a person has closed it meanwhile.
    if (!hasCode(error, "wrong_state")) throw error;
  });
  return run.client.getCall(run.id, call);
}
