// Makes one call of the hooks around a tool: PreToolUse asks, and a later hook reports.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";

import type {
  HookCallback,
  HookInput,
  Options,
  PreToolUseHookInput,
  Query,
  SDKMessage,
  SyncHookJSONOutput,
} from "@anthropic-ai/claude-agent-sdk";
import {
  CancelRequested,
  Failed,
  InDoubt,
  OncelogError,
  parseJson,
  type Run,
  StillRunning,
  stringifyJson,
} from "oncelog";

import { type Deferred, deferred } from "./deferred.js";
import { type Ending, isClosed, reasonOf } from "./endings.js";
import type { Answer } from "./entries.js";
import { type Mirror, MIRROR_WAIT_MS } from "./mirror.js";
import { NotRun, policyOf, recordedInput, toolOf, type ToolPolicies } from "./policies.js";
import { Briefing } from "./recovery.js";
import { errorTextOf, type TaskEnd, taskOf, Tasks } from "./tasks.js";

export interface GuardOptions {
  tools?: ToolPolicies;
  /** Go on while a call is in doubt. An equal call is still denied, but a reworded one runs. */
  proceed?: boolean;
}

// Far beyond the client's own retries, so that the hook gives the verdict and not its timer.
const HOOK_TIMEOUT_S = 3600;
// How long the end of a query waits for Claude Code to say that a command has stopped.
const STOP_WAIT_MS = 10_000;

/** The tool began, and it is not known how far it came. */
class Unexplained extends Error {}

interface Use {
  request: PreToolUseHookInput;
  name: string;
  /** As the log has it. */
  input: unknown;
  /** What came of the tool, while it has permission and has not reported. */
  outcome?: Deferred<unknown>;
  /** Resolves once the log has answered for the call, and never rejects. */
  ended?: Promise<Ending>;
  /** The model is given the result of a closed call. */
  closed?: boolean;
  /** Claude Code has given the model some answer. */
  answered?: boolean;
  /** That answer is not what came of the call. */
  misled?: boolean;
  /** Resolves once that answer is in the stored session. */
  stored: Deferred<true>;
  /** Where its command goes on, and whether the model has been told of the end. */
  task?: { id: string; told: boolean };
}

function isEqual(stored: unknown, given: unknown): boolean {
  return isDeepStrictEqual(stored, parseJson(stringifyJson(given)));
}

/** Serves one query. */
export class Guard {
  /** Why the query must stop, for its caller. */
  halt: Error | undefined;
  readonly tasks = new Tasks();
  readonly #briefing: Briefing;
  // By the tool use's id, or its task's once it has one, until the call is delivered or left open.
  readonly #uses = new Map<string, Use>();
  readonly #over = new AbortController();
  #stopping = false;
  // The model has ended this turn by itself.
  #finished = false;
  // Whether a sub-agent works in the background, and whether one did at any time in this turn.
  #background = { now: false, inTurn: false };

  constructor(
    private readonly run: Run,
    private readonly mirror: Mirror,
    private readonly options: GuardOptions,
    /** The caller has had the run's cancel, so this query is its clean-up. */
    readonly cleansUp: boolean,
  ) {
    this.#briefing = new Briefing(run);
  }

  /** The caller's own hooks, and the guard's. */
  hooks(own: Options["hooks"] = {}): Options["hooks"] {
    const hook: HookCallback = (input, _, { signal }) => this.#handle(input, signal);
    const ours = { hooks: [hook], timeout: HOOK_TIMEOUT_S };
    return {
      ...own,
      UserPromptSubmit: [...(own.UserPromptSubmit ?? []), ours],
      Stop: [...(own.Stop ?? []), ours],
      PreToolUse: [...(own.PreToolUse ?? []), { ...ours, onFailure: "block" }],
      PostToolUse: [...(own.PostToolUse ?? []), ours],
      PostToolUseFailure: [...(own.PostToolUseFailure ?? []), ours],
      PostToolBatch: [...(own.PostToolBatch ?? []), ours],
    };
  }

  /** Permissions are checked after PreToolUse, so a denial takes the attempt back. */
  async denied(toolUse: string): Promise<void> {
    await this.#report(toolUse, { error: new NotRun("permission was denied") });
  }

