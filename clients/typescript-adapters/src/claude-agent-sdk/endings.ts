// How a call ended, and what the model is told of that.
import {
  Abandoned,
  Cancelled,
  Failed,
  InDoubt,
  RetryLater,
  StillRunning,
  stringifyJson,
  Unstorable,
  Waiting,
} from "oncelog";

export type Ending = { value: unknown } | { error: unknown };

const RESULT_CHARS_MAX = 30_000;

export function excerptOf(value: unknown, charsMax: number): string {
  const text = stringifyJson(value);
  return text.length > charsMax
    ? `${text.slice(0, charsMax).replace(/[\ud800-\udbff]$/, "")}…`
    : text;
}

export function isClosed(ending: Ending): boolean {
  const kinds = [Failed, Cancelled, Abandoned, Unstorable];
  return "value" in ending || kinds.some((kind) => ending.error instanceof kind);
}

/** Stands in place of a result. The model never gets the command that settles a doubt. */
export function reasonOf(ending: Ending): string {
  const again = "To do it another time, ask again.";
  if ("value" in ending) {
    const result = excerptOf(ending.value, RESULT_CHARS_MAX);
    return `This call already ran and succeeded, so it was not repeated. ${again} Its result: ${result}`;
  }
  const { error } = ending;
  const detail = error instanceof Error ? error.message : String(error);
  if (error instanceof Failed)
    return `This call already ran and failed. ${again} Its error: ${detail}`;
  if (error instanceof StillRunning) return "Not run: an equal call is under way. Wait for it.";
  if (error instanceof InDoubt) {
    return "Not run: an equal call may already have happened. Do not try it another way; a person must settle it.";
  }
  if (error instanceof Unstorable) {
    return `This call already ran and succeeded, but its result was not stored. ${again}`;
  }
  if (error instanceof RetryLater) return "Not run: an equal call waits for its retry.";
  if (isClosed(ending)) return `Not run now: an equal ${detail}. ${again}`;
  return `Not run: ${error instanceof Waiting ? "it must wait for a person or another call" : detail}`;
}
