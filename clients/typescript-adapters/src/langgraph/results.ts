// From what a tool gave LangGraph to what the log keeps, and back.
import { isDeepStrictEqual } from "node:util";

import { type ToolCall, ToolMessage } from "@langchain/core/messages";
import { Command, type CommandParams, isCommand } from "@langchain/langgraph";
import { MemorySaver } from "@langchain/langgraph-checkpoint";
import { type CallView, type JsonObject, stringifyJson } from "oncelog";

export type Output = ToolMessage | Command;

// Older releases of LangGraph export their serializer in no other way.
const { serde } = new MemorySaver();

/** A plain answer is its text. Anything else is serialized. `usual` is its tool's metadata. */
export async function keep(output: Output, usual: unknown): Promise<string | JsonObject> {
  if (!isCommand(output)) {
    const { content, status, metadata } = output;
    const more = output.artifact !== undefined || !isDeepStrictEqual(metadata, usual);
    if (typeof content === "string" && status !== "error" && !more) return content;
  }
  const dump = async (value: unknown): Promise<string> =>
    Buffer.from((await serde.dumpsTyped(value))[1]).toString();
  if (!isCommand(output)) return { langgraph_message: await dump(output) };
  // A command's own JSON leaves out its graph.
  const { graph, update, resume, goto } = output;
  return { langgraph_command: await dump({ graph, update, resume, goto }) };
}

export function answer(
  call: ToolCall,
  content: string,
  status: "success" | "error",
  metadata?: ToolMessage["metadata"],
): ToolMessage {
  return new ToolMessage({
    status,
    content,
    metadata,
    name: call.name,
    tool_call_id: call.id ?? "",
  });
}

/** The output of a call that is done, whether its tool, a probe or a person supplied it. */
export async function restore(
  call: ToolCall,
  { content, value }: CallView,
  metadata: ToolMessage["metadata"],
): Promise<Output> {
  const { langgraph_message: message, langgraph_command: command } = (value ?? {}) as JsonObject;
  if (typeof message === "string") return (await serde.loadsTyped("json", message)) as ToolMessage;
  if (typeof command === "string") {
    return new Command((await serde.loadsTyped("json", command)) as CommandParams<unknown>);
  }
  const said = Array.isArray(content)
    ? content.map((block) => (block.type === "text" ? block.text : "")).join("")
    : (content ?? value ?? "Done.");
  return answer(call, typeof said === "string" ? said : stringifyJson(said), "success", metadata);
}
