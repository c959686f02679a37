// How far the program has come through its run, which is what shows a change of its code.
import { createHash } from "node:crypto";

import type { Json } from "./json.js";
import type { CallView } from "./types.js";

function inOrder(_: string, value: unknown): unknown {
  if (typeof value === "bigint") return { "oncelog:integer": String(value) };
  if (typeof value !== "object" || value === null || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
}

// A longer action is kept as its hash.
const ACTION_CHARS_MAX = 128;

function actionOf(tool: string, input: Json): string {
  const hasOrder = typeof input === "object" || typeof input === "bigint";
  const text = JSON.stringify([tool, input], hasOrder ? inOrder : undefined);
  if (text.length <= ACTION_CHARS_MAX) return text;
  return createHash("sha256").update(text).digest("base64");
}

/** It outlasts a pass: a program that catches a step's error goes on from there. */
export class Progress {
  /** The program has met the last step that the run had when it was resumed. */
  caughtUp: boolean;
  /** A step has raised the cancel, so those that follow are the clean-up. */
  cleaningUp = false;
  // The steps that are done or under way: the action of each name, and how many have each action.
  readonly #actions = new Map<string, string>();
  readonly #counts = new Map<string, number>();

  constructor(
    private readonly lastStep: string | undefined,
    private readonly onMet?: (id: string) => void,
  ) {
    this.caughtUp = lastStep === undefined;
  }

  meet(id: string): void {
    this.caughtUp ||= id === this.lastStep;
    this.onMet?.(id);
  }

  /** Gives the call's `passed`: how many others with its tool and input came before it. */
  begin(name: string, tool: string, input: Json): number {
    this.#forget(name);
    const action = actionOf(tool, input);
    const passed = this.#counts.get(action) ?? 0;
    this.#actions.set(name, action);
    this.#counts.set(action, passed + 1);
    return passed;
  }

  /** Only a call that is done stays counted, under the input that it ran with. */
  end(name: string, call: CallView | undefined): void {
    if (call?.state !== "done") this.#forget(name);
    else if (call.changed) this.begin(name, call.tool, call.input);
  }

  #forget(name: string): void {
    const action = this.#actions.get(name);
    if (action === undefined) return;
    this.#counts.set(action, (this.#counts.get(action) ?? 1) - 1);
    this.#actions.delete(name);
  }
}
