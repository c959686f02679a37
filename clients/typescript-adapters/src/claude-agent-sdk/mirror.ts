// The store that a query writes to. The SDK drops a batch that its store refuses, and a gap hides
// all before it, so this one takes every batch and keeps it, in order, until the log has it.
import { EventEmitter, once } from "node:events";

import type { SessionKey, SessionStore, SessionStoreEntry } from "@anthropic-ai/claude-agent-sdk";
import { ApiError, type Client, type NewEvent, type Run } from "oncelog";

import { Conversation } from "./conversation.js";
import { type Answer, answersOf, toolUsesOf } from "./entries.js";
import { batches, eventOf, OncelogSessionStore, projectLabel, projectOf } from "./store.js";

/** Claude Code mirrors its entries about every 100 ms, and a response's when that has ended. */
export const MIRROR_WAIT_MS = 5000;

export class Mirror implements SessionStore {
  /** Told the answers to tool uses that are now in the log. */
  onStored: (answers: Answer[]) => Promise<void> = () => Promise.resolve();
  readonly #store: OncelogSessionStore;
  readonly #conversation = new Conversation();
  // Each write is safe to make again.
  readonly #backlog: (() => Promise<unknown>)[] = [];
  readonly #asked = new Set<string>();
  readonly #arrivals = new EventEmitter().setMaxListeners(0);
  #writing: Promise<void> | undefined;

  constructor(
    log: Client,
    private readonly run: Run,
    private readonly prefix: string,
    private labels: Record<string, string>,
    private readonly deletion: number,
  ) {
    this.#store = new OncelogSessionStore(log, { prefix });
  }

  append(key: SessionKey, entries: SessionStoreEntry[]): Promise<void> {
    if (this.#holds(key)) this.#queue(this.#atHome(key), entries);
    // Claude Code goes on under another id after `/clear`.
    else this.#backlog.push(() => this.#store.append(key, entries));
    this.#backlog.push(() => this.onStored(entries.flatMap(answersOf)));
    for (const toolUse of entries.flatMap(toolUsesOf)) {
      this.#asked.add(toolUse);
      this.#arrivals.emit(`use ${toolUse}`);
    }
    // An error comes again to whoever waits for `flush`.
    this.flush().catch(() => undefined);
    return Promise.resolve();
  }

  async load(key: SessionKey): Promise<SessionStoreEntry[] | null> {
    await this.flush();
    return this.#store.load(this.#atHome(key));
  }

  listSubkeys(key: SessionKey): Promise<string[]> {
    return this.#store.listSubkeys(this.#atHome(key));
  }

  /** Resolves once the response that asks for this tool use was appended, or is overdue. */
  async untilAsked(toolUse: string): Promise<void> {
    if (this.#asked.has(toolUse)) return;
    const signal = AbortSignal.timeout(MIRROR_WAIT_MS);
    await once(this.#arrivals, `use ${toolUse}`, { signal }).catch(() => undefined);
  }

  /** Resolves once the log has all that was appended. */
  async flush(): Promise<void> {
    while (this.#backlog.length > 0) {
      await (this.#writing ??= this.#writeFirst().finally(() => (this.#writing = undefined)));
    }
  }

  /** The same, when the model has nothing more to add to its response. */
  endTurn(): Promise<void> {
    this.#show(this.#conversation.endTurn());
    return this.flush();
  }

  #holds({ sessionId }: SessionKey): boolean {
    return this.prefix + sessionId === this.run.id;
  }

  // The SDK names a project after the directory. A host with another one must not begin anew.
  #atHome(key: SessionKey): SessionKey {
    const projectKey = this.#holds(key) ? projectOf(this.prefix, this.labels) : undefined;
    return { ...key, projectKey: projectKey ?? key.projectKey };
  }

  #queue(key: SessionKey, entries: SessionStoreEntry[]): void {
    const main = key.subpath === undefined;
    if (main) {
      this.labels = { ...this.labels, ...projectLabel(this.prefix, key.projectKey) };
      this.#backlog.push(() => this.run.configure({ labels: this.labels }));
    }
    for (const batch of batches(entries.map((entry) => eventOf(key, entry, this.deletion)))) {
      this.#backlog.push(() => this.run.append(batch));
    }
    for (const events of this.#conversation.add(entries, main)) this.#show(events);
  }

  // A refusal, as by a spent budget, costs only the console's copy, and must not hold up the rest.
  #show(events: NewEvent[]): void {
    if (events.length === 0) return;
    this.#backlog.push(() =>
      this.run.append(events).catch((error: unknown) => {
        if (!(error instanceof ApiError) || error.status >= 500) throw error;
      }),
    );
  }

  async #writeFirst(): Promise<void> {
    await this.#backlog[0]?.();
    void this.#backlog.shift();
  }
}
