// Reads Claude Code's session entries, whose shape the SDK does not declare.
import type { SessionStoreEntry } from "@anthropic-ai/claude-agent-sdk";

interface Block {
  type?: string;
  text?: unknown;
  id?: string;
  tool_use_id?: string;
}

export interface Message {
  id?: string;
  model?: string;
  content?: string | (Block | null)[];
  stop_reason?: string | null;
  usage?: {
    input_tokens?: number;
    output_tokens?: number;
    cache_read_input_tokens?: number;
    cache_creation_input_tokens?: number;
    cache_creation?: { ephemeral_1h_input_tokens?: number } | null;
    server_tool_use?: { web_search_requests?: number } | null;
  };
}

/** What the model was given for a tool use. An interrupted tool may have run, and a denied one not. */
export interface Answer {
  toolUse: string;
  kind: "result" | "denial" | "interruption";
}

function blocksOf(entry: SessionStoreEntry, type: string): Block[] {
  const content = (entry.message as Message | undefined)?.content;
  const blocks = typeof content === "string" ? [{ type: "text", text: content }] : content;
  return Array.isArray(blocks)
    ? blocks.filter((block): block is Block => block?.type === type)
    : [];
}

export function textsOf(entry: SessionStoreEntry): { type: "text"; text: string }[] {
  return blocksOf(entry, "text").flatMap(({ text }) =>
    typeof text === "string" ? [{ type: "text", text }] : [],
  );
}

export function toolUsesOf(entry: SessionStoreEntry): string[] {
  return blocksOf(entry, "tool_use").flatMap(({ id }) => id ?? []);
}

export function answersOf(entry: SessionStoreEntry): Answer[] {
  const { toolDenialKind: denial, toolCallEnded: ended } = entry;
  let kind: Answer["kind"] = (denial ?? ended) === undefined ? "result" : "interruption";
  if (denial === "permission-rule" && ended === undefined) kind = "denial";
  return blocksOf(entry, "tool_result").flatMap(({ tool_use_id: toolUse }) =>
    toolUse ? [{ toolUse, kind }] : [],
  );
}

/** Whether Claude Code wrote this user entry itself, as for a background task that has ended. */
export function isNotice(entry: SessionStoreEntry): boolean {
  const origin = (entry.origin as { kind?: string } | undefined)?.kind ?? "human";
  return origin !== "human" || entry.rowSource === "harness" || entry.isCompactSummary === true;
}
