// One call that the SDK wants run. The client makes its attempts, and asks its probe.
import { randomUUID } from "node:crypto";

import type { ToolExecutionOptions } from "ai";
import {
  type AnyTool,
  AwaitingApproval,
  BadInput,
  type CallView,
  Failed,
  fromInnerStep,
  InDoubt,
  mask,
  OncelogError,
  type Run,
  StepChanged,
  Unreachable,
} from "oncelog";

import type { Exchange } from "./exchange.js";
import { outputOf, wordsOf } from "./history.js";
import { intentsOf } from "./intents.js";
import { hashOf } from "./prompt.js";

/** What the model may read. It is made from the log alone, so that a replay has the same words. */
type End = { call: CallView; output: unknown } | { error: Error };

// A call that the SDK's own approval held is run by the next exchange, before its first request.
async function find(exchange: Exchange, toolCallId: string): Promise<string> {
  const before = exchange.position ?? (await exchange.findNext())?.seq ?? Infinity;
  const found = (await intentsOf(exchange.run)).findLast(
    (intent) =>
      intent.toolCallId === toolCallId &&
      intent.seq < before &&
      !intent.call.startsWith(`${exchange.nextId}.`),
  );
  if (found) return found.call;
  throw new OncelogError(
    `no recorded response has the call ${JSON.stringify(toolCallId)}, so it was not run. Give the ` +
      "SDK the model that guard hands back, and answer an approval in an exchange of its own",
  );
}

// The log, and whoever approves the call, must see what runs.
async function checkSame(call: CallView, tool: AnyTool, given: unknown): Promise<void> {
  const parsed = await tool.input?.["~standard"].validate(structuredClone(call.input));
  const same = parsed && "value" in parsed && hashOf(parsed.value) === hashOf(given);
  if (call.tool === tool.name && (same || call.changed)) return;
  throw new StepChanged(
    `the SDK would run the call ${JSON.stringify(call.call)} with another tool or input than the ` +
      "model gave. Refine an input in the tool's schema, which must give the same value each time",
  );
}

/** An error of a tool that does no harm is the model's to read, as it is without oncelog. */
function lenient(tool: AnyTool, signal: AbortSignal | undefined): AnyTool {
  const { notDone = [] } = tool;
  const isPlain = (error: unknown): boolean => {
    if (error instanceof OncelogError || fromInnerStep(error) || signal?.aborted) return false;
    if (typeof notDone === "function") return !notDone(error);
    return !notDone.some((type) => error instanceof type);
  };
  const run: AnyTool["run"] = async (input, current) => {
    try {
      return await tool.run(input, current);
    } catch (cause) {
      if (!isPlain(cause)) throw cause;
      throw new Failed(cause instanceof Error ? cause.message : String(cause), { cause });
    }
  };
  return { ...tool, run };
}

function errorOf({ state, content, reason }: CallView): Error | undefined {
  const why = reason ? ` ${reason}` : "";
  if (state === "cancelled") return new Error(`This call was cancelled, and did not run.${why}`);
  if (state === "abandoned") return new Error(`Nobody knows whether this call happened.${why}`);
  if (state !== "failed") return undefined;
  return new Failed(wordsOf(outputOf({ content: content ?? reason ?? "It failed." })));
}

// An approver's input that the tool does not take goes back to a person.
async function holdAgain(run: Run, call: string, cause: BadInput): Promise<void> {
  const data = { call, content: mask(cause.message) };
  await run.append([{ id: `unfit:${randomUUID()}`, type: "tool.unfit", data }]);
}

/** Throws whatever the model must not read as a result, such as `InDoubt`. */
export async function perform(
  exchange: Exchange,
  tool: AnyTool,
  given: unknown,
  { toolCallId, abortSignal: signal }: ToolExecutionOptions<unknown>,
): Promise<End> {
  const { run } = exchange;
  const id = await find(exchange, toolCallId);
  const read = (): Promise<CallView> => run.client.getCall(run.id, id, { signal: run.signal });
  let call = await read();
  let error = errorOf(call);
  if (error) return { error };

  await checkSame(call, tool, given);
  if (call.repeat === "safe" && !tool.retry) tool = lenient(tool, signal);
  try {
    await run.perform(call, tool, { signal, autoRetry: true });
  } catch (cause) {
    const mayHaveClosed = cause instanceof OncelogError && !(cause instanceof Unreachable);
    if (cause instanceof BadInput && call.may_call) await holdAgain(run, id, cause);
    else if (!mayHaveClosed && !signal?.aborted && !(cause instanceof BadInput)) throw cause;
    call = await read();
    if ((error = errorOf(call))) return { error };
    if (cause instanceof OncelogError) throw cause;
    if (call.state === "maybe_done") throw new InDoubt(run.id, call, { cause });
    throw call.next === "approve" ? new AwaitingApproval(run.id, call, { cause }) : cause;
  }
  call = await read();
  return { call, output: outputOf(call) };
}
