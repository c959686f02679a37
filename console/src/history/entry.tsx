// Draws one entry of the history.
import type { VNode } from "preact";
import { useContext } from "preact/hooks";
import { Folded, Within } from "../content/opened";
import { field } from "../format";
import { runLink } from "../route";
import { Long, Text } from "../text";
import type { Content, Event } from "../types";
import { Blocks, textOf } from "../value";
import { CallCard } from "./call";
import { Card, framed, Marked, Scene, Stamp, type Standing } from "./card";
import type { AnswerEntry, Entry, StreamEntry } from "./entries";
import { Notice } from "./notices";

function Said({ event, standing }: { event: Event; standing: Standing }): VNode {
  const content = event.data.content as Content;
  const author = field(event.data, "author");
  return (
    <Card
      standing={standing}
      kind={author ? "user authored" : "user"}
      title={author || "user"}
      notes={author && <span class="quiet">as the user</span>}
      stamp={<Stamp event={event} />}
      copy={textOf(content)}
    >
      <Marked of={[event]}>
        <Blocks content={content} prose />
      </Marked>
    </Card>
  );
}

function Answer({ entry, standing }: { entry: AnswerEntry; standing: Standing }): VNode {
  const { run, at } = useContext(Scene);
  const [first] = entry.events;
  const contents = entry.events.map(({ data }) => data.content as Content);
  const redacted = entry.events.some((event) => event.redacted);
  return (
    <Card
      standing={standing}
      kind="assistant"
      title={entry.model || "assistant"}
      stamp={
        <>
          <Stamp event={{ ...first, redacted }} />
          <a href={runLink(run, { tab: "sent", seq: first.seq, at })}>Request</a>
        </>
      }
      copy={contents.map(textOf).filter(Boolean).join("\n")}
    >
      {entry.events.map((event, i) => (
        <Marked of={[event]}>
          <Within.Provider value={`output ${event.seq}`}>
            <Blocks content={contents[i]!} markdown />
          </Within.Provider>
        </Marked>
      ))}
    </Card>
  );
}

function Compaction({ event, standing }: { event: Event; standing: Standing }): VNode {
  const { run, at } = useContext(Scene);
  const summary = event.data.summary as Content;
  const through = Number(event.data.through);
  return (
    <Card
      standing={standing}
      kind="compaction"
      title="Compaction"
      stamp={<Stamp event={event} />}
      copy={textOf(summary)}
    >
      <p class="quiet">
        From here on, the model sees this summary
        {through < 0 && " in place of inherited messages"}
        {through > 0 && (
          <>
            {" "}
            in place of the messages through{" "}
            <a href={runLink(run, { seq: through, at })}>#{through}</a>
          </>
        )}
        .
      </p>
      <Marked of={[event]}>
        <Blocks content={summary} markdown />
      </Marked>
    </Card>
  );
}

/** Text that stands is folded, since its turn or its call has the answer. */
function Stream({ entry, standing }: { entry: StreamEntry; standing: Standing }): VNode {
  const { events, kept } = entry;
  const call = field(events[0].data, "call");
  const text = events.map(({ data }) => field(data, "text")).join("");
  const source = call ? `call ${call}` : "the model";
  const stamp = <Stamp event={{ ...events[0], redacted: events.some((e) => e.redacted) }} />;
  if (kept) {
    return (
      <div {...framed("minor", standing)}>
        <Folded name="text" title={<Text text={`Streamed by ${source}`} />} open={standing.chosen}>
          <Long text={text} prose={!call} />
        </Folded>
        {stamp}
      </div>
    );
  }
  const [tone, state] = kept === false ? ["warn", "taken back"] : ["busy", "streaming"];
  return (
    <Card
      standing={standing}
      kind="stream"
      title={`Streamed by ${source}`}
      notes={<span class={`badge ${tone}`}>{state}</span>}
      stamp={stamp}
      copy={text}
    >
      <Long text={text} prose={!call} open={kept === undefined} />
    </Card>
  );
}

export function Drawn({ entry, standing }: { entry: Entry; standing: Standing }): VNode {
  if (entry.kind === "call") return <CallCard entry={entry} standing={standing} />;
  if (entry.kind === "answer") return <Answer entry={entry} standing={standing} />;
  if (entry.kind === "stream") return <Stream entry={entry} standing={standing} />;
  const [event] = entry.events;
  if (event.type === "user.message") return <Said event={event} standing={standing} />;
  if (event.type === "compaction") return <Compaction event={event} standing={standing} />;
  return <Notice entry={entry} standing={standing} />;
}
