// A transcript's messages as a model gets them, with each tool call beside its result.
import type { VNode } from "preact";
import { useContext } from "preact/hooks";
import { Folded } from "../content/opened";
import { spelled } from "../json";
import { PAGE_ITEMS_MAX } from "../limits";
import { runLink } from "../route";
import { Copy } from "../take";
import { Text } from "../text";
import type { Message, ToolCall, Transcript } from "../types";
import { Blocks, textOf, Value } from "../value";
import { Badge } from "../widgets";
import { Card, Scene, type Standing } from "./card";
import { transcript } from "./record";

export interface Told {
  message: Message;
  /** What a tool's message answers. */
  intent?: ToolCall;
}

export async function messagesOf(
  run: string,
  at: number,
  offset: number,
  limit: number,
  signal: AbortSignal,
): Promise<Told[]> {
  const read = async (offset: number, limit: number): Promise<Message[]> => {
    const found: Message[] = [];
    while (found.length < limit) {
      const query = {
        at,
        offset: offset + found.length,
        limit: limit - found.length,
      };
      const { messages } = await transcript(run, query, signal);
      if (!messages.length) break;
      found.push(...messages);
    }
    return found;
  };
  const messages = await read(offset, limit);
  // A page that begins with results needs the assistant's message that asked for them.
  let before: Message[] = [];
  for (
    let step = 4;
    offset > 0 && messages[0]?.role === "tool";
    step = Math.min(step * 4, PAGE_ITEMS_MAX)
  ) {
    if (before.some(({ role }) => role === "assistant")) break;
    const from = Math.max(0, offset - step);
    before = await read(from, offset - from);
    offset = from;
  }
  const intents = new Map<string | undefined, ToolCall>();
  const note = ({ content }: Message): void => {
    for (const block of content) if (block.type === "tool_call") intents.set(block.call, block);
  };
  before.forEach(note);
  return messages.map((message) => {
    note(message);
    return {
      message,
      intent: message.role === "tool" ? intents.get(message.call) : undefined,
    };
  });
}

export function MessageCard({ told, standing }: { told: Told; standing: Standing }): VNode {
  const { run, at } = useContext(Scene);
  const { message, intent } = told;
  const { seq, role, state, summary, content } = message;
  const late = role === "user" && message.call;
  const name = summary ? "summary" : late ? `late outcome of ${message.call}` : role;
  const tools = content.flatMap((block) => (block.type === "tool_call" ? [block.tool] : []));
  const notes = state ? (
    <Badge state={state} />
  ) : (
    tools.length > 0 && (
      <span class="quiet">
        calls <Text text={tools.join(", ")} />
      </span>
    )
  );
  // A summary has the seq of the last message that it stands for, and is not that event.
  const link = seq > 0 && !summary && <a href={runLink(run, { seq, at })}>#{seq}</a>;
  return (
    <Card
      standing={standing}
      kind={summary ? "compaction" : role}
      title={intent?.tool ?? name}
      notes={notes}
      stamp={<span class="stamp">{link}</span>}
      copy={textOf(content)}
      copyLabel={role === "tool" ? "Copy result" : undefined}
    >
      {intent && <Value json={spelled(intent, "input")} />}
      {role === "tool" ? (
        <div class={message.stand_in ? "step result quiet" : "step result"}>
          <Blocks content={content} />
        </div>
      ) : (
        <Blocks content={content} prose markdown={role === "assistant" || summary} />
      )}
    </Card>
  );
}

/** What a model gets beside the messages. */
export function Preamble({ of: { system, tools } }: { of: Transcript }): VNode {
  return (
    <div class="preamble">
      {system ? (
        <Folded name="system" title="System prompt">
          <Copy text={textOf(system)} />
          <Blocks content={system} prose />
        </Folded>
      ) : (
        <span class="quiet">No system prompt was recorded. </span>
      )}
      {tools.length ? (
        <Folded name="tools" title={`Tools: ${tools.length}`}>
          {tools.map((tool, i) => (
            <Folded name={`tool ${i}`} title={<Text text={tool.name} />}>
              <Value json={spelled(tools, String(i))} />
            </Folded>
          ))}
        </Folded>
      ) : (
        <span class="quiet">No tools were recorded.</span>
      )}
    </div>
  );
}
