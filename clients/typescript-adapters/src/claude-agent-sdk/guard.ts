// Makes one call of the hooks around a tool: PreToolUse asks, and a later hook reports.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";

import type {
  HookCallback,
  HookInput,
  Options,
  PostToolUseFailureHookInput,
  PreToolUseHookInput,
  SyncHookJSONOutput,
} from "@anthropic-ai/claude-agent-sdk";
import {
  Abandoned,
  type AnyTool,
  Cancelled,
  Failed,
  InDoubt,
  parseJson,
  RetryLater,
  type Run,
  StillRunning,
  stringifyJson,
  Unstorable,
  Waiting,
} from "oncelog";

export interface ToolPolicy extends Pick<AnyTool, "approval" | "approvalTtlMs" | "once"> {
  /** Default: `unsafe`. There is no `keyed`, since a hook cannot hand the tool a key. */
  repeat?: "safe" | "unsafe";
  /** Whether this error is the tool's own final answer. Any other leaves the call in doubt. */
  failed?(error: string): boolean;
}

export interface GuardOptions {
  /** By the tool's name. `false` leaves a tool unguarded and unrecorded. */
  tools?: Record<string, ToolPolicy | false>;
  /** Go on while a call is in doubt. An equal call is still denied, but a reworded one runs. */
  proceed?: boolean;
}

// These only read, or lead to tool uses that are guarded themselves.
const UNGUARDED = `Agent AskUserQuestion EnterPlanMode ExitPlanMode Glob Grep Read Skill
  StructuredOutput Task TodoWrite ToolSearch WebFetch WebSearch`.split(/\s+/);
const DEFAULTS: [string, ToolPolicy | false][] = [
  ...UNGUARDED.map((name): [string, false] => [name, false]),
  // From 124 up, a command was timed out or killed, or could not start.
  ["Bash", { failed: (error) => Number(/^Exit code (\d+)/.exec(error)?.[1]) < 124 }],
];

// Far beyond the client's own retries, so that the hook gives the verdict and not its timer.
const HOOK_TIMEOUT_S = 3600;
// Claude Code mirrors its entries about every 100 ms.
const MIRROR_WAIT_MS = 5000;
const RESULT_CHARS_MAX = 30_000;

class NotRun extends Error {}

interface Deferred<T> {
  promise: Promise<T>;
  resolve(value: T): void;
  reject(error: Error): void;
}

function deferred<T>(): Deferred<T> {
  let ends!: Omit<Deferred<T>, "promise">;
  const promise = new Promise<T>((resolve, reject) => (ends = { resolve, reject }));
  return { promise, ...ends };
}

interface Use {
  request: PreToolUseHookInput;
  name: string;
  /** What came of the tool, while it has permission and has not reported. */
  outcome?: Deferred<unknown>;
  /** Resolves once the log has answered for the call, and never rejects. */
  ended?: Promise<Ending>;
  /** The model is given the result of a closed call. */
  closed?: boolean;
  /** Claude Code has given the model some answer. */
  answered?: boolean;
  /** Resolves once that answer is in the stored session. */
  stored: Deferred<true>;
}

type Ending = { value: unknown } | { error: unknown };

function isEqual(stored: unknown, given: unknown): boolean {
  return isDeepStrictEqual(stored, parseJson(stringifyJson(given)));
}

function isClosed(ending: Ending): boolean {
  const kinds = [Failed, Cancelled, Abandoned, Unstorable];
  return "value" in ending || kinds.some((kind) => ending.error instanceof kind);
}

