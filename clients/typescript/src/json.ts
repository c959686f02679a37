// JSON that keeps large integers exact, and that refuses what it would silently change.
import * as lossless from "lossless-json";

/** An integer past 2^53 is a `bigint`; every other number is a `number`. */
export type Json = null | boolean | number | bigint | string | Json[] | JsonObject;
export interface JsonObject {
  [name: string]: Json;
}

/** What a `T` is once it has been through the log: the same on a first run and on a replay. */
export type Stored<T> = unknown extends T
  ? T
  : [T] extends [Json]
    ? [Json] extends [T]
      ? T
      : Converted<T>
    : Converted<T>;
type Converted<T> = T extends { toJSON(): infer Plain }
  ? Plain
  : T extends bigint
    ? number | bigint
    : T extends string | number | boolean | null
      ? T
      : T extends object
        ? { [K in keyof T]: Stored<Exclude<T[K], undefined>> | Extract<T[K], undefined> }
        : null;

// A number of 16 digits or more. A match inside a string only costs time.
const LONG_INTEGER = /(?:^|[,:[\s])-?\d{16}/;
// Far quicker to rule out.
const MANY_DIGITS = new RegExp("\\d".repeat(16));
const INTEGER = /^-?\d+$/;

function parseNumber(text: string): number | bigint {
  const number = Number(text);
  return Number.isSafeInteger(number) || !INTEGER.test(text) ? number : BigInt(text);
}

export function parse(text: string): unknown {
  // The built-in parser is far faster, and exact wherever there is no long integer.
  if (!MANY_DIGITS.test(text) || !LONG_INTEGER.test(text)) return JSON.parse(text);
  return lossless.parse(text, null, { parseNumber, onDuplicateKey: (key) => key.newValue });
}

function isLargeDouble(value: unknown): boolean {
  return typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER;
}

// With an exponent, a large double is not read back as an integer that claims to be exact.
const LARGE_DOUBLES = [
  { test: isLargeDouble, stringify: (value: unknown) => (value as number).toExponential() },
];

// Past this a value may have a cycle.
const PLAIN_DEPTH_MAX = 32;

// Whether `value` is made only of what the built-in writer keeps. Most are, and need no closer look.
function isPlain(value: unknown, depth: number): boolean {
  if (typeof value === "number") return Math.abs(value) <= Number.MAX_SAFE_INTEGER;
  if (typeof value !== "object") return typeof value === "string" || typeof value === "boolean";
  if (value === null) return true;
  if (depth === PLAIN_DEPTH_MAX || "toJSON" in value) return false;
  if (Array.isArray(value)) {
    for (const item of value) if (!isPlain(item, depth + 1)) return false;
    return true;
  }
  if (Object.getPrototypeOf(value) !== Object.prototype || Symbol.toStringTag in value)
    return false;
  for (const name in value) {
    const member = (value as Record<string, unknown>)[name];
    if (member !== undefined && !isPlain(member, depth + 1)) return false;
  }
  return true;
}

// Throws at what JSON cannot hold. Returns whether `value` has a number past the built-in writer.
function inspect(value: unknown, path: (string | number)[], parents: Set<object>): boolean {
  const refuse = (what: string): never => {
    throw new TypeError(`JSON cannot hold ${what}${path.length ? ` at ${path.join(".")}` : ""}`);
  };
  if (typeof (value as { toJSON?: unknown } | null | undefined)?.toJSON === "function") {
    value = (value as { toJSON(): unknown }).toJSON();
  }
  if (value === null || typeof value === "string" || typeof value === "boolean") return false;
  if (typeof value === "bigint") return true;
  if (typeof value === "number") {
    return Number.isFinite(value) ? isLargeDouble(value) : refuse(String(value));
  }
  if (typeof value !== "object") {
    return refuse(value === undefined ? "undefined" : `a ${typeof value}`);
  }
  if (parents.has(value)) refuse("a cycle");
  const isArray = Array.isArray(value);
  // A Map, an Error or a promise would be written as {}.
  const kind = Object.prototype.toString.call(value).slice("[object ".length, -1);
  if (!isArray && kind !== "Object") refuse(`an object of type ${kind}`);

  let large = false;
  parents.add(value);
  for (const [name, member] of isArray ? (value as unknown[]).entries() : Object.entries(value)) {
    if (member === undefined && !isArray) continue;
    path.push(name);
    large = inspect(member, path, parents) || large;
    path.pop();
  }
  parents.delete(value);
  return large;
}

/** Honours `toJSON` and leaves out undefined properties. Any other loss is a `TypeError`. */
export function stringify(value: unknown): string {
  if (isPlain(value, 0) || !inspect(value, [], new Set())) return JSON.stringify(value);
  return lossless.stringify(value, null, undefined, LARGE_DOUBLES) as string;
}

/** A copy of `value` as the log would give it back. */
export function stored(value: unknown): Json {
  if (typeof value === "string") return value;
  return parse(stringify(value ?? null)) as Json;
}

/** A copy that shares nothing that can be changed. Far quicker than `structuredClone`. */
export function copy<T extends Json>(value: T): T {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map(copy) as T;
  const members: JsonObject = { ...value };
  for (const name of Object.keys(members)) members[name] = copy(members[name] as Json);
  return members as T;
}

/** Equality of JSON values, whatever the order of keys. */
export { isDeepStrictEqual as equal } from "node:util";
