// A tool's input and a message's content, laid out for reading.
import type { VNode } from "preact";
import { useContext, useMemo } from "preact/hooks";
import { diffOf } from "./content/diff";
import { Folded } from "./content/opened";
import { standsFor } from "./content/selection";
import { compact, field } from "./format";
import { type Member, members, parse, pretty, spelled } from "./json";
import { download } from "./take";
import { Exact, Long, Sought, Text } from "./text";
import type { Message } from "./types";

/** What the common coding agents call the two sides of an edit. */
const EDITS = [
  ["old_string", "new_string"],
  ["oldText", "newText"],
  ["old_str", "new_str"],
  ["old_text", "new_text"],
] as const;

const DEPTH_MAX = 4;
const FIELDS_MAX = 50;

function Edit({ before, after }: { before: string; after: string }): VNode {
  return <Long diff text={useMemo(() => diffOf(before, after), [before, after])} />;
}

/** Whether a program packed JSON into this text. JSON on several lines is laid out already. */
function isPacked(text: string): boolean {
  if (!/^[{[]/.test(text) || text.trimEnd().includes("\n")) return false;
  try {
    return members(parse(text) as object).length > 0;
  } catch {
    return false;
  }
}

/** A program's text, as fields if it is JSON. */
function Output({ text, depth = 0 }: { text: string; depth?: number }): VNode {
  const exact = useContext(Exact);
  const packed = useMemo(() => !exact && depth <= DEPTH_MAX && isPacked(text), [text, exact]);
  if (!packed) return <Long text={text} />;
  return (
    <div class={depth ? "packed" : undefined} ref={standsFor(text)}>
      <Value json={text} depth={depth} />
    </div>
  );
}

/** JSON text as named fields, with strings as text and numbers as spelled. */
export function Value({ json, depth = 0 }: { json: string; depth?: number }): VNode {
  const exact = useContext(Exact);
  const value = useMemo(() => parse(json), [json]);
  if (typeof value === "string") {
    // Quotes tell "5" from 5, and show the spaces at a string's ends.
    return exact || !value ? <Long text={`"${value}"`} /> : <Output text={value} depth={depth} />;
  }
  let fields: Member[] = value && typeof value === "object" ? members(value) : [];
  const list = Array.isArray(value);
  const simple = !fields.length || (list && (exact || !/[\\{]/.test(json)));
  if (json.length < 100 && simple) return <Long text={json} />;
  if (!fields.length || fields.length > FIELDS_MAX || depth > DEPTH_MAX) {
    return <Long text={pretty(json)} />;
  }
  const record = value as Record<string, unknown>;
  const edit = exact
    ? undefined
    : EDITS.find((names) => names.every((name) => typeof record[name] === "string"));
  if (edit) fields = fields.filter(([name]) => name !== edit[0] && name !== edit[1]);
  return (
    <dl class="fields">
      {fields.map(([name, text]) => (
        <>
          <dt>
            <Text text={list ? `[${name}]` : name} />
          </dt>
          <dd>
            <Value json={text} depth={depth + 1} />
          </dd>
        </>
      ))}
      {edit && (
        <>
          <dt>edit</dt>
          <dd>
            <Edit before={field(record, edit[0])} after={field(record, edit[1])} />
          </dd>
        </>
      )}
    </dl>
  );
}

type Block = Message["content"][number];
export type Shown = string | Block[];

const blocksOf = (content: Shown): Block[] =>
  typeof content === "string" ? [{ type: "text", text: content }] : content;

/** The text blocks, exactly, with a line break between two. */
export const textOf = (content: Shown): string =>
  blocksOf(content)
    .flatMap((block) => (block.type === "text" ? [block.text] : []))
    .join("\n");

function Media({ media_type: type, data }: Extract<Block, { type: "media" }>): VNode {
  const name = `${type}, ${compact(Math.floor(data.replace(/=+$/, "").length * 0.75))} bytes`;
  const save = (): void => {
    const bytes = Uint8Array.from(atob(data), (byte) => byte.charCodeAt(0));
    download(`media.${/\/(\w+)/.exec(type)?.[1] ?? "bin"}`, bytes);
  };
  return (
    <figure class="media">
      {/^image\/(png|jpeg|gif|webp)$/.test(type) && (
        <img alt={name} src={`data:${type};base64,${data}`} />
      )}
      <figcaption class="quiet">
        <Text text={name} />{" "}
        <button class="small" onClick={save}>
          Save
        </button>
      </figcaption>
    </figure>
  );
}

function Opaque({
  block,
  name,
}: {
  block: Extract<Block, { type: "opaque" }>;
  name: string;
}): VNode {
  const exact = useContext(Exact);
  const inner = Object(block.block) as object;
  const thought = ["thinking", "summary", "subject", "description"]
    .map((name) => field(inner, name))
    .filter(Boolean)
    .join("\n\n");
  const title = thought
    ? `Thinking: ${thought.slice(0, 200).replaceAll("**", "")}`
    : `A block that only ${block.format} reads`;
  return (
    <Folded name={name} class="thought" title={<Text text={title} />}>
      {thought && !exact ? (
        <Long text={thought} markdown />
      ) : (
        <Value json={spelled(block, "block") || "null"} />
      )}
    </Folded>
  );
}

/** Content: a tool's by default, a person's with `prose`, and a model's with `markdown`. */
export function Blocks(props: { content: Shown; prose?: boolean; markdown?: boolean }): VNode {
  const { prose, markdown } = props;
  const draw = (block: Block, i: number): VNode | null => {
    if (block.type === "tool_call") return null; // It is shown with its result.
    if (block.type === "media") return <Media {...block} />;
    if (block.type === "opaque") {
      // The index skips these, so a word in one is not the match.
      return (
        <Sought.Provider value={null}>
          <Opaque block={block} name={`block ${i}`} />
        </Sought.Provider>
      );
    }
    if (!prose && !markdown) return <Output text={block.text} />;
    return <Long text={block.text} prose markdown={markdown} />;
  };
  return <>{blocksOf(props.content).map(draw)}</>;
}
