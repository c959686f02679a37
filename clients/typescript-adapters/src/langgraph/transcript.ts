// The `messages` channel as user messages and model turns. It is for people: no replay reads it.
import { AIMessage, BaseMessage, HumanMessage } from "@langchain/core/messages";
import type { NewEvent } from "oncelog";

import { nameOf } from "./pieces.js";

/** The messages of a state, or of a list that is the state. */
export function messagesOf(state: unknown): BaseMessage[] {
  const list = Array.isArray(state) ? state : (state as { messages?: unknown } | null)?.messages;
  return Array.isArray(list) ? list.filter((each) => BaseMessage.isInstance(each)) : [];
}

function turn(id: string, message: AIMessage, intents: NewEvent[]): NewEvent[] {
  const { text, usage_metadata: used, response_metadata: about } = message;
  const { cache_read = 0, cache_creation: cache_write = 0 } = used?.input_token_details ?? {};
  const usage = used && {
    input: Math.max(0, used.input_tokens - cache_read - cache_write),
    output: used.output_tokens,
    cache_read,
    cache_write,
  };
  const model = [about.model_name, about.model].find((name) => name && typeof name === "string");
  const stop = intents.length > 0 ? "tools" : "end";
  return [
    { id, type: "model.request", data: { model, proceed: true } },
    ...(text ? [{ id: `${id}:output`, type: "model.output", data: { content: text } }] : []),
    ...intents,
    { id: `${id}:done`, type: "model.done", data: { stop, usage } },
  ];
}

/**
 * The events for what is not yet `told`, one list for each message. A last message that asks for
 * tools waits for its `intents`, whose ids only the tool node knows.
 */
export function untold(
  messages: BaseMessage[],
  told: ReadonlySet<string>,
  intents: NewEvent[] = [],
): NewEvent[][] {
  const found = new Map<string, NewEvent[]>();
  for (const [index, message] of messages.entries()) {
    const id = `message:${nameOf(message.id ?? `${index} ${message.type} ${message.text}`)}`;
    const last = index === messages.length - 1;
    if (told.has(id)) continue;
    if (HumanMessage.isInstance(message)) {
      found.set(id, [{ id, type: "user.message", data: { content: message.text || "(no text)" } }]);
    } else if (AIMessage.isInstance(message)) {
      if (last && message.tool_calls?.length && intents.length === 0) continue;
      found.set(id, turn(id, message, last ? intents : []));
    }
  }
  return [...found.values()];
}
