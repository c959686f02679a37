// A run as its worker holds it.
import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";

import { type AgentOptions, answer, checkOptions } from "./agent.js";
import type { Abortable, Api } from "./api/index.js";
import { Calls } from "./calls.js";
import { ApiError, CancelRequested, hasCode, quote, TooManyTurns, wayOut } from "./errors.js";
import { Facts } from "./facts.js";
import type { Hold } from "./hold.js";
import { equal, type Json, type JsonObject, type Stored } from "./json.js";
import { releaseOf } from "./lease.js";
import { idOf } from "./names.js";
import { storable } from "./outcomes.js";
import { Records } from "./records.js";
import { type Step, Steps } from "./steps.js";
import { type AnyTool, checkTimes, CHILD, type Tool } from "./tool.js";
import { LastSent } from "./transcripts.js";
import type * as wire from "./types.js";
import { sleepStep, waitStep } from "./waits.js";

/** Each field given replaces the earlier one. */
export interface Configuration {
  /** What rebuilds the tools' environment. They read it as `current().env`. */
  env?: unknown;
  labels?: Record<string, string>;
  agent?: wire.Agent;
}

export interface CallOptions extends Abortable {
  /** In place of the tool's own `once`. */
  once?: string;
  /** Take over an equal call that is not yet `delivered`, for a caller that forgets its names. */
  adopt?: boolean;
  /** It is meant even if it equals a done step that this replay has skipped. */
  again?: boolean;
}

export interface PerformOptions extends Abortable {
  /** Retry by default, as a pool and the agent loop do. */
  autoRetry?: boolean;
}

export interface Ending {
  /** Default: `completed`. */
  outcome?: wire.RunOutcome;
  /** What `Client.result` gives. */
  value?: unknown;
  /** What a parent reads. */
  content?: wire.Content;
  reason?: string;
}

export interface CloseOptions extends wire.Parting {
  /** With false the lease expires instead, as after a crash. */
  release?: boolean;
  /** The cancel that has left the program. The run ends, unless a call has yet to get its outcome. */
  cancelled?: CancelRequested;
}

// The name under which the loop that has none raises a cancel.
const NAMELESS = "oncelog:agent";

/** The error, if it is that run's own cancel. */
export function cancelOf(run: Run, error: unknown): CancelRequested | undefined {
  return error instanceof CancelRequested && error.run === run.id ? error : undefined;
}

export class Run {
  readonly id: string;
  readonly client: Api;
  /** The run as it stood when it was resumed. */
  readonly resumed: wire.Resumed;
  /** Aborted when the run's own signal is, or when the lease is known to be lost. */
  readonly signal: AbortSignal;
  readonly #hold: Hold;
  readonly #calls: Calls;
  readonly #records: Records;
  readonly #steps: Steps;
  readonly #configured: Record<keyof Configuration, unknown>;
  readonly #sent = new LastSent();
  #closing: Promise<void> | undefined;
  #outOfTurns: TooManyTurns | undefined;

