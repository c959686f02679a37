// Pi's memory storage, with each commit written to a run before it is applied.
import {
  type CommitResult,
  MemoryStorage,
  type Seq,
  type Storage,
  type StorageWrite,
  type ToolRegistration,
} from "@earendil-works/pi-durable";
import {
  ApiError,
  CancelRequested,
  type Client,
  OncelogError,
  type Run,
  type RunOptions,
} from "oncelog";

import { cancelOf } from "../guarded.js";
import { guard, type GuardOptions } from "./guard.js";
import { transcriptOf } from "./transcript.js";

type Context = Parameters<Storage["close"]>[0];
type Prepared = ReturnType<MemoryStorage["prepareCommit"]>;

const COMMIT = "x.pi.commit";
const idOf = (seq: Seq): string => `pi:commit:${seq}`;

export class OncelogStorage extends MemoryStorage {
  // Once set, memory and the log may differ, and only reopening can tell.
  #failure: { error: unknown } | undefined;

  #cancelDue = false;

  private constructor(readonly run: Run) {
    super();
  }

  /** Takes the run's lease until `close`, and replays its commits. */
  static async open(client: Client, id: string, options: RunOptions = {}): Promise<OncelogStorage> {
    const { labels, ...rest } = options;
    const run = await client.open(id, rest);
    try {
      const storage = new OncelogStorage(run);
      for await (const event of client.events(id, { type: COMMIT, signal: run.signal })) {
        const commit = storage.prepareCommit(event.data.writes as unknown as StorageWrite[]);
        if (event.id !== idOf(commit.seq)) {
          throw new OncelogError(`run "${id}" has ${event.id} in place of ${idOf(commit.seq)}`);
        }
        commit.apply();
      }
      await run.configure({
        labels: { framework: "pi-durable", ...run.resumed.labels, ...labels },
      });
      return storage;
    } catch (error) {
      await run.close().catch(() => undefined);
      throw error;
    }
  }

  /** The same tool, run only with oncelog's permission. Use it in this storage's harness alone. */
  guard<Tool extends ToolRegistration>(tool: Tool, options: GuardOptions<Tool> = {}): Tool {
    return guard(this.run, tool, options, (error) => (this.#failure ??= { error }));
  }

  override async commit(
    batches: readonly (readonly StorageWrite[])[],
    receive: (index: number, seq: Seq) => void,
    context: Context,
  ): Promise<CommitResult> {
    await super.commit([], receive, context); // Rejects once closed.
    const seqs: Seq[] = [];
    try {
      for (const writes of batches) {
        let commit: Prepared;
        try {
          commit = this.prepareCommit(writes);
        } catch (refused) {
          return { kind: "refused", stored: seqs.length, refused };
        }
        await this.#append(commit);
        seqs.push(commit.apply());
      }
      return { kind: "stored", stored: seqs.length };
    } finally {
      seqs.forEach((seq, index) => receive(index, seq));
    }
  }

  /** Releases the lease. A cancelled run ends, unless a call has yet to get its outcome. */
  override async close(context: Context): Promise<void> {
    await super.close(context);
    const asked = this.#cancelDue || this.#failure?.error instanceof CancelRequested;
    const cancelled = asked ? await cancelOf(this.run).catch(() => undefined) : undefined;
    await this.run.close({ cancelled }).catch((error: unknown) => {
      // The first error says more, and a lease that is not released expires.
      if (!this.#failure) throw error;
    });
  }

  async #append({ seq, writes }: Prepared): Promise<void> {
    if (this.#failure) throw this.#failure.error;
    const commit = { id: idOf(seq), type: COMMIT, data: { writes } };
    try {
      const shown = transcriptOf(writes);
      const { cursor } = await this.run.append([commit, ...shown]).catch((error: unknown) => {
        // A budget may refuse a turn that is paid for already. Pi would only ask the model again.
        if (shown.length === 0 || !(error instanceof ApiError) || error.status >= 500) throw error;
        return this.run.append([commit]);
      });
      this.#cancelDue ||= cursor.next === "cancel";
    } catch (error) {
      this.#failure ??= { error };
      throw error;
    }
  }
}
