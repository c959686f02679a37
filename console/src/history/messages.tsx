// A transcript's messages, with each tool call beside its result.
import type { VNode } from "preact";
import { get } from "../api";
import { spelled } from "../json";
import { PAGE_ITEMS_MAX } from "../limits";
import { momentLink, runLink } from "../route";
import { Sought, Text, wordsOf } from "../text";
import type { Message, ToolCall, Transcript, TranscriptPage } from "../types";
import { Blocks, Value } from "../value";
import { Badge, Fold } from "../widgets";
import { Virtual } from "../virtual";

/** `limit` messages from `offset`, or the last ones. With no `at` they are the latest. */
export const transcript = (
  run: string,
  query: { at?: number; offset?: number; limit: number },
  signal: AbortSignal,
): Promise<TranscriptPage> => get(["runs", run, "transcript"], query, signal);

interface Item {
  message: Message;
  intent?: ToolCall;
}

async function items(
  run: string,
  at: number | undefined,
  [offset, limit, signal]: [number, number, AbortSignal],
): Promise<Item[]> {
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
    for (const block of content)
      if (block.type === "tool_call") intents.set(block.call, block);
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

function Entry({
  run,
  item,
  chosen,
}: {
  run: string;
  item: Item;
  chosen: boolean;
}): VNode {
  const { message, intent } = item;
  const { seq, role, state, summary, content } = message;
  const late = role === "user" && message.call;
  const name = summary
    ? "summary"
    : late
      ? `late outcome of ${message.call}`
      : role;
  return (
    <article class={`message ${role}${chosen ? " chosen" : ""}`}>
      <header class="row">
        <strong>
          <Text text={intent?.tool ?? name} />
        </strong>
        {state && <Badge state={state} />}
        {summary && seq > 1 && (
          <a href={runLink(run, { at: seq - 1 })}>See what it replaced</a>
        )}
        {seq > 0 ? (
          <a
            class="seq"
            href={momentLink(run, seq)}
            title="The run as it stood here"
          >
            #{seq}
          </a>
        ) : (
          <span class="seq">inherited</span>
        )}
      </header>
      {intent && <Value json={spelled(intent, "input")} />}
      <div
        class={
          role === "tool"
            ? `result${message.stand_in ? " quiet" : ""}`
            : undefined
        }
      >
        <Blocks
          content={content}
          prose={role !== "tool"}
          markdown={role === "assistant"}
        />
      </div>
    </article>
  );
}

export function Messages(props: {
  run: string;
  at?: number;
  revision?: number;
  total: number;
  start: number | "top" | "end";
  q?: string;
}): VNode {
  const { run, at, start } = props;
  if (!props.total) {
    return (
      <p class="quiet">
        There are no messages here. Calls that a program made by itself are on{" "}
        <a href={runLink(run, { tab: "timeline", at })}>the timeline</a>.
      </p>
    );
  }
  return (
    <Virtual
      key={`${start} ${props.q}`}
      label="Messages"
      count={props.total}
      height={130}
      start={start}
      revision={[at, props.revision]}
      load={(...page) => items(run, at, page)}
      draw={(item, index) => (
        <Sought.Provider
          key={item.message.seq}
          value={index === start ? wordsOf(props.q) : null}
        >
          <Entry run={run} item={item} chosen={index === start} />
        </Sought.Provider>
      )}
    />
  );
}

/** What a model gets beside the messages. */
export function Preamble({ of: { system, tools } }: { of: Transcript }): VNode {
  return (
    <div class="preamble">
      {system ? (
        <Fold title="System prompt">
          <Blocks content={system} prose />
        </Fold>
      ) : (
        <span class="quiet">No system prompt was recorded. </span>
      )}
      {tools.length ? (
        <Fold title={`Tools: ${tools.length}`}>
          {tools.map((tool, i) => (
            <Fold title={<Text text={tool.name} />}>
              <Value json={spelled(tools, String(i))} />
            </Fold>
          ))}
        </Fold>
      ) : (
        <span class="quiet">No tools were recorded.</span>
      )}
    </div>
  );
}
