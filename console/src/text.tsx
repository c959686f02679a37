// Logged text of any length. It only ever becomes text nodes.
import type { VNode } from "preact";
import { useContext, useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { Exact, Sought, type Stretch, Styled } from "./content/characters";
import { changesIn, isDiff, linesOf } from "./content/diff";
import { Markdown } from "./content/markdown";
import { useOpened } from "./content/opened";
import { standsFor } from "./content/selection";
import { coloured, isTerminal } from "./content/terminal";
import { longest, matchesIn } from "./content/words";
import { count } from "./format";

export { Exact, INVISIBLE, Sought, Text } from "./content/characters";
export { wordsOf } from "./content/words";

/** Each press shows this many more characters, so that 16 MiB cannot freeze the page. */
const STEP = 100_000;

function slice(stretches: Stretch[], from: number, to: number): Stretch[] {
  let at = 0;
  return stretches.flatMap((stretch) => {
    const text = stretch.text.slice(Math.max(0, from - at), Math.max(0, to - at));
    at += stretch.text.length;
    return text ? [{ ...stretch, text }] : [];
  });
}

/** Where a folded text ends: after some lines, unless little would be left. */
function foldOf(text: string, lines: number): number {
  const head = text.slice(0, lines * 120).split("\n", lines);
  const end = head.join("\n").length;
  return text.length - end < 100 && !text.includes("\n\n", end) ? text.length : end;
}

interface Props {
  text: string;
  /** It is in words, so it gets the page's own font. */
  prose?: boolean;
  /** It is a model's words. */
  markdown?: boolean;
  /** Whether it is a diff. By default its first lines tell. */
  diff?: boolean;
  /** It begins unfolded. */
  open?: boolean;
}

/** Text that is folded after some lines, unless a sought word or a decision needs it. */
export function Long({ text, markdown, prose = markdown, diff, open }: Props): VNode {
  const sought = useContext(Sought);
  const exact = useContext(Exact);
  const { stretches, plain, changes, patch } = useMemo(() => {
    const terminal = !exact && !markdown && isTerminal(text);
    const patch = !terminal && (diff ?? (!prose && isDiff(text)));
    const stretches = terminal ? coloured(text) : patch ? linesOf(text) : [{ text }];
    const plain = terminal ? stretches.map((each) => each.text).join("") : text;
    return {
      stretches,
      plain,
      patch,
      changes: patch ? changesIn(stretches) : null,
    };
  }, [text, exact, markdown, prose, diff]);
  const matches = useMemo(() => matchesIn(plain, sought), [plain, sought?.source]);
  const match = longest(matches, ({ from, to }) => to - from);

  const fold = patch && !changes ? plain.length : foldOf(plain, markdown ? 60 : prose ? 24 : 8);
  const first = match && match.to > STEP ? Math.max(0, match.from - 2000) : 0;
  const [opened, setOpened] = useOpened<[from: number, to: number] | null>(
    `${exact} ${text.length} ${text.slice(0, 20)}`,
    exact || match || open ? [first, first + STEP] : null,
  );
  const folded = opened ? null : changes;
  const [from, to] = opened ?? [0, fold];
  const more = folded !== null || to < plain.length;
  const less = opened && !exact && !open && (changes !== null || fold < plain.length);

  // Folding would otherwise leave the reader far below the text.
  const button = useRef<HTMLButtonElement>(null);
  useLayoutEffect(() => {
    if (!opened && document.activeElement === button.current) {
      button.current?.scrollIntoView({ block: "nearest" });
    }
  }, [!opened]);

  // A match that spans markup can be marked only in the text as typed.
  const spans = matches.some((each) => /[\n*_`|\\]/.test(plain.slice(each.from, each.to)));
  const styled = markdown && !exact && !spans && from === 0;
  return (
    <div class={styled ? "prose markdown" : prose ? "prose" : "mono"} ref={standsFor(text)}>
      {from > 0 && (
        <button class="more" onClick={() => setOpened([Math.max(0, from - STEP), to])}>
          Show earlier ({count(from)} characters)
        </button>
      )}
      {styled ? (
        <Markdown text={text.slice(0, to)} />
      ) : (
        <Styled stretches={folded ?? slice(stretches, from, to)} />
      )}
      {(more || less) && (
        <button
          ref={button}
          class="more"
          onClick={() => setOpened(more ? [from, (opened ? to : 0) + STEP] : null)}
        >
          {folded
            ? `Show all ${count(stretches.length)} lines`
            : more
              ? `Show more (${count(plain.length - to)} characters)`
              : "Show less"}
        </button>
      )}
    </div>
  );
}