  /** Use `Client.run` or `Client.open`. */
  constructor(hold: Hold) {
    const { api, resumed, lease, signal } = (this.#hold = hold);
    [this.id, this.client, this.resumed] = [resumed.run, api, resumed];
    this.signal = AbortSignal.any([signal, lease?.lost].filter((each) => each !== undefined));
    // Every step under way may listen, and Node would call more than ten a leak.
    setMaxListeners(0, this.signal, signal ?? this.signal);
    this.#steps = new Steps(this.id, new Facts(api, this.id));
    this.#calls = new Calls(hold, this.#steps);
    this.#records = new Records(hold);
    this.#configured = { env: resumed.env, labels: resumed.labels, agent: resumed.agent };
    lease?.startRenewing();
  }

  /** Undefined once the run has ended. */
  get epoch(): number | undefined {
    return this.#hold.lease?.epoch;
  }

  get ended(): boolean {
    return this.#hold.check ? this.resumed.outcome !== undefined : !this.#hold.lease;
  }

  /** What `Client.start` gave it, or null. */
  get input(): unknown {
    return this.resumed.input ?? null;
  }

  /** Set while the agent loop has used up its turns, and has not answered since. */
  get outOfTurns(): TooManyTurns | undefined {
    return this.#outOfTurns;
  }

  get env(): Json {
    return this.#configured.env as Json;
  }

  /**
   * Runs the tool unless the log has this step's result. Resolves once the result is on disk, with
   * the value as the log holds it. `name` must be the same on every replay, and unique in the run.
   */
  call<Input, Output, Parsed>(
    name: string,
    tool: Tool<Input, Output, Parsed>,
    ...rest: object extends Input
      ? [input?: NoInfer<Input>, options?: CallOptions]
      : [input: NoInfer<Input>, options?: CallOptions]
  ): Promise<Stored<Output>>;
  call(name: string, tool: AnyTool, input: unknown = {}, options?: CallOptions): Promise<unknown> {
    return this.#step(name, tool, input, options);
  }

  /** Hands `content` to a child run. Throws `ChildRunning` until that ends, then gives its text. */
  child(
    name: string,
    content: wire.Content,
    { agent, ...options }: { agent?: wire.Agent } & Omit<CallOptions, "adopt"> = {},
  ): Promise<string> {
    return this.call(name, CHILD, { content, agent }, options);
  }

  /** Sleeps for milliseconds, or until a time. A pool's handler gets `Asleep`, and must let it pass. */
  async sleep(name: string, time: number | Date, options?: Abortable): Promise<void> {
    await this.call(name, sleepStep(time), {}, options);
  }

  /**
   * Takes the next signal named `signal`, and gives its value, or throws `TimedOut`. A pool's
   * handler gets `AwaitingSignal`, and must let it pass.
   */
  async waitFor<T = Json>(
    name: string,
    signal: string,
    { timeoutMs, ...options }: { timeoutMs?: number } & Abortable = {},
  ): Promise<T> {
    return (await this.call(name, waitStep(signal, timeoutMs), { signal }, options)) as T;
  }

  /** False for a run that had passed this point before the code asked. The first answer is kept. */
  patched(name: string): Promise<boolean> {
    return this.#hold.track(() => this.#records.patched(name));
  }

  /** Says that the caller of an `adopt` step has its result, so that an equal call is a new one. */
  delivered(name: string): Promise<void> {
    const { lookup } = this.#calls;
    const adopted = lookup.adopted.get(name);
    if (adopted !== undefined) this.#steps.forget(name); // The log has no call of that name yet.
    return this.#hold.track(async () => {
      const call = adopted ?? (await lookup.idOf(name));
      await this.#records.once(idOf("delivered", call), "tool.delivered", { call });
    });
  }

  /** Runs a call that a model asked for, or recovers it. Its result is stored for the model. */
  async perform(call: wire.CallView, tool: AnyTool, options?: PerformOptions): Promise<void> {
    await this.#step(call.call, tool, call.input, options, call);
  }

  /** Computes a value unless the log has it. A crash may repeat `compute`, so give it no effects. */
  memo<T>(name: string, compute: () => T | PromiseLike<T>): Promise<Stored<T>> {
    return this.#memo(name, (what) => (this.#hold.needLease(what), compute())) as Promise<
      Stored<T>
    >;
  }

  /** Says `prompt`, lets the model use the tools until it answers, and keeps that text as a memo. */
  agent<Body = JsonObject>(name: string, options: AgentOptions<Body>): Promise<string>;
  /** Answers whatever the run holds, and keeps no memo. A child then ends, with that answer. */
  agent<Body = JsonObject>(options: Omit<AgentOptions<Body>, "prompt">): Promise<string>;
  async agent<Body>(
    ...given: [string, AgentOptions<Body>] | [AgentOptions<Body>]
  ): Promise<string> {
    const [name, options] = given.length === 1 ? [undefined, ...given] : given;
    checkOptions(options);
    if (name === undefined) {
      if (options.prompt !== undefined) throw new TypeError("a prompt needs a name");
      const loop = (): Promise<string> => this.#answer(NAMELESS, "an answer", options);
      const text = await this.#steps.take("memo", undefined, loop);
      if (this.resumed.parent) await this.end("completed", text);
      return text;
    }
    if (options.prompt !== undefined) await this.say(name, options.prompt);
    return (await this.#memo(name, (what) =>
      this.#answer(idOf("memo", name), what, options),
    )) as string;
  }

  async #answer<Body>(step: string, what: string, options: AgentOptions<Body>): Promise<string> {
    try {
      const { cancel, calls } = this.resumed;
      if (cancel?.step === step) throw new CancelRequested(this.id, cancel.reason);
      const { check } = this.#hold;
      for (const call of check ? calls.filter(({ turn }) => turn !== undefined) : []) {
        await check?.open(
          call,
          options.tools?.find(({ name }) => name === call.tool),
        );
      }
      if (step !== NAMELESS || check) this.#hold.needLease(what);
      const text = await answer(this, step, this.#sent, options);
      this.#outOfTurns = undefined;
      return text;
    } catch (error) {
      if (error instanceof TooManyTurns) this.#outOfTurns = error;
      if (cancelOf(this, error)) this.#hold.progress.cleaningUp = true;
      throw error;
    }
  }

  /** Adds a user's message, once for each `name`. */
  say(name: string, content: wire.Content): Promise<void> {
    return this.#hold.track(() => this.#records.say(name, content));
  }

  /** Records a fact, or renews it. A replay renews nothing. */
  async recordFact(name: string, value: unknown, fields: wire.FactFields): Promise<void> {
    if (!this.#hold.lease) return;
    const data = { name, value: storable(value, `the fact ${quote(name)}`), ...fields };
    const { facts } = this.#steps;
    const replaying = this.#steps.replaying && fields.verified_at === undefined;
    await this.#hold.track(async () => {
      if (!(await facts.isNew(data, replaying, this.#hold.signal))) return;
      await this.#hold.append([{ id: `fact:${randomUUID()}`, type: "fact.recorded", data }]);
      facts.noteStored(data);
    });
  }

  /** Adds a task, once for each `task`. Throws `DuplicateTask` or `NotWorthIt`. */
  addTask(task: string, title: string, fields?: wire.TaskFields): Promise<void> {
    return this.#appendOnce(idOf("task", task), "task.added", { task, title, ...fields });
  }

  closeTask(task: string, outcome: "done" | "dropped" = "done"): Promise<void> {
    return this.#appendOnce(idOf("task-closed", task), "task.closed", { task, outcome });
  }

  /** Makes a checkpoint, with the files of `dir` if given. A replay returns the first one. */
  checkpoint(name: string, { dir }: { dir?: string } = {}): Promise<wire.Checkpoint> {
    const options = { name, dir, signal: this.signal };
    return this.memo(`checkpoint:${name}`, () => this.client.checkpoint(this.id, options));
  }

  /** Records the fields that differ from what the run has. Does nothing once it has ended. */
  async configure(configuration: Configuration): Promise<void> {
    const data: Record<string, Json> = {};
    for (const name of ["env", "labels", "agent"] as const) {
      const value = storable(configuration[name], name);
      if (value !== null && !equal(value, this.#configured[name])) data[name] = value;
    }
    if (!this.#hold.lease || Object.keys(data).length === 0) return;
    await this.append([{ id: `configured:${randomUUID()}`, type: "run.configured", data }]);
    Object.assign(this.#configured, data);
  }

  /** Appends under the lease. */
  append(
    events: readonly wire.NewEvent[],
    options?: Pick<wire.AppendOptions, "expect_version" | "transcript" | "transcript_after">,
  ): Promise<wire.Appended> {
    return this.#hold.track(() => this.#hold.append(events, options));
  }

  /** The run as it stands now. */
  view(): Promise<wire.RunView> {
    return this.client.getRun(this.id, { signal: this.#hold.signal });
  }

  /** Ends the run for good. The same code can still replay it. */
  end(ending?: Ending): Promise<void>;
  end(outcome: wire.RunOutcome | undefined, content?: wire.Content): Promise<void>;
  end(ending?: Ending | wire.RunOutcome, content?: wire.Content): Promise<void> {
    return this.#hold.track(() =>
      this.#end(typeof ending === "object" ? ending : { outcome: ending, content }),
    );
  }

  /** Waits for the steps under way, and releases the lease. If that was lost, throws why. */
  close(options: CloseOptions = {}): Promise<void> {
    return (this.#closing ??= this.#close(options));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #end({ outcome = "completed", value, content, reason }: Ending): Promise<void> {
    const hold = this.#hold;
    const { lease } = hold;
    if (!lease) return;
    if (value !== undefined) value = storable(value, "the run's value");
    await this.#calls.attempts.payDebts(hold.signal);
    // A renewal that crossed the end would be fenced.
    lease.stopRenewing();
    try {
      await hold.append([
        { id: "run:ended", type: "run.ended", data: { outcome, content, value, reason } },
      ]);
      hold.lease = undefined;
    } catch (error) {
      lease.startRenewing();
      throw await this.#withWayOut(error);
    }
  }

  async #withWayOut(error: unknown): Promise<unknown> {
    if (!hasCode(error, "calls_open") || typeof error.problem.open_call !== "string") return error;
    const call = await this.client.getCall(this.id, error.problem.open_call).catch(() => undefined);
    if (!call) return error;
    const detail = `${error.message}. ${wayOut(this.id, call)}`;
    return new ApiError(error.status, { ...error.problem, detail });
  }

  async #close({ release = true, cancelled, ...parting }: CloseOptions): Promise<void> {
    const hold = this.#hold;
    await hold.close();
    const stopResending = hold.signal;
    try {
      await this.#calls.attempts.payDebts(stopResending);
      if (cancelled) await this.#end({ outcome: "cancelled", reason: cancelled.reason });
    } catch (error) {
      // The server offers the run again once that call has an outcome.
      if (!hasCode(error, "calls_open")) throw error;
    } finally {
      hold.lease?.stopRenewing();
    }
    hold.lease?.lost.throwIfAborted();
    if (release) await hold.lease?.post("lease", releaseOf(parting), { stopResending });
  }

  #step(
    name: string,
    tool: AnyTool,
    given: unknown,
    options: (CallOptions & PerformOptions) | undefined,
    ofModel?: wire.CallView,
  ): Promise<Json> {
    const hold = this.#hold;
    const take = (): Promise<Json> => {
      if (typeof name !== "string") throw new TypeError("a step's name must be a string");
      checkTimes(tool);
      const [own, shared] = [options?.signal, hold.signal];
      const step: Step = {
        name,
        id: name,
        tool,
        input: storable(given, `the input of the call ${quote(name)}`),
        parsed: undefined,
        once: options?.once,
        approval: undefined,
        passed: undefined,
        inner: (!ofModel && hold.inner) || undefined,
        cleansUp: hold.progress.cleaningUp,
        adopt: options?.adopt,
        ofModel,
        autoRetry: options?.autoRetry ?? hold.lease?.pool !== undefined,
        env: this.env,
        signal: own && shared ? AbortSignal.any([own, shared]) : (own ?? shared),
      };
      return this.#calls.take(step, options?.again === true);
    };
    return hold.track(() => this.#steps.take("call", ofModel ? undefined : name, take));
  }

  #memo(name: string, compute: (what: string) => unknown): Promise<unknown> {
    const anew = (what: string): unknown => {
      this.signal.throwIfAborted();
      this.#steps.replaying = false;
      return compute(what);
    };
    return this.#hold.track(() =>
      this.#steps.take("memo", name, () => this.#records.memo(name, anew)),
    );
  }

  #appendOnce(id: string, type: string, data: object): Promise<void> {
    return this.#hold.track(() => this.#records.once(id, type, data));
  }
}
