// Logged text. It only ever becomes text nodes.
import { type ComponentChildren, createContext, type VNode } from "preact";
import { useContext, useState } from "preact/hooks";
import { count } from "./format";

/** What can hide or reorder text: controls, bidi controls, tags and lone surrogates. */
const DECEPTIVE = /((?![\t\n]|\r\n)[\p{Cc}\p{Cs}\p{Bidi_Control}\u{e0000}-\u{e007f}])/u;
/** Those, and all else that draws nothing or passes for a space. */
export const INVISIBLE = /((?![\t\n ])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])/u;

/** True where a person decides on the text, so that every character of it must show. */
export const Exact = createContext(false);
/** The words of a search, to mark. */
export const Sought = createContext<RegExp | null>(null);

const bare = (text: string): string => text.normalize("NFD").replace(/\p{M}/gu, "");

/** The accented forms of each Latin, Greek and Cyrillic letter, which the index takes as equal. */
const ACCENTED = new Map<string, string>();
for (let code = 0xc0; code < 0x2000; code++) {
  const letter = String.fromCharCode(code);
  const base = bare(letter).toLowerCase();
  if (letter.normalize("NFD") !== letter && /\p{Ll}/u.test(letter)) {
    ACCENTED.set(base, (ACCENTED.get(base) ?? "") + letter);
  }
}

/** A letter or digit of a script that sets its words apart. */
const SPACED = /[\p{sc=Latin}\p{sc=Greek}\p{sc=Cyrillic}\d]/u;

/** Matches the query's words as the index does: whole, in any case, and with any accents. */
export function wordsOf(query = ""): RegExp | null {
  const words = query.match(/[\p{L}\p{N}][\p{L}\p{N}\p{M}]*\*?|\p{Extended_Pictographic}/gu);
  const loose = (letter: string): string => {
    const base = bare(letter).toLowerCase();
    return ACCENTED.has(base) ? `[${base}${ACCENTED.get(base)}]\\p{M}*` : letter;
  };
  const patterns = words
    ?.sort((a, b) => b.length - a.length)
    .map((word) => {
      const letters = word.replace("*", "").replace(/\P{M}\p{M}*/gu, loose);
      const before = SPACED.test(word.charAt(0)) ? `(?<!${SPACED.source})` : "";
      const after = SPACED.test(bare(word).slice(-1)) ? `(?!${SPACED.source})` : "";
      return before + letters + after;
    });
  return patterns ? new RegExp(`(${patterns.join("|")})`, "iu") : null;
}

/** Splits by a pattern with one group, and draws the matches and the rest apart. */
const split = (
  text: string,
  pattern: RegExp,
  match: (part: string) => ComponentChildren,
  rest: (part: string) => ComponentChildren,
): ComponentChildren => text.split(pattern).map((part, i) => (i % 2 ? match(part) : rest(part)));

export function Text({ text }: { text: string }): VNode {
  const sought = useContext(Sought);
  const hidden = useContext(Exact) ? INVISIBLE : DECEPTIVE;
  const code = (character: string): VNode => (
    <span class="unseen" title="A character that would not show">
      U+{character.codePointAt(0)!.toString(16).toUpperCase().padStart(4, "0")}
    </span>
  );
  const marked = (part: string): ComponentChildren =>
    sought ? split(part, sought, (word) => <mark>{word}</mark>, String) : part;
  return <>{split(text, hidden, code, marked)}</>;
}

function Diff({ text }: { text: string }): VNode {
  const kind = (line: string): string =>
    /^(\+\+\+ |--- |@@|\*\*\* |diff )/.test(line)
      ? "quiet"
      : ({ "+": "added", "-": "removed" }[line.charAt(0)] ?? "");
  return (
    <>
      {text.split(/(?<=\n)/).map((line) => (
        <span class={`line ${kind(line)}`}>
          <Text text={line} />
        </span>
      ))}
    </>
  );
}

/** Sets Markdown's code, bold and headings apart. Its links and images stay as they were typed. */
function Prose({ text }: { text: string }): VNode {
  const plain = (part: string): VNode => <Text text={part} />;
  const styled = (part: string): VNode => {
    if (part.startsWith("```")) return <code class="block">{plain(part)}</code>;
    if (part.startsWith("`")) return <code>{plain(part.slice(1, -1))}</code>;
    return <strong>{plain(part.startsWith("#") ? part : part.slice(2, -2))}</strong>;
  };
  const pattern = /(^```[^]*?^```$|`[^`\n]+`|\*\*[^*`\n]+\*\*|^#{1,6} .+$)/m;
  return <>{split(text, pattern, styled, plain)}</>;
}

/** Each press shows this many more characters, so that 16 MiB cannot freeze the page. */
const STEP = 100_000;

/** Text of any length, folded after some lines unless a sought word or a decision needs it. */
export function Long(props: { text: string; prose?: boolean; diff?: boolean }): VNode {
  const { text, prose } = props;
  const sought = useContext(Sought);
  const exact = useContext(Exact);
  const [steps, setSteps] = useState(exact || sought?.test(text) ? 1 : 0);
  const lines = prose ? 24 : 8;
  const head = text.slice(0, lines * 120).split("\n", lines);
  let end = steps ? steps * STEP : head.join("\n").length;
  if (text.length - end < 100 && !text.includes("\n\n", end)) end = text.length;
  const diff = props.diff ?? /^(\*\*\* Begin Patch|diff --git |@@ -\d)/m.test(text.slice(0, 400));
  const Body = prose ? Prose : diff ? Diff : Text;
  return (
    <div class={prose ? "prose" : "mono"}>
      <Body text={text.slice(0, end)} />
      {(end < text.length || (steps > 0 && !exact && head.length === lines)) && (
        <button class="more" onClick={() => setSteps(end < text.length ? steps + 1 : 0)}>
          {end < text.length ? `Show more (${count(text.length - end)} characters)` : "Show less"}
        </button>
      )}
    </div>
  );
}
