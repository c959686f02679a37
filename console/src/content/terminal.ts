// A terminal's output, in its colours.
import Anser from "anser";
import type { Stretch } from "./characters";

const CSI = "\x1b[";

/** False also if a sequence is malformed, since the parser would drop text with it. */
export function isTerminal(text: string): boolean {
  const sequences = text.split(CSI).slice(1);
  return sequences.length > 0 && sequences.every((rest) => /^\??[\d;]*[A-Za-z]/.test(rest));
}

/** Colours are mixed with the page's own, so that they can be read in both themes and hide nothing. */
export const coloured = (text: string): Stretch[] =>
  Anser.ansiToJson(text, { remove_empty: true }).map(({ content, fg, bg, decorations }) => ({
    text: content,
    style: {
      color: fg ? `color-mix(in srgb, rgb(${fg}) 55%, var(--text))` : undefined,
      background: bg ? `color-mix(in srgb, rgb(${bg}) 18%, transparent)` : undefined,
      fontWeight: decorations.includes("bold") ? "bold" : undefined,
      fontStyle: decorations.includes("italic") ? "italic" : undefined,
      textDecoration: decorations.includes("underline") ? "underline" : undefined,
    },
  }));
