// What a query owes to calls that were cut short: their probes, and word to the model of their end.
import { type CallView, InDoubt, type Run, Waiting } from "oncelog";

import { excerptOf, isClosed } from "./endings.js";
import { NotRun, policyOf, toolOf, type ToolPolicies } from "./policies.js";

// Claude Code shows the model 10,000 characters of a hook's context.
const BRIEFED_CALLS_MAX = 15;
const INPUT_CHARS_MAX = 400;

async function doubtsOf(run: Run): Promise<CallView[]> {
  return (await run.view()).calls.filter((call) => call.next === "settle");
}

function refuse(): never {
  throw new NotRun("the model has yet to ask again");
}

/** Asks the tools' probes, or else the server's, and gives the calls that are still in doubt. */
export async function probeDoubts(run: Run, policies?: ToolPolicies): Promise<CallView[]> {
  const doubts = await doubtsOf(run);
  for (const call of doubts) {
    const policy = policyOf(policies, call.tool);
    if (!policy || !policy.probe) {
      await run.client.recover(run.id, { calls: [call.call] });
      continue;
    }
    await run.perform(call, toolOf(call.tool, policy, refuse)).catch((error: unknown) => {
      const kinds = [NotRun, InDoubt, Waiting];
      if (!isClosed({ error }) && !kinds.some((kind) => error instanceof kind)) throw error;
    });
  }
  return doubts.length > 0 ? doubtsOf(run) : [];
}

/**
 * Claude Code tells the model that an unanswered tool use has an unknown outcome, and a model may
 * then do it again in other words. This tells it what the log knows.
 */
export class Briefing {
  /** Whether a call may have closed unknown to the model. */
  due = true;
  #told: string[] = [];

  constructor(private readonly run: Run) {}

  /** It holds no output of a tool, since the model trusts a hook's words more than a tool's. */
  async write(isKnown: (tool: string, input: unknown) => boolean): Promise<string | undefined> {
    if (!this.due) return undefined;
    const lines = [];
    this.#told = [];
    for (const [id, name] of [...(await this.#undelivered())].reverse()) {
      const { tool, input, state } = await this.run.client.getCall(this.run.id, id);
      if ((state !== "done" && state !== "failed") || isKnown(tool, input)) continue;
      const outcome = state === "done" ? "succeeded" : "failed";
      lines.unshift(`- ${tool} ${excerptOf(input, INPUT_CHARS_MAX)} ran and ${outcome}.`);
      if (this.#told.push(name) === BRIEFED_CALLS_MAX) break;
    }
    this.due = lines.length === BRIEFED_CALLS_MAX;
    if (lines.length === 0) return undefined;
    const heading =
      "You may not have seen how these tool calls ended. Do not redo one that succeeded.";
    return [heading, ...lines].join("\n");
  }

  /** The model has read it and ended its turn, so it means any equal call from now on. */
  async deliver(): Promise<void> {
    for (const name of this.#told.splice(0)) await this.run.delivered(name);
  }

  // Each step's name, by its call's id.
  async #undelivered(): Promise<Map<string, string>> {
    const { client, id: run } = this.run;
    const names = new Map<string, string>();
    for await (const { id, data, meta } of client.events(run, { type: "tool.intent" })) {
      if (data.adopt === true) names.set(id, typeof meta?.name === "string" ? meta.name : id);
    }
    for await (const { data } of client.events(run, { type: "tool.delivered" })) {
      names.delete(data.call as string);
    }
    return names;
  }
}
