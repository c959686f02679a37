// A session under its run's lease, and the SDK's `query` with the mirror and the guard put in.
import {
  type CanUseTool,
  deleteSession,
  getSessionMessages,
  importSessionToStore,
  type Options,
  type Query,
  query,
  type SDKMessage,
  type SDKUserMessage,
} from "@anthropic-ai/claude-agent-sdk";
import {
  CancelRequested,
  type Client,
  InDoubt,
  OncelogError,
  type Run,
  type RunOptions,
} from "oncelog";

import { evenIfErased } from "../erasure.js";
import { deferred } from "./deferred.js";
import { Guard, type GuardOptions } from "./guard.js";
import { Mirror } from "./mirror.js";
import { checkPolicies } from "./policies.js";
import { readAhead } from "./read-ahead.js";
import { probeDoubts } from "./recovery.js";
import { lastDeletion, PREFIX, type StoreOptions } from "./store.js";

export interface SessionOptions
  extends
    StoreOptions,
    GuardOptions,
    Pick<RunOptions, "takeOver" | "ttlMs" | "worker" | "labels"> {}

const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i;
const OURS = ["continue", "forkSession", "resume", "sessionId", "sessionStore"] as const;

/** Takes the lease of the session's run, and begins that run if need be. */
export async function openSession(
  log: Client,
  id: string,
  options: SessionOptions = {},
): Promise<Session> {
  if (!UUID.test(id)) throw new TypeError(`a session's id is a UUID, not ${JSON.stringify(id)}`);
  checkPolicies(options.tools);
  const { prefix = PREFIX, takeOver, ttlMs, worker } = options;
  const run = await evenIfErased(log, prefix + id, () =>
    log.open(prefix + id, { takeOver, ttlMs, worker }),
  );
  try {
    const labels = { framework: "claude-agent-sdk", ...run.resumed.labels, ...options.labels };
    await run.configure({ labels });
    const mirror = new Mirror(log, run, prefix, labels, await lastDeletion(log, run.id));
    return new Session(id, run, mirror, options);
  } catch (error) {
    await run.close().catch(() => undefined);
    throw error;
  }
}

export class Session {
  readonly #mirror: Mirror;
  readonly #options: SessionOptions;
  #latest: { guard: Guard; query: Query } | undefined;
  #starting = false;

  /** Use `openSession`. */
  constructor(
    readonly id: string,
    readonly run: Run,
    mirror: Mirror,
    options: SessionOptions,
  ) {
    this.#mirror = mirror;
    this.#options = options;
  }

  /**
   * The SDK's `query`, which begins this session or resumes it, and closes an earlier query. Throws
   * `InDoubt` while a call is in doubt. Its loop throws, after a turn's result, what stopped it.
   */
  async query({ prompt, options = {} }: Parameters<typeof query>[0]): Promise<Query> {
    const taken = OURS.find((name) => options[name]);
    if (taken) throw new TypeError(`leave out the option ${taken}: openSession names the session`);
    if (this.#starting) throw new OncelogError(`session ${this.id} takes one query at a time`);
    const last = this.#latest?.guard;
    const cleansUp = last?.cleansUp === true || last?.halt instanceof CancelRequested;
    const guard = new Guard(this.run, this.#mirror, this.#options, cleansUp);
    this.#starting = true;
    try {
      await this.#stopQuery();
      await this.#refuseDoubt();
      const known = await this.#findSession(options.cwd);
      this.#mirror.onStored = (answers) => guard.stored(answers);
      const ours: Options = {
        [known ? "resume" : "sessionId"]: this.id,
        sessionStore: this.#mirror,
        sessionStoreFlush: "eager",
        hooks: guard.hooks(options.hooks),
        canUseTool: options.canUseTool && noteDenials(options.canUseTool, guard),
      };
      const inputEnd = deferred<void>();
      const input = typeof prompt === "string" ? heldOpen(prompt, inputEnd.promise) : prompt;
      const started = query({ prompt: input, options: { ...options, ...ours } });
      this.#latest = { guard, query: started };
      // A task's end is recorded when it comes, even if the caller is busy with an earlier message.
      const source = readAhead(started[Symbol.asyncIterator](), (next) => guard.tasks.hear(next));
      const messages = this.#watch(started, source, guard, () => inputEnd.resolve());
      return Object.assign(started, {
        next: () => messages.next(),
        [Symbol.asyncIterator]: () => messages,
      });
    } finally {
      this.#starting = false;
    }
  }

  /** Stops a query that is under way, stores what is left, and releases the lease. */
  async close(): Promise<void> {
    try {
      await this.#stopQuery();
    } finally {
      await this.run.close();
    }
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #stopQuery(): Promise<void> {
    await this.#latest?.guard.stopTasks(this.#latest.query);
    this.#latest?.query.close();
    await this.#latest?.guard.end();
    await this.#mirror.endTurn();
  }

  async #refuseDoubt(): Promise<void> {
    const [doubt] = await probeDoubts(this.run, this.#options.tools);
    if (doubt && !this.#options.proceed) throw new InDoubt(this.run.id, doubt);
  }

  // A session may be on this disk alone: it is older than the adapter, or was killed at its start.
  async #findSession(dir = process.cwd()): Promise<boolean> {
    const isIn = async (sessionStore?: Mirror): Promise<boolean> =>
      (await getSessionMessages(this.id, { dir, sessionStore, limit: 1 })).length > 0;
    if (await isIn(this.#mirror)) return true;
    const resumable = await isIn();
    try {
      await importSessionToStore(this.id, this.#mirror, { dir });
    } catch (error) {
      if (resumable) throw error;
      return false; // The disk has no such file.
    }
    await this.#mirror.endTurn();
    // Claude Code neither resumes nor begins a session whose file has no message yet.
    if (!resumable) await deleteSession(this.id, { dir });
    return resumable;
  }

  async *#watch(
    started: Query,
    messages: AsyncIterable<SDKMessage>,
    guard: Guard,
    endInput: () => void,
  ): AsyncGenerator<SDKMessage> {
    try {
      for await (const message of messages) {
        await guard.see(message);
        yield message;
        if (message.type !== "result") continue;
        if (guard.halt) break;
        endInput();
      }
    } catch (error) {
      throw guard.halt ?? error;
    } finally {
      await guard.stopTasks(started);
      started.close();
      await started.return().finally(() => guard.end());
    }
    if (guard.halt) throw guard.halt;
  }
}

// The SDK ends a text prompt's input with the turn. No task could then be stopped at its result.
async function* heldOpen(text: string, until: Promise<void>): AsyncGenerator<SDKUserMessage> {
  const content = [{ type: "text" as const, text }];
  yield { type: "user", message: { role: "user", content }, parent_tool_use_id: null };
  await until;
}

function noteDenials(decide: CanUseTool, guard: Guard): CanUseTool {
  return async (tool, input, context) => {
    const decision = await decide(tool, input, context);
    if (decision?.behavior === "deny") await guard.denied(context.toolUseID);
    return decision;
  };
}
