// From a step's name, which may be any text, to its event's id. The Python client does the same.
import { createHash } from "node:crypto";

const ID_BYTES_MAX = 256;
// The server's ids, and the clients' own, by the word before their first colon.
const TAKEN = new Set(
  `oncelog approval attempt cancel checkpoint compaction configured delivered fact lease memo message
  patch rewound run settled signal stale step stream task task-closed trusted turn unfit`.split(
    /\s+/,
  ),
);

/** Whether a client may give an event this id. */
export function isId(text: string): boolean {
  const fits = text !== "" && Buffer.byteLength(text) <= ID_BYTES_MAX;
  return fits && !/[\p{Cc}\p{Cs}]/u.test(text) && !text.startsWith("oncelog:");
}

/** Whether a new call's name can be its id. */
export function isPlain(name: string): boolean {
  return isId(name) && !(name.includes(":") && TAKEN.has(name.slice(0, name.indexOf(":"))));
}

function hashOf(name: string): string {
  return createHash("sha256").update(name).digest("hex").slice(0, 32);
}

/** The id of a call whose name cannot be. */
export function hashedId(name: string): string {
  return `step:${hashOf(name)}`;
}

/** The id of a memo, a message or the like. */
export function idOf(kind: string, name: string): string {
  return isId(`${kind}:${name}`) ? `${kind}:${name}` : `${kind}:${hashOf(name)}`;
}
