// Characters as text nodes, with sought words marked and with what would not show spelled out.
import { type ComponentChildren, createContext, type VNode } from "preact";
import { useContext } from "preact/hooks";
import { standsFor } from "./selection";
import { type Match, matchesIn } from "./words";

/** What can hide or reorder text: controls, bidi controls, tags and lone surrogates. */
const DECEPTIVE = /((?![\t\n]|\r\n)[\p{Cc}\p{Cs}\p{Bidi_Control}\u{e0000}-\u{e007f}])/u;
/** Those, and all else that draws nothing or passes for a space. */
export const INVISIBLE = /((?![\t\n ])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])/u;

/** True where every character must show as it is: for a decision, and in a raw view. */
export const Exact = createContext(false);
/** The words of a search, to mark. */
export const Sought = createContext<RegExp | null>(null);

/** A stretch of text in one style. */
export interface Stretch {
  text: string;
  class?: string;
  style?: Record<string, string | undefined>;
}

const spelledOut = (text: string, hidden: RegExp): ComponentChildren =>
  text.split(hidden).map((part, i) =>
    i % 2 ? (
      <span class="unseen" title="A character that would not show" ref={standsFor(part)}>
        U+{part.codePointAt(0)!.toString(16).toUpperCase().padStart(4, "0")}
      </span>
    ) : (
      part
    ),
  );

/** Stretches of one text, so that a sought phrase is marked across them. */
export function Styled({ stretches }: { stretches: Stretch[] }): VNode {
  const hidden = useContext(Exact) ? INVISIBLE : DECEPTIVE;
  const all = stretches.map(({ text }) => text).join("");
  const matches = matchesIn(all, useContext(Sought));
  let [at, next] = [0, 0];
  const through = (end: number): ComponentChildren => spelledOut(all.slice(at, (at = end)), hidden);
  const draw = (stretch: Stretch): ComponentChildren => {
    const end = at + stretch.text.length;
    const nodes: ComponentChildren[] = [];
    for (let match: Match | undefined; (match = matches[next]) && match.from < end; next++) {
      nodes.push(through(Math.max(at, match.from)));
      nodes.push(<mark data-size={match.to - match.from}>{through(Math.min(end, match.to))}</mark>);
      if (match.to > end) break;
    }
    nodes.push(through(end));
    if (!stretch.class && !stretch.style) return nodes;
    return (
      <span class={stretch.class} style={stretch.style}>
        {nodes}
      </span>
    );
  };
  return <>{stretches.map(draw)}</>;
}

export function Text({ text }: { text: string }): VNode {
  return <Styled stretches={[{ text }]} />;
}
