// A run as its worker holds it.
import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";

import { type AgentOptions, answer, checkOptions } from "./agent.js";
import type { Abortable, Api } from "./api/index.js";
import { Calls, runEnded } from "./calls.js";
import { storage } from "./current.js";
import { hasCode, OncelogError, quote, TooManyTurns, Unstorable } from "./errors.js";
import { Facts } from "./facts.js";
import { equal, type Json, type JsonObject, type Stored } from "./json.js";
import { type Lease, releaseOf } from "./lease.js";
import { storable } from "./outcomes.js";
import { type Step, Steps } from "./steps.js";
import { type AnyTool, checkInput, checkTimes, CHILD, parseInput, type Tool } from "./tool.js";
import type * as wire from "./types.js";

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
}

export interface PerformOptions extends Abortable {
  /** Retry by default, as a pool and the agent loop do. */
  autoRetry?: boolean;
}

export class Run {
  readonly id: string;
  /** Aborted when the run's own signal is, or when the lease is known to be lost. */
  readonly signal: AbortSignal;
  readonly #calls: Calls;
  readonly #steps: Steps;
  readonly #underWay = new Set<Promise<unknown>>();
  readonly #callerSignal: AbortSignal | undefined;
  readonly #configured: Record<keyof Configuration, unknown>;
  // None once the run has ended.
  #lease: Lease | undefined;
  #closing: Promise<void> | undefined;
  #outOfTurns: TooManyTurns | undefined;

  /** Use `Client.run` or `Client.open`. */
  constructor(
    readonly client: Api,
    /** The run as it stood when it was resumed. */
    readonly resumed: wire.Resumed,
    lease: Lease | undefined,
    signal: AbortSignal | undefined,
  ) {
    this.id = resumed.run;
    this.signal = AbortSignal.any([signal, lease?.lost].filter((each) => each !== undefined));
    // Every step under way may listen, and Node would call more than ten a leak.
    setMaxListeners(0, this.signal, signal ?? this.signal);
    this.#steps = new Steps(this.id, new Facts(client, this.id));
    this.#calls = new Calls(client, this.id, this.#steps);
    this.#callerSignal = signal;
    this.#configured = { env: resumed.env, labels: resumed.labels, agent: resumed.agent };
    this.#lease = lease;
    lease?.startRenewing();
  }

  /** Undefined once the run has ended. */
  get epoch(): number | undefined {
    return this.#lease?.epoch;
  }

  get ended(): boolean {
    return this.#lease === undefined;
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

  /** Says that the caller of an `adopt` step has its result, so that an equal call is a new one. */
  delivered(name: string): Promise<void> {
    const call = this.#calls.adopted.get(name) ?? name;
    if (call !== name) this.#steps.forget(name); // The log has no call of that name yet.
    return this.#appendOnce(`delivered:${call}`, "tool.delivered", { call });
  }

  /** Runs a call that a model asked for, or recovers it. Its result is stored for the model. */
  async perform(call: wire.CallView, tool: AnyTool, options?: PerformOptions): Promise<void> {
    await this.#step(call.call, tool, call.input, options, call);
  }

  /** Computes a value unless the log has it. A crash may repeat `compute`, so give it no effects. */
  memo<T>(name: string, compute: () => T | PromiseLike<T>): Promise<Stored<T>> {
    const id = `memo:${name}`;
    const read = async (): Promise<Stored<T>> => {
      const { data } = await this.client.getEvent(this.id, id, { signal: this.#callerSignal });
      return (data.value ?? null) as Stored<T>;
    };
    return this.#take(id, async () => {
      try {
        return await read();
      } catch (error) {
        if (!hasCode(error, "no_such_event")) throw error;
      }
      this.signal.throwIfAborted();
      const what = `the memo ${quote(name)}`;
      this.#needLease(what);
      this.#steps.replaying = false;
      const value = storable(await compute(), what);
      try {
        await this.#append([{ id, type: "x.memo", data: { value } }]);
        return value as Stored<T>;
      } catch (cause) {
        if (hasCode(cause, "id_conflict")) return read();
        if (!hasCode(cause, "invalid", "too_large")) throw cause;
        throw new Unstorable(`${what} cannot be stored: ${cause.message}`, { cause });
      }
    });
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
      const text = await this.#steps.take(undefined, () => this.#answer(options));
      if (this.resumed.parent) await this.end("completed", text);
      return text;
    }
    if (options.prompt !== undefined) await this.say(name, options.prompt);
    return this.memo(name, () => this.#answer(options));
  }

  async #answer<Body>(options: AgentOptions<Body>): Promise<string> {
    try {
      const text = await answer(this, options);
      this.#outOfTurns = undefined;
      return text;
    } catch (error) {
      if (error instanceof TooManyTurns) this.#outOfTurns = error;
      throw error;
    }
  }

  /** Adds a user's message, once for each `name`. */
  say(name: string, content: wire.Content): Promise<void> {
    return this.#appendOnce(`message:${name}`, "user.message", { content });
  }