// What the model is told in place of a result. It never gets the command that settles a doubt.
function reasonOf(ending: Ending): string {
  const again = "To do it another time, ask again.";
  if ("value" in ending) {
    const text = stringifyJson(ending.value);
    const result = text.length > RESULT_CHARS_MAX ? `${text.slice(0, RESULT_CHARS_MAX)}…` : text;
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

/** Serves one query. */
export class Guard {
  /** Why the query must stop, for its caller. */
  halt: Error | undefined;
  readonly #policies: Map<string, ToolPolicy | false>;
  // By the tool use's id, until the call is delivered or is left open.
  readonly #uses = new Map<string, Use>();
  #over = false;

  constructor(
    private readonly run: Run,
    private readonly flush: () => Promise<void>,
    private readonly options: GuardOptions,
  ) {
    this.#policies = new Map([...DEFAULTS, ...Object.entries(options.tools ?? {})]);
  }

  /** The caller's own hooks, and the guard's. */
  hooks(own: Options["hooks"] = {}): Options["hooks"] {
    const hook: HookCallback = (input, _, { signal }) => this.#handle(input, signal);
    const ours = { hooks: [hook], timeout: HOOK_TIMEOUT_S };
    return {
      ...own,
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
  async stored(toolUses: string[]): Promise<void> {
    for (const id of toolUses) {
      const use = this.#uses.get(id);
      use?.stored.resolve(true);
      // A sub-agent that is cut short is begun anew, without what it had seen.
      if (use && use.request.agent_id === undefined) await this.#deliver(use);
    }
  }

  /** After a turn, a tool that was answered for and never reported is in doubt. */
  async endTurn(succeeded: boolean): Promise<void> {
    for (const [id, use] of [...this.#uses]) {
      if (use.answered) await this.#lose(id);
      const isStored = await Promise.race([use.stored.promise, Promise.resolve(false)]);
      if (succeeded && isStored && !this.halt) await this.#deliver(use);
    }
  }

  /** After the query, any tool that has not reported is. */
  async end(): Promise<void> {
    this.#over = true;
    for (const id of [...this.#uses.keys()]) await this.#lose(id);
  }

  async #handle(input: HookInput, signal: AbortSignal): Promise<SyncHookJSONOutput> {
    let output: SyncHookJSONOutput = {};
    if (input.hook_event_name === "PreToolUse") {
      const reason = await this.#ask(input, signal);
      if (reason === undefined) return {};
      const verdict = { permissionDecision: "deny", permissionDecisionReason: reason } as const;
      output = { hookSpecificOutput: { hookEventName: "PreToolUse", ...verdict } };
    } else if (input.hook_event_name === "PostToolUse") {
      await this.#report(input.tool_use_id, { value: input.tool_response });
    } else if (input.hook_event_name === "PostToolUseFailure") {
      await this.#report(input.tool_use_id, { error: this.#errorOf(input) });
    } else if (input.hook_event_name === "PostToolBatch") {
      for (const { tool_use_id } of input.tool_calls) {
        const use = this.#uses.get(tool_use_id);
        if (use) use.answered = true;
      }
    }
    if (!this.halt) return output;
    return {
      ...output,
      continue: false,
      stopReason: `oncelog stopped the turn: ${this.halt.name}`,
    };
  }

  // Returns why the tool must not run. Otherwise the SDK's own permissions decide.
  async #ask(request: PreToolUseHookInput, signal: AbortSignal): Promise<string | undefined> {
    const { tool_name, tool_input, tool_use_id } = request;
    const policy = this.#policies.get(tool_name) ?? {};
    if (policy === false) return undefined;
    if (this.halt) return "Not run: oncelog has stopped this turn.";
    // Only `adopt` ties a use to an earlier call: a provider's ids may repeat.
    const name = `${tool_use_id}:${randomUUID().slice(0, 8)}`;
    const use: Use = { request, name, stored: deferred() };
    const permitted = deferred<undefined>();
    const tool: AnyTool = {
      ...policy,
      name: tool_name,
      repeat: policy.repeat ?? "unsafe",
      notDone: [NotRun],
      // A tool use runs once. Only the model can ask for another.
      retry: false,
      run: (input) => {
        // Another hook may rewrite the input too, so nothing proves that the tool would get ours.
        if (!isEqual(input, tool_input)) {
          throw new NotRun(`a person changed its input to ${stringifyJson(input)}; ask for that`);
        }
        if (signal.aborted || this.#over) throw new NotRun("the hook was cancelled");
        use.outcome = deferred();
        permitted.resolve(undefined);
        return use.outcome.promise;
      },
    };
    const call = async (): Promise<unknown> => {
      await this.#deliverEqual(request);
      await this.#lose(tool_use_id);
      this.#uses.set(tool_use_id, use);
      await this.flush();
      const value = await this.run.call(name, tool, tool_input, { adopt: true });
      return value === null && !use.outcome ? this.#contentOf(request) : value;
    };
    use.ended = call().then(
      (value) => this.#note(use, { value }),
      (error: unknown) => this.#note(use, { error }),
    );
    return Promise.race([permitted.promise, use.ended.then(reasonOf)]);
  }

  // A person or a probe may have settled the call with words, and no value.
  async #contentOf({ tool_name, tool_input }: PreToolUseHookInput): Promise<unknown> {
    let content: unknown;
    for await (const call of this.run.client.calls(this.run.id)) {
      if (call.tool === tool_name && isEqual(call.input, tool_input)) content = call.content;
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
      error instanceof StillRunning ||
      (error instanceof InDoubt && (this.options.proceed || error.call.next !== "settle"));
    if (!harmless) this.halt ??= error instanceof Error ? error : new Error(String(error));
    return ending;
  }

  #errorOf({ tool_name, error, is_interrupt }: PostToolUseFailureHookInput): Error {
    const policy = this.#policies.get(tool_name);
    const final = !is_interrupt && policy && policy.failed?.(error) === true;
    return final ? new Failed(error) : new Error(error);
  }

  async #report(toolUse: string, result: { value: unknown } | { error: Error }): Promise<void> {
    const use = this.#uses.get(toolUse);
    if (!use?.outcome) return;
    if ("value" in result) use.outcome.resolve(result.value);
    else use.outcome.reject(result.error);
    await use.ended;
    use.outcome = undefined;
  }

  #lose(toolUse: string): Promise<void> {
    return this.#report(toolUse, { error: new Error("no hook reported what came of the tool") });
  }

  // A model that asks again for what it was just given means a second call, if the mirror lags too.
  async #deliverEqual({ tool_name, tool_input }: PreToolUseHookInput): Promise<void> {
    for (const use of [...this.#uses.values()]) {
      if (!use.closed || use.request.tool_name !== tool_name) continue;
      if (!isDeepStrictEqual(use.request.tool_input, tool_input)) continue;
      const late = sleep(MIRROR_WAIT_MS, false, { ref: false });
      if (await Promise.race([use.stored.promise, late])) await this.#deliver(use);
    }
  }

  async #deliver(use: Use): Promise<void> {
    if (!use.closed) return;
    await this.run.delivered(use.name);
    this.#forget(use);
  }

  #forget(use: Use): void {
    const id = use.request.tool_use_id;
    if (this.#uses.get(id) === use) this.#uses.delete(id);
  }
}
