// How background tasks end. Word of that may come before the hook that names the task.
import type {
  PostToolUseHookInput,
  SDKMessage,
  SDKTaskNotificationMessage,
} from "@anthropic-ai/claude-agent-sdk";

import { type Deferred, deferred } from "./deferred.js";

/** `undefined` if the query was over first. */
export type TaskEnd = SDKTaskNotificationMessage | undefined;

/** The task in which this command goes on, if it does. */
export function taskOf({ tool_name, tool_response }: PostToolUseHookInput): string | undefined {
  if (tool_name !== "Bash") return undefined;
  return (tool_response as { backgroundTaskId?: string } | null)?.backgroundTaskId;
}

/** A failed task's summary, in the form of a foreground command's error. */
export function errorTextOf(summary: string): string {
  const code = /exit code (\d+)$/.exec(summary)?.[1];
  return code ? `Exit code ${code}\n${summary}` : summary;
}

export class Tasks {
  readonly #ends = new Map<string, Deferred<TaskEnd>>();
  readonly #ended = new Set<string>();
  #over = false;

  /** Takes each of the query's messages as it comes, and `undefined` after the last. */
  hear(message?: SDKMessage): void {
    if (!message) {
      this.#over = true;
      for (const end of this.#ends.values()) end.resolve(undefined);
    } else if (message.type === "system" && message.subtype === "task_notification") {
      this.#ended.add(message.task_id);
      this.#endOf(message.task_id).resolve(message);
    }
  }

  hasEnded(task: string): boolean {
    return this.#over || this.#ended.has(task);
  }

  untilEnded(task: string): Promise<TaskEnd> {
    const end = this.#endOf(task);
    if (this.#over) end.resolve(undefined);
    return end.promise;
  }

  #endOf(task: string): Deferred<TaskEnd> {
    const end = this.#ends.get(task) ?? deferred();
    this.#ends.set(task, end);
    return end;
  }
}
