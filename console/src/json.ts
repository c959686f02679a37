// JSON that remembers its spelling. JSON.parse would round 9007199254740993, reorder members and
// drop a repeated one, and an approver must see what the tool will get.

export type Member = readonly [name: string, text: string];

const spellings = new WeakMap<object, Member[]>();
const TOKEN = /[{}[\],:"]|[^\s{}[\],:"]+/g;

/** Reads valid JSON a token at a time. `start` and `end` bound the last one. */
class Tokens {
  start = 0;
  end = 0;
  constructor(readonly text: string) {}

  next(): string {
    TOKEN.lastIndex = this.end;
    const match = TOKEN.exec(this.text);
    if (!match) return "";
    this.start = match.index;
    this.end = TOKEN.lastIndex;
    if (match[0] === '"') {
      while (this.text[this.end] !== '"') this.end += this.text[this.end] === "\\" ? 2 : 1;
      this.end++;
    }
    return this.text.slice(this.start, this.end);
  }
}

function read(tokens: Tokens, first: string): unknown {
  if (first !== "{" && first !== "[") return JSON.parse(first);
  const values: [string, unknown][] = [];
  const texts: Member[] = [];
  for (let token = tokens.next(); token !== "}" && token !== "]"; token = tokens.next()) {
    if (token === ",") continue;
    let name = String(values.length);
    if (first === "{") {
      name = JSON.parse(token) as string;
      tokens.next();
      token = tokens.next();
    }
    const start = tokens.start;
    values.push([name, read(tokens, token)]);
    texts.push([name, tokens.text.slice(start, tokens.end)]);
  }
  const holder = first === "{" ? Object.fromEntries(values) : values.map(([, value]) => value);
  spellings.set(holder, texts);
  return holder;
}

/** As JSON.parse, but `members` and `spelled` work on each object and array of the result. */
export function parse(text: string): unknown {
  JSON.parse(text); // Throws the browser's own account of what is wrong.
  const tokens = new Tokens(text);
  return read(tokens, tokens.next());
}

export const members = (holder: object): Member[] => spellings.get(holder) ?? [];

/** The JSON text of one member, or "" if there is none. */
export const spelled = (holder: object, name: string): string =>
  members(holder).findLast(([key]) => key === name)?.[1] ?? "";

/** The JSON text of a whole object. */
export const whole = (holder: object): string =>
  `{${members(holder)
    .map(([name, text]) => `${JSON.stringify(name)}:${text}`)
    .join(",")}}`;

/** Indents valid JSON, and changes nothing else. */
export function pretty(text: string): string {
  const tokens = new Tokens(text);
  let out = "";
  let depth = 0;
  for (let last = "", token = tokens.next(); token; last = token, token = tokens.next()) {
    const opened = last === "{" || last === "[";
    const closes = token === "}" || token === "]";
    depth += Number(opened) - Number(closes);
    if (opened !== closes || last === ",") out += "\n" + "  ".repeat(depth);
    out += token === ":" ? ": " : token;
  }
  return out;
}
