// Finds in a text what the search index matched, by the rules of docs/reference/search.md.

const bare = (text: string): string => text.normalize("NFD").replace(/\p{M}/gu, "");

/** The accented forms of each Latin, Greek and Cyrillic letter, which the index takes as equal. */
const ACCENTED = new Map<string, string>();
for (let code = 0xc0; code < 0x2000; code++) {
  const letter = String.fromCharCode(code);
  const base = bare(letter).toLowerCase();
  if (letter.normalize("NFD") !== letter && /\p{L}/u.test(letter)) {
    ACCENTED.set(base, (ACCENTED.get(base) ?? "") + letter);
  }
}

/** A letter or digit of a script that sets its words apart. */
const SPACED = /[\p{sc=Latin}\p{sc=Greek}\p{sc=Cyrillic}\d]/u;
/** White space as JSON spells it. */
const ESCAPE = String.raw`\\[nrt]`;
const GAP = String.raw`(?:${ESCAPE}|[^\p{L}\p{N}])*?`;
/** Between the parts of getApiKey or HTTPServer. */
const HUMP = String.raw`(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])`;

/** The pattern itself must tell the cases apart, to find a hump. */
function anyForm(letter: string): string {
  const base = bare(letter).toLowerCase();
  const upper = base.toUpperCase();
  if (upper === base || upper.length !== base.length) return letter;
  return `[${base}${upper}${letter}${ACCENTED.get(base) ?? ""}]\\p{M}*`;
}

function phraseOf(term: string): string {
  const words = term.match(/[\p{L}\p{N}][\p{L}\p{N}\p{M}]*|\p{Extended_Pictographic}/gu) ?? [];
  const hump = words.length === 1 ? `|${HUMP}` : "";
  const patterns = words.map((word, i) => {
    const last = i === words.length - 1;
    const open = last && term.endsWith("*");
    const hash = last && /^[\da-f]{6,}$/i.test(word) ? String.raw`|(?=[\da-fA-F]+\b)` : "";
    const begins = SPACED.test(word.charAt(0));
    const ends = !open && SPACED.test(bare(word).slice(-1));
    return (
      (begins ? `(?:(?<!${SPACED.source})|(?<=${ESCAPE})${hump})` : "") +
      word.replace(/\P{M}\p{M}*/gu, anyForm) +
      (ends ? `(?:(?!${SPACED.source})${hump}${hash})` : "")
    );
  });
  return patterns.join(GAP);
}

/** Matches each word and phrase of a query, in any case and with any accents. */
export function wordsOf(query = ""): RegExp | null {
  const terms = query.normalize("NFC").match(/"[^"]*"\*?|\S+/g) ?? [];
  const patterns = terms
    .toSorted((a, b) => b.length - a.length)
    .map(phraseOf)
    .filter(Boolean);
  return patterns.length ? new RegExp(patterns.join("|"), "gu") : null;
}

export interface Match {
  from: number;
  to: number;
}

export const matchesIn = (text: string, sought: RegExp | null): Match[] =>
  Array.from(sought ? text.matchAll(sought) : [], ({ index, 0: found }) => ({
    from: index,
    to: index + found.length,
  }));

/** The first of the longest, which is the one that a hit's snippet shows. */
export const longest = <T>(all: Iterable<T>, size: (each: T) => number): T | undefined =>
  [...all].reduce<T | undefined>((a, b) => (a && size(a) >= size(b) ? a : b), undefined);