  /** Records a fact, or renews it. A replay renews nothing. */
  async recordFact(name: string, value: unknown, fields: wire.FactFields): Promise<void> {
    if (this.ended) return;
    const data = { name, value: storable(value, `the fact ${quote(name)}`), ...fields };
    const { facts } = this.#steps;
    const replaying = this.#steps.replaying && fields.verified_at === undefined;
    await this.#track(async () => {
      if (!(await facts.isNew(data, replaying, this.#callerSignal))) return;
      await this.#append([{ id: `fact:${randomUUID()}`, type: "fact.recorded", data }]);
      facts.noteStored(data);
    });
  }

  /** Adds a task, once for each `task`. Throws `DuplicateTask` or `NotWorthIt`. */
  addTask(task: string, title: string, fields?: wire.TaskFields): Promise<void> {
    return this.#appendOnce(`task:${task}`, "task.added", { task, title, ...fields });
  }

  closeTask(task: string, outcome: "done" | "dropped" = "done"): Promise<void> {
    return this.#appendOnce(`task-closed:${task}`, "task.closed", { task, outcome });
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
    if (this.ended || Object.keys(data).length === 0) return;
    await this.append([{ id: `configured:${randomUUID()}`, type: "run.configured", data }]);
    Object.assign(this.#configured, data);
  }

  /** Appends under the lease. */
  append(
    events: readonly wire.NewEvent[],
    options?: Pick<wire.AppendOptions, "expect_version" | "transcript">,
  ): Promise<wire.Appended> {
    return this.#track(() => this.#append(events, options));
  }

  /** The run as it stands now. */
  view(): Promise<wire.RunView> {
    return this.client.getRun(this.id, { signal: this.#callerSignal });
  }

  /** Ends the run for good. The same code can still replay it. */
  end(outcome: wire.RunOutcome = "completed", content?: wire.Content): Promise<void> {
    return this.#track(async () => {
      const lease = this.#lease;
      if (!lease) return;
      await this.#calls.payDebts(this.#callerSignal);
      // A renewal that crossed the end would be fenced.
      lease.stopRenewing();
      try {
        await this.#append([{ id: "run:ended", type: "run.ended", data: { outcome, content } }]);
        this.#lease = undefined;
      } catch (error) {
        lease.startRenewing();
        throw error;
      }
    });
  }

  /**
   * Waits for the steps under way, and releases the lease. If that was lost, throws why.
   * With `release: false` the lease expires instead, as after a crash.
   */
  close({ release = true, ...parting }: { release?: boolean } & wire.Parting = {}): Promise<void> {
    return (this.#closing ??= this.#close(release, parting));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #close(release: boolean, parting: wire.Parting): Promise<void> {
    while (this.#underWay.size > 0) await Promise.allSettled(this.#underWay);
    const stopResending = this.#callerSignal;
    try {
      await this.#calls.payDebts(stopResending);
    } finally {
      this.#lease?.stopRenewing();
    }
    this.#lease?.lost.throwIfAborted();
    if (release) await this.#lease?.post("lease", releaseOf(parting), { stopResending });
  }

  #step(
    name: string,
    tool: AnyTool,
    given: unknown,
    options: (CallOptions & PerformOptions) | undefined,
    ofModel?: wire.CallView,
  ): Promise<Json> {
    return this.#take(ofModel ? undefined : name, async () => {
      checkTimes(tool);
      const [own, shared] = [options?.signal, this.#callerSignal];
      const signal = own && shared ? AbortSignal.any([own, shared]) : (own ?? shared);
      const input = storable(given, `the input of the call ${quote(name)}`);
      // The tool gets what a replay would give it, in a copy that it may change.
      const parsed = await (ofModel ? checkInput : parseInput)(tool, structuredClone(input));
      const step: Step = {
        name,
        tool,
        input: ofModel?.changed ? await this.#calls.firstInput(ofModel, signal) : input,
        parsed,
        once: options?.once ?? tool.once?.(parsed),
        adopt: options?.adopt,
        forModel: ofModel !== undefined,
        autoRetry: options?.autoRetry ?? this.#lease?.pool !== undefined,
        env: this.env,
        signal,
      };
      // The agent loop checkpoints before a whole turn's calls.
      if (tool.edits !== undefined && !ofModel && this.#lease) await this.#checkpointBefore(step);
      return this.#lease ? this.#calls.make(this.#lease, step) : this.#calls.replay(step);
    });
  }

  async #checkpointBefore({ name, tool, signal }: Step): Promise<void> {
    const call = await this.client.getCall(this.id, name, { signal }).catch((error: unknown) => {
      if (!hasCode(error, "no_such_call")) throw error;
    });
    // A call that began in doubt, after a restore, runs if its probe clears it.
    if (call && !call.may_call && !call.restored) return;
    await this.client.checkpoint(this.id, { dir: tool.edits, name, signal });
  }

  // An event that is a step: a replay finds it there, in a run that has ended too.
  #appendOnce(id: string, type: string, data: object): Promise<void> {
    return this.#track(async () => {
      if (this.#lease) {
        await this.#append([{ id, type, data }]);
        return;
      }
      await this.client.getEvent(this.id, id).catch((error: unknown) => {
        throw hasCode(error, "no_such_event") ? runEnded(this.id, quote(id)) : error;
      });
    });
  }

  #append(events: readonly wire.NewEvent[], options?: object): Promise<wire.Appended> {
    const lease = this.#needLease("these events");
    return lease.post("events", { ...options, events }, { stopResending: this.#callerSignal });
  }

  #needLease(what: string): Lease {
    if (!this.#lease) throw runEnded(this.id, what);
    return this.#lease;
  }

  #take<T>(id: string | undefined, step: () => Promise<T>): Promise<T> {
    return this.#track(() => this.#steps.take(id, step));
  }

  async #track<T>(work: () => Promise<T>): Promise<T> {
    // A tool that `close` is waiting for may still need steps of its own.
    if (this.#closing && !(this.#underWay.size > 0 && storage.getStore()?.run === this.id)) {
      throw new OncelogError(
        `run ${quote(this.id)} was closed; await every step before leaving it`,
      );
    }
    this.#lease?.lost.throwIfAborted();
    const promise = work();
    this.#underWay.add(promise);
    try {
      return await promise;
    } finally {
      this.#underWay.delete(promise);
    }
  }
}