  /** The stored session now has these answers, so a resumed model would not ask again. */
  async stored(answers: Answer[]): Promise<void> {
    for (const { toolUse, kind } of answers) {
      const use = this.#uses.get(toolUse);
      if (!use) continue;
      if (kind === "denial") await this.denied(toolUse);
      if (kind === "interruption") use.misled = true;
      use.answered = true;
      use.stored.resolve(true);
      // A sub-agent that is cut short is begun anew, without what it had seen.
      if (use.request.agent_id === undefined) await this.#deliver(use);
    }
  }

  /** Takes each of the query's messages before its caller does. */
  async see(message: SDKMessage): Promise<void> {
    if (message.type === "result") {
      for (const { tool_use_id } of message.permission_denials) await this.denied(tool_use_id);
      await this.mirror.endTurn();
      return this.#endTurn(!message.is_error);
    }
    if (message.type !== "system") return;
    if (message.subtype === "permission_denied") await this.denied(message.tool_use_id);
    if (message.subtype === "init") this.#background.inTurn = this.#background.now;
    if (message.subtype === "background_tasks_changed") {
      this.#background.now = message.tasks.some(({ task_type }) => task_type !== "local_bash");
      this.#background.inTurn ||= this.#background.now;
    }
  }

  /** Before a query is closed, which would end its background commands with no word of how. */
  async stopTasks(query: Query): Promise<void> {
    this.#stopping = true;
    const stops = [...this.#uses.values()].map(async ({ task }) => {
      if (!task || this.tasks.hasEnded(task.id)) return;
      // It may have ended just now.
      query.stopTask(task.id).catch(() => undefined);
      await this.tasks.untilEnded(task.id);
    });
    await Promise.race([Promise.all(stops), sleep(STOP_WAIT_MS, undefined, { ref: false })]);
    await this.#untilTasksRecorded();
  }

  /** After the query, any tool that has not reported is in doubt. */
  async end(): Promise<void> {
    this.#over.abort(new OncelogError("the query ended before a probe had settled its doubt"));
    for (const id of [...this.#uses.keys()]) await this.#lose(id);
  }

  // No hook fires for a tool that is interrupted. Only a sub-agent's, or a task, can outlast the turn.
  async #endTurn(succeeded: boolean): Promise<void> {
    const finished = succeeded && this.#finished;
    this.#finished = false;
    await this.#untilTasksRecorded();
    for (const [id, use] of [...this.#uses]) {
      if (!use.task && (use.answered || use.request.agent_id === undefined)) await this.#lose(id);
      if (!use.misled) continue;
      this.#forget(use);
      this.#briefing.due = true;
    }
    if (!finished || this.halt || this.#background.inTurn) return;
    await this.#briefing.deliver();
    for (const use of [...this.#uses.values()]) {
      const isStored = await Promise.race([use.stored.promise, Promise.resolve(false)]);
      if (isStored) await this.#deliver(use);
    }
  }

  async #handle(input: HookInput, signal: AbortSignal): Promise<SyncHookJSONOutput> {
    await this.#untilTasksRecorded();
    const hookSpecificOutput = await this.#outputOf(input, signal);
    if (!this.halt) return { hookSpecificOutput };
    // Claude Code ignores this after a failure, and then obeys it after the batch.
    const stopReason = `oncelog stopped the turn: ${this.halt.name}`;
    return { hookSpecificOutput, continue: false, stopReason };
  }

  async #outputOf(
    input: HookInput,
    signal: AbortSignal,
  ): Promise<SyncHookJSONOutput["hookSpecificOutput"]> {
    const { hook_event_name: hookEventName } = input;
    if (hookEventName === "UserPromptSubmit") {
      this.#noteTold((task) => input.prompt.includes(`<task-id>${task}</task-id>`));
      const additionalContext = await this.#briefing.write(
        (tool, input) => this.#equalUses(tool, input).length > 0,
      );
      if (additionalContext) return { hookEventName, additionalContext };
    } else if (hookEventName === "PreToolUse") {
      const permissionDecisionReason = await this.#ask(input, signal);
      if (permissionDecisionReason !== undefined) {
        return { hookEventName, permissionDecision: "deny", permissionDecisionReason };
      }
    } else if (hookEventName === "PostToolUse") {
      const task = taskOf(input);
      if (task) this.#follow(input.tool_use_id, task);
      else await this.#report(input.tool_use_id, { value: input.tool_response });
      if (input.tool_name === "TaskStop") {
        this.#noteTold((task) => task === (input.tool_response as { task_id?: string }).task_id);
      }
    } else if (hookEventName === "PostToolUseFailure") {
      const error = this.#errorOf(input.tool_name, input.error, input.is_interrupt);
      const use = await this.#report(input.tool_use_id, { error });
      const additionalContext = "A check has shown that this call succeeded, despite its error.";
      if (use?.misled) return { hookEventName, additionalContext };
    } else if (hookEventName === "PostToolBatch") {
      for (const { tool_use_id } of input.tool_calls) {
        const use = this.#uses.get(tool_use_id);
        if (use) use.answered = true;
      }
    } else if (hookEventName === "Stop") this.#finished = true;
    return undefined;
  }

  // Returns why the tool must not run. Otherwise the SDK's own permissions decide.
  async #ask(request: PreToolUseHookInput, signal: AbortSignal): Promise<string | undefined> {
    const { tool_name, tool_input, tool_use_id } = request;
    const policy = policyOf(this.options.tools, tool_name);
    if (policy === false) return undefined;
    if (this.halt || this.#stopping) return "Not run: oncelog has stopped this turn.";
    // Only `adopt` ties a use to an earlier call: a provider's ids may repeat.
    const name = `${tool_use_id}:${randomUUID().slice(0, 8)}`;
    const use: Use = {
      request,
      name,
      input: recordedInput(tool_name, tool_input),
      stored: deferred(),
    };
    const permitted = deferred<undefined>();
    const tool = toolOf(tool_name, policy, (input) => {
      // Another hook may rewrite the input too, so nothing proves that the tool would get ours.
      if (!isEqual(input, use.input)) {
        throw new NotRun(`a person changed its input to ${stringifyJson(input)}; ask for that`);
      }
      if (signal.aborted || this.#over.signal.aborted) throw new NotRun("the hook was cancelled");
      use.outcome = deferred();
      permitted.resolve(undefined);
      return use.outcome.promise;
    });
    // The caller's rules see the whole input.
    const { approval } = policy;
    if (typeof approval === "function") tool.approval = () => approval(tool_input);
    const call = async (): Promise<unknown> => {
      // A tool starts while its response still streams. A kill would then lose that, and the prompt.
      if (request.agent_id === undefined) await this.mirror.untilAsked(tool_use_id);
      await this.#deliverEqual(use);
      await this.#lose(tool_use_id);
      this.#uses.set(tool_use_id, use);
      await this.mirror.flush();
      if (!this.cleansUp) await this.#hearCancel();
      const value = await this.run.call(name, tool, use.input, {
        adopt: true,
        once: policy.once?.(tool_input),
        // The end of the query does not wait out a quiet time.
        signal: policy.quietAfterMs === undefined ? undefined : this.#over.signal,
      });
      return value === null && !use.outcome ? this.#contentOf(use) : value;
    };
    use.ended = call().then(
      (value) => this.#note(use, { value }),
      (error: unknown) => this.#note(use, { error }),
    );
    return Promise.race([permitted.promise, use.ended.then(reasonOf)]);
  }

  // The server gives a cancel to a call that is waiting, for which the model may never ask again.
  async #hearCancel(): Promise<void> {
    const { cancel } = await this.run.view();
    if (cancel?.step !== undefined) throw new CancelRequested(this.run.id, cancel.reason);
  }

  // A person or a probe may have settled the call with words, and no value.
  async #contentOf({ request, input }: Use): Promise<unknown> {
    let content: unknown;
    for await (const call of this.run.client.calls(this.run.id)) {
      if (call.tool === request.tool_name && isEqual(call.input, input)) content = call.content;
    }
    return content ?? null;
  }

  #note(use: Use, ending: Ending): Ending {
    use.closed = isClosed(ending);
    if (use.closed || "value" in ending) return ending;
    this.#forget(use);
    const { error } = ending;
    const harmless =
      error instanceof NotRun ||
      // It comes back only if a probe has found that nothing happened.
      error instanceof Unexplained ||
      error instanceof StillRunning ||
      (error instanceof InDoubt && (this.options.proceed || error.call.next !== "settle"));
    if (!harmless) this.halt ??= error instanceof Error ? error : new Error(String(error));
    return ending;
  }

  // The call stays running, and the turn goes on.
  #follow(toolUse: string, task: string): void {
    const use = this.#uses.get(toolUse);
    if (!use?.outcome) return;
    this.#forget(use);
    use.task = { id: task, told: false };
    this.#uses.set(task, use);
    void this.tasks.untilEnded(task).then((end) => this.#report(task, this.#resultOf(use, end)));
  }

  #resultOf({ request }: Use, end: TaskEnd): { value: unknown } | { error: Error } {
    if (!end) return { error: new Unexplained("the query ended before its background command") };
    const { status, summary, output_file } = end;
    if (status === "completed") return { value: { summary, output_file } };
    const text = status === "stopped" ? "It was stopped in the background." : errorTextOf(summary);
    // What was sent to the background on purpose, such as a server, is meant to be stopped.
    const { run_in_background } = request.tool_input as { run_in_background?: boolean };
    if (run_in_background === true) return { error: new Failed(text) };
    return { error: this.#errorOf(request.tool_name, text, status === "stopped") };
  }

  async #untilTasksRecorded(): Promise<void> {
    for (const { task, ended } of [...this.#uses.values()]) {
      if (task && this.tasks.hasEnded(task.id)) await ended;
    }
  }

  // The model's next response, or the end of its turn, is stored after these words.
  #noteTold(isTold: (task: string) => boolean): void {
    for (const { task, stored } of this.#uses.values()) {
      if (!task || !this.tasks.hasEnded(task.id) || !isTold(task.id)) continue;
      task.told = true;
      stored.resolve(true);
    }
  }

  #errorOf(tool: string, error: string, interrupted = false): Error {
    const policy = !interrupted && policyOf(this.options.tools, tool);
    if (policy && policy.notDone?.(error) === true) return new NotRun(error);
    return policy && policy.failed?.(error) === true ? new Failed(error) : new Unexplained(error);
  }

  // Gives the use, if it had yet to report.
  async #report(
    toolUse: string,
    result: { value: unknown } | { error: Error },
  ): Promise<Use | undefined> {
    const use = this.#uses.get(toolUse);
    if (!use?.outcome) return undefined;
    if ("value" in result) use.outcome.resolve(result.value);
    else use.outcome.reject(result.error);
    const ending = await use.ended;
    // A probe has found the effect of a tool that gave an error.
    if ("error" in result && ending && "value" in ending) use.misled = true;
    use.outcome = undefined;
    return use;
  }

  async #lose(toolUse: string): Promise<void> {
    const use = this.#uses.get(toolUse);
    if (use?.outcome) use.misled = true;
    await this.#report(toolUse, {
      error: new Unexplained("no hook reported what came of the tool"),
    });
  }

  #equalUses(tool: string, input: unknown): Use[] {
    return [...this.#uses.values()].filter(
      (use) => use.request.tool_name === tool && isDeepStrictEqual(use.input, input),
    );
  }

  // A model that asks again for what it was just given means a second call, if the mirror lags too.
  // Some denials show only in that answer's entry.
  async #deliverEqual({ request, input }: Use): Promise<void> {
    for (const use of this.#equalUses(request.tool_name, input)) {
      if (use.task ? !use.task.told : !use.closed && !use.answered) continue;
      const late = sleep(MIRROR_WAIT_MS, false, { ref: false });
      if (await Promise.race([use.stored.promise, late])) await this.#deliver(use);
    }
  }

  async #deliver(use: Use): Promise<void> {
    if (!use.closed || use.misled) return;
    await this.run.delivered(use.name);
    this.#forget(use);
  }

  #forget(use: Use): void {
    const id = use.task?.id ?? use.request.tool_use_id;
    if (this.#uses.get(id) === use) this.#uses.delete(id);
  }
}
