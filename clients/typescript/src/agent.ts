// The agent loop. It keeps no state of its own: the run's cursor says what comes next.
import { randomUUID } from "node:crypto";

import { InDoubt, quote, TooManyTurns } from "./errors.js";
import type { JsonObject } from "./json.js";
import type { Run } from "./run.js";
import { type AnyTool, BadInput, definitionOf } from "./tool.js";
import { pause } from "./transport.js";
import type { CallView, Content, Format, Message } from "./types.js";

export interface AgentOptions<Body = JsonObject> {
  /** The user's message. Leave it out to answer what the run already holds. */
  prompt?: Content;
  format: Format;
  /** Sends `body`, with your model's name and settings, and returns the provider's response. */
  model: (body: Body, options: { signal: AbortSignal }) => PromiseLike<object>;
  tools?: readonly AnyTool[];
  system?: Content;
  /** Tell the model of a call in doubt and go on, where the loop would throw `InDoubt`. */
  proceed?: boolean;
  /** The most turns that this call of the loop may take. Default: 100. */
  maxTurns?: number;
  compact?: {
    /** Compact once the transcript is estimated at more than this. */
    aboveTokens: number;
    /** About how much of its end stays as it is. */
    keepTokens: number;
    /** Gets the older part as a request body, and returns what replaces it. */
    summarize: (body: Body, options: { signal: AbortSignal }) => PromiseLike<Content>;
  };
}

export function checkOptions<Body>({ tools = [], compact }: AgentOptions<Body>): void {
  if (new Set(tools.map((tool) => tool.name)).size < tools.length) {
    throw new TypeError("two tools have the same name");
  }
  if (compact && !(compact.keepTokens >= 0 && compact.keepTokens < compact.aboveTokens)) {
    throw new TypeError("keepTokens must be from 0 to less than aboveTokens");
  }
}

/** Drives the run until the model has nothing more to do, and returns the text of its answer. */
export async function answer<Body>(run: Run, options: AgentOptions<Body>): Promise<string> {
  const { tools = [], system, maxTurns = 100 } = options;
  const { agent } = await run.view();
  await run.configure({
    agent: { ...agent, system: system ?? agent?.system, tools: tools.map(definitionOf) },
  });

  for (let turns = 0; ;) {
    run.signal.throwIfAborted();
    const { cursor, calls } = await run.view();
    if (cursor.next === "ended" && run.epoch !== undefined) {
      await run.client.renew(run.id, run.epoch); // Someone else ended it, so this throws Fenced.
    }
    if (cursor.next === "wait_model") {
      // The model's function threw, and the loop was called again.
      await run.append([
        { id: `turn:${randomUUID()}`, type: "model.done", data: { stop: "error" } },
      ]);
      continue;
    }
    if (cursor.next !== "call_model") {
      const { messages } = await run.client.transcript(run.id);
      // The cursor also counts the program's own steps, which are not the loop's to run.
      const shown = new Set(messages.map((message) => message.call));
      const open = calls.filter(
        (call) => shown.has(call.call) && (call.may_call || !call.gone_past),
      );
      if (await workOn(run, open, options)) continue;
      const waiting = messages.length > 0 && messages.at(-1)?.role !== "assistant";
      if (cursor.next === "idle" || !waiting) return lastAnswer(messages);
    }
    if (turns++ >= maxTurns) {
      throw new TooManyTurns(`run ${quote(run.id)} has no answer after ${maxTurns} turns`);
    }
    await compactIfLong(run, options);
    await takeTurn(run, options);
  }
}

async function takeTurn<Body>(run: Run, options: AgentOptions<Body>): Promise<void> {
  const { format, model, proceed } = options;
  const id = `turn:${randomUUID()}`;
  const request = { id, type: "model.request", data: proceed ? { proceed } : {} };
  const { transcript } = await run.append([request], { transcript: format });
  const response = await model(transcript as Body, { signal: run.signal });
  await run.append([{ id: `${id}:response`, type: "model.response", data: { format, response } }]);
}

// Runs or probes open calls, side by side. False if there is nothing to do but call the model.
async function workOn(
  run: Run,
  open: CallView[],
  { tools, proceed }: Pick<AgentOptions, "tools" | "proceed">,
): Promise<boolean> {
  const results = await Promise.allSettled(
    open.map((call) =>
      useTool(
        run,
        call,
        tools?.find((tool) => tool.name === call.tool),
      ),
    ),
  );
  for (const result of results) {
    if (result.status === "fulfilled" || (proceed && result.reason instanceof InDoubt)) continue;
    throw result.reason;
  }
  return results.some((result) => result.status === "fulfilled");
}

// Returns once the call is closed, or may be tried again. The model reads the outcome in the log.
async function useTool(run: Run, call: CallView, tool: AnyTool | undefined): Promise<void> {
  try {
    if (!tool) throw new BadInput(`there is no tool named ${quote(call.tool)}`);
    await run.perform(call, tool);
  } catch (error) {
    run.signal.throwIfAborted();
    const now = await run.client.getCall(run.id, call.call);
    if (!["intended", "running", "maybe_done"].includes(now.state)) return;
    if (error instanceof BadInput) return turnDown(run, now, error);
    if (!(error instanceof InDoubt && now.may_call)) throw error;
    // The server's max_attempts bounds these repeats.
    await pause(Math.min(100 * 2 ** now.attempt, 5000), run.signal);
  }
}

// The model reads why its call was not made, and can try again.
async function turnDown(run: Run, view: CallView, cause: BadInput): Promise<void> {
  const { call, attempt, state } = view;
  if (state !== "intended") throw new InDoubt(run.id, view, { cause });
  const data = { call, attempt, outcome: "cancelled", reason: cause.message };
  await run.append([{ id: `settled:${randomUUID()}`, type: "tool.settled", data }]);
}

async function compactIfLong<Body>(
  run: Run,
  { format, compact }: AgentOptions<Body>,
): Promise<void> {
  if (!compact) return;
  const { signal } = run;
  const cut = await run.client.cut<Body>(run.id, {
    keep_tokens: compact.keepTokens,
    format,
    signal,
  });
  if (cut.tokens <= compact.aboveTokens || cut.through === 0) return;
  const data = {
    through: cut.through,
    summary: await compact.summarize(cut.transcript, { signal }),
  };
  await run.append([{ id: `compaction:${randomUUID()}`, type: "compaction", data }]);
}

function lastAnswer(messages: Message[]): string {
  const last = messages.findLast((message) => message.role === "assistant");
  return (last?.content ?? []).map((block) => (block.type === "text" ? block.text : "")).join("");
}
