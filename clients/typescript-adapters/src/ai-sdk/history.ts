// The program keeps the messages, and the log the calls. Before a request they must agree.
import {
  AwaitingApproval,
  CallError,
  type CallView,
  InDoubt,
  type NewEvent,
  type Run,
  stringifyJson,
} from "oncelog";

import { intentsOf } from "./intents.js";
import type { Prompt, ToolResult } from "./types.js";

/** The result of a call that is done, whether its tool, a probe or a person supplied it. */
export function outputOf({ content, value }: Pick<CallView, "content" | "value">): unknown {
  if (value !== undefined) return value;
  if (!Array.isArray(content)) return content ?? "Done.";
  return content.map((block) => (block.type === "text" ? block.text : "")).join("");
}

export function wordsOf(output: unknown): string {
  return typeof output === "string" ? output : stringifyJson(output);
}

export function cancellation(call: string, attempt: number, reason: string): NewEvent {
  const data = { call, attempt, outcome: "cancelled", reason };
  return { id: `${call}.cancelled`, type: "tool.settled", data };
}

function unfinished(run: Run, call: CallView): Error {
  if (call.state === "maybe_done") return new InDoubt(run.id, call);
  if (call.state === "awaiting_approval") return new AwaitingApproval(run.id, call);
  return new CallError(
    run.id,
    call,
    "has no result, so the model cannot be asked again. Run its exchange again, answer the SDK's " +
      "request for approval, or drop it with `oncelog settle RUN CALL cancelled`",
  );
}

/**
 * Cancels the open calls that the SDK's approval has denied, and throws at any other. Gives the
 * prompt with the real result in place of an error for each call that is done: a chat may have kept
 * the error of a doubt that was since settled, and the model would try again.
 */
export async function reconcile(run: Run, open: CallView[], prompt: Prompt): Promise<Prompt> {
  const results = prompt
    .flatMap((message) => (message.role === "tool" ? message.content : []))
    .filter((part) => part.type === "tool-result");
  const errors = results.filter(({ output }) => /^(error-|execution-denied)/.test(output.type));
  const ofModel = open.filter(
    (call) => call.turn !== undefined && !call.rewound && !call.gone_past,
  );
  if (ofModel.length === 0 && errors.length === 0) return prompt;

  const intents = await intentsOf(run);
  const left: CallView[] = [];
  for (const call of ofModel) {
    const id = intents.find((intent) => intent.call === call.call)?.toolCallId;
    const output = results.findLast(({ toolCallId }) => toolCallId === id)?.output;
    if (output?.type === "execution-denied" && call.state !== "maybe_done") {
      await run.append([cancellation(call.call, call.attempt, output.reason || "It was denied.")]);
    } else {
      left.push(call);
    }
  }
  const first = left.find(({ state }) => state === "maybe_done") ?? left[0];
  if (first) throw unfinished(run, first);

  const mended = new Map<unknown, ToolResult>();
  for (const error of errors) {
    const same = ({ toolCallId }: { toolCallId: unknown }): boolean =>
      toolCallId === error.toolCallId;
    const [told, made] = [results.filter(same), intents.filter(same)];
    // With an id that was used again, only a whole history says which call is meant.
    if (told.length !== made.length) continue;
    const { call } = made[told.indexOf(error)]!;
    const view = await run.client.getCall(run.id, call, { signal: run.signal });
    if (view.state !== "done" || view.tool !== error.toolName) continue;
    mended.set(error, { ...error, output: { type: "text", value: wordsOf(outputOf(view)) } });
  }
  return prompt.map((message) =>
    message.role === "tool"
      ? { ...message, content: message.content.map((part) => mended.get(part) ?? part) }
      : message,
  );
}
