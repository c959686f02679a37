// What the console shows of a commit. Pi never reads it back.
import type { EntryRecord, StorageWrite } from "@earendil-works/pi-durable";
import type { NewEvent } from "oncelog";

type Message = NonNullable<EntryRecord["model"]>[number];
type Spoken = Extract<Message, { role: "user" | "assistant" }>;

// The commit has the whole text.
const SHOWN_CHARS = 2000;
// The server takes 1,000 events in a batch, and a turn is three.
const SHOWN_MESSAGES = 300;

const STOPS: Record<string, string> = {
  stop: "end",
  toolUse: "tools",
  length: "length",
  deferred: "pause",
};

function textOf({ content }: Spoken): string {
  const parts = typeof content === "string" ? [{ type: "text", text: content } as const] : content;
  const text = parts
    .flatMap((part) => {
      if (part.type === "text") return [part.text];
      if (part.type === "toolCall") return [`[calls ${part.name}]`];
      return part.type === "image" ? ["[image]"] : [];
    })
    .join("\n");
  return text.length > SHOWN_CHARS ? `${text.slice(0, SHOWN_CHARS).toWellFormed()}…` : text;
}

function eventsOf(message: Spoken): [type: string, data: object][] {
  const content = textOf(message);
  if (message.role === "user") return [["user.message", { content }]];
  const { input, output, cacheRead, cacheWrite, cost } = message.usage;
  const usage = { input, output, cache_read: cacheRead, cache_write: cacheWrite };
  // Pi says 0 where it knows no price.
  const cost_usd = cost.total || undefined;
  return [
    ["model.request", { model: message.model, proceed: true }],
    ["model.output", { content }],
    ["model.done", { stop: STOPS[message.stopReason] ?? "error", usage, cost_usd }],
  ];
}

export function transcriptOf(writes: readonly StorageWrite[]): NewEvent[] {
  return writes
    .filter((write) => write.type === "entry")
    .filter(({ value }) => value.kind === "pi.user" || value.kind === "pi.assistant")
    .slice(-SHOWN_MESSAGES)
    .flatMap(({ value: entry }) => {
      const message = entry.model?.[0];
      if (message?.role !== "user" && message?.role !== "assistant") return [];
      const meta = { conversation: entry.conversationId };
      return eventsOf(message).map(([type, data]) => ({
        id: `pi:entry:${entry.id}:${type}`,
        type,
        data,
        meta,
      }));
    });
}
