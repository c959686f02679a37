// Serialized values as trees of pieces, named by their hashes. Whatever two values share, such as
// a message or the start of a list, is stored once.
import { createHash } from "node:crypto";

import { OncelogError } from "oncelog";

/** What a serializer gives. */
export type Typed = [type: string, bytes: Uint8Array];
/** The type, and the JSON text of a tree. */
export type Packed = [type: string, encoding: "json" | "base64", tree: string];

// In a tree, an array is ["piece", NAME], or ["list", the NAME of its start or null, ...items].
type List = ["list", string | null, ...unknown[]];

const INLINE_CHARS_MAX = 160;

export function nameOf(text: string): string {
  return createHash("sha256").update(text).digest("hex").slice(0, 32);
}

function mapValues(object: object, map: (member: unknown) => unknown): object {
  return Object.fromEntries(Object.entries(object).map(([key, member]) => [key, map(member)]));
}

/** Packs values for one event, and collects the pieces that the thread lacks. */
export class Packer {
  readonly fresh: Record<string, string> = {};

  constructor(private readonly known: ReadonlyMap<string, string>) {}

  pack([type, bytes]: Typed): Packed {
    const buffer = Buffer.from(bytes);
    const value: unknown = type === "json" ? JSON.parse(buffer.toString()) : undefined;
    // Another serializer's JSON may hold numbers that parsing would round.
    return JSON.stringify(value) === buffer.toString()
      ? [type, "json", JSON.stringify(this.#tree(value))]
      : [type, "base64", JSON.stringify(this.#tree(buffer.toString("base64")))];
  }

  #tree(value: unknown): unknown {
    let tree = value;
    if (Array.isArray(value)) tree = this.#list(value);
    else if (value && typeof value === "object") tree = mapValues(value, (v) => this.#tree(v));
    const name = this.#cut(tree);
    return name ? ["piece", name] : tree;
  }

  // Cuts depend only on what stands before them, so a list that grew has its old pieces.
  #list(items: unknown[]): List {
    let list: List = ["list", null];
    for (const item of items) {
      list.push(this.#tree(item));
      const name = this.#cut(list);
      if (name) list = ["list", name];
    }
    return list;
  }

  #cut(tree: unknown): string | undefined {
    const text = JSON.stringify(tree);
    if (text.length <= INLINE_CHARS_MAX) return undefined;
    const name = nameOf(text);
    if (!this.known.has(name)) this.fresh[name] = text;
    return name;
  }
}

export function unpack([type, encoding, text]: Packed, pieces: ReadonlyMap<string, string>): Typed {
  const piece = (name: string): unknown => {
    const found = pieces.get(name);
    if (found === undefined) throw new OncelogError(`a checkpoint lacks its piece ${name}`);
    return JSON.parse(found);
  };
  const expand = (tree: unknown): unknown => {
    if (!tree || typeof tree !== "object") return tree;
    if (!Array.isArray(tree)) return mapValues(tree, expand);
    if (tree[0] === "piece") return expand(piece(tree[1] as string));
    let part = tree as List;
    const parts = [part];
    while (part[1] !== null) parts.push((part = piece(part[1]) as List));
    return parts.reverse().flatMap((each) => each.slice(2).map(expand));
  };
  const value = expand(JSON.parse(text));
  const bytes =
    encoding === "json"
      ? Buffer.from(JSON.stringify(value))
      : Buffer.from(value as string, "base64");
  return [type, new Uint8Array(bytes)];
}
