// Looking after a store: export, import, erasure, backups, verification and proofs.
import type { JsonObject } from "../json.js";
import { PAGE_ITEMS_MAX } from "../limits.js";
import { path } from "../transport.js";
import type * as wire from "../types.js";
import type { Abortable, Paged } from "./base.js";
import { Feed } from "./feed.js";

type Erasing = ({ reason: string; dry_run?: boolean } | { dry_run: true }) & Abortable;

// An event's hash stands before its data, and no earlier event can hold it, so it marks the start.
function textsOf(events: wire.Event[], page: string): string[] {
  let at = 0;
  const starts = events.map(({ hash }) => {
    at = page.indexOf(`"hash":"${hash}"`, at);
    return page.lastIndexOf('{"run":', at);
  });
  const end = page.lastIndexOf("]") + 1;
  return starts.map((start, index) => page.slice(start, (starts[index + 1] ?? end) - 1));
}

export class Admin extends Feed {
  /** A run as lines of JSON for `importLines`. They stay text, since hashes cover their very bytes. */
  async *exportLines(
    run: string,
    { signal, ...options }: Paged & { after?: number; before?: number; blobs?: boolean } = {},
  ): AsyncGenerator<string> {
    const query = { limit: PAGE_ITEMS_MAX, ...options };
    for (;;) {
      const page = await this.transport.text({ path: path`/v1/runs/${run}/export`, query, signal });
      const { events } = JSON.parse(page) as { events: wire.Event[] };
      query.after = events.at(-1)?.seq;
      if (query.after === undefined) return;
      yield* textsOf(events, page);
    }
  }

  /** Takes lines of an export, 64 MiB at most. `more` says that the last line's run goes on. */
  async importLines(
    lines: string | readonly string[],
    { signal, more }: { more?: boolean } & Abortable = {},
  ): Promise<wire.Imported[]> {
    const text = typeof lines === "string" ? lines : lines.join("\n");
    const request = { path: "/v1/import", query: { more }, lines: text, signal };
    return (await this.transport.json<{ runs: wire.Imported[] }>(request)).runs;
  }

  /**
   * Removes the content of a run and its descendants for good. A dry run only lists those.
   * `reason` stays on the record.
   */
  async erase(run: string, { signal, ...body }: Erasing): Promise<wire.Erasure> {
    return this.transport.json({ path: path`/v1/runs/${run}/erase`, body, signal, long: true });
  }

  /** As `erase`, for up to 1,000 runs that share one pass over the store's files. */
  async eraseRuns(runs: string[], { signal, ...options }: Erasing): Promise<wire.Erasure[]> {
    const request = { path: "/v1/erase", body: { runs, ...options }, signal, long: true };
    return (await this.transport.json<{ runs: wire.Erasure[] }>(request)).runs;
  }

  /** Where events hold credentials, or an RE2 `pattern`. `show` gives each text whole. */
  async *scan({ signal, ...body }: wire.ScanRequest & Abortable = {}): AsyncGenerator<wire.Found> {
    for (;;) {
      const page = await this.transport.json<wire.ScanPage>({ path: "/v1/scan", body, signal });
      yield* page.found;
      if (page.cursor === null) return;
      body.cursor = page.cursor;
    }
  }

  /** Removes a text from events for good. Check `left` for where it had to stay. */
  redact(
    match: string,
    { signal, ...more }: Omit<wire.RedactRequest, "match"> & Abortable = {},
  ): Promise<wire.Redaction> {
    const body = { match, ...more };
    return this.transport.json({ path: "/v1/redact", body, signal, long: true });
  }

  /** Erases old runs now. */
  retention({ signal, ...body }: wire.RetentionRequest & Abortable = {}): Promise<wire.Retention> {
    return this.transport.json({ path: "/v1/retention", body, signal, long: true });
  }

  /** Adds a backup to `directory`, an absolute path on the server's machine. */
  backup(
    directory: string,
    { signal, keep }: { keep?: number } & Abortable = {},
  ): Promise<wire.Backup> {
    const body = { directory, keep };
    return this.transport.json({ path: "/v1/backup", body, signal, long: true });
  }

  /** Has the server check every run. Damage does not throw: look at `ok`. */
  verifyStore({ signal }: Abortable = {}): Promise<wire.Verified> {
    return this.transport.json({ path: "/v1/verify", body: {}, signal, long: true });
  }

  async verifyRun(run: string, { signal }: Abortable = {}): Promise<wire.Verified> {
    return this.transport.json({ path: path`/v1/runs/${run}/verify`, signal, long: true });
  }

  /** The signed head of the tree over all events. This client checks neither heads nor proofs. */
  proofHead({ signal }: Abortable = {}): Promise<wire.Head> {
    return this.transport.json({ path: "/v1/proofs/head", signal, long: true });
  }

  consistencyProof({
    signal,
    ...query
  }: { from: number; to?: number } & Abortable): Promise<wire.ConsistencyProof> {
    return this.transport.json({ path: "/v1/proofs/consistency", query, signal, long: true });
  }

  /** For the event `seq`, or else the run's last, among the log's first `size` events. */
  async inclusionProof(
    run: string,
    { signal, ...query }: { seq?: number; size?: number } & Abortable = {},
  ): Promise<wire.InclusionProof> {
    return this.transport.json({ path: path`/v1/runs/${run}/proof`, query, signal, long: true });
  }

  health({ signal }: Abortable = {}): Promise<{ status: string; version: string }> {
    return this.transport.json({ path: "/healthz", signal });
  }

  /** In Prometheus's text format. */
  metrics({ signal }: Abortable = {}): Promise<string> {
    return this.transport.text({ path: "/metrics", signal });
  }

  openapi({ signal }: Abortable = {}): Promise<JsonObject> {
    return this.transport.json({ path: "/openapi.json", signal });
  }
}
