// Finds the stream of the model's turn, or of the tool's attempt, that the caller is part of.
import { AsyncLocalStorage } from "node:async_hooks";

import { enclosing, type Scope } from "./steps.js";
import type { Stream } from "./streams.js";

// With the tool, if any, inside which the turn is taken.
const turns = new AsyncLocalStorage<{ stream: Stream; within: Scope | undefined }>();

/**
 * Inside a model function or a tool, adds text for the run's watchers. It neither waits nor throws,
 * and anywhere else it does nothing.
 */
export function emit(text: string | null | undefined): void {
  const [turn, scope] = [turns.getStore(), enclosing()];
  if (text) (turn && turn.within === scope ? turn : scope)?.stream?.add(text);
}

/** Calls a model function, and sends all that it emitted. */
export async function emitting<T>(stream: Stream, model: () => PromiseLike<T>): Promise<T> {
  try {
    return await turns.run({ stream, within: enclosing() }, model);
  } finally {
    await stream.close();
  }
}
