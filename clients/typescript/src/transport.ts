// Requests over kept-alive connections, sent again unchanged until they have an answer.
import { readFileSync } from "node:fs";
import { validateHeaderValue } from "node:http";
import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import { type Progress, type Reply, type Sending, TRY_AGAIN } from "./connections.js";
import { ApiError, hasCode, refusal, Unreachable } from "./errors.js";
import { parse, stringify } from "./json.js";
import { binaryOf, type Program, runProgram, type Words } from "./program.js";
import { type Server, Servers } from "./servers.js";

export interface ClientOptions {
  /**
   * Default: `ONCELOG_URL`, else `http://127.0.0.1:7447`. Several servers of one store are a list,
   * or one string with commas. The client keeps to one, and moves to the next when that fails.
   */
  url?: string | readonly string[];
  /** Default: `ONCELOG_TOKEN`. */
  token?: string;
  /** A PEM file of the authorities to trust for https, in place of Node's own. */
  caFile?: string;
  /** How long to go on resending a request that gets no answer. Default: 60 s. */
  retryMs?: number;
  /** How long a silent connection is given before the request is sent again. Default: 60 s. */
  timeoutMs?: number;
  /** The `oncelog` program, for work on directories. Default: `ONCELOG`, else the `PATH`'s. */
  binary?: string;
}

export type Query = Record<string, string | number | boolean | readonly string[] | undefined>;

export interface Request {
  path: string;
  query?: Query;
  /** Default: POST with a body, else GET. */
  method?: "PUT" | "DELETE";
  /** Makes it a POST. The request must be safe to send twice. */
  body?: unknown;
  /** In place of `body`: JSON Lines. */
  lines?: string;
  /** In place of `body`: a blob. */
  bytes?: Uint8Array;
  /** How long the server may hold it, on top of the time limit. Default: the query's `wait_ms`. */
  waitMs?: number;
  /** Ends the request at once, whether or not the server has acted on it. */
  signal?: AbortSignal;
  /** Ends the resending, but lets a request that is on its way get its answer. */
  stopResending?: AbortSignal;
  /** In place of the client's own. */
  timeoutMs?: number;
  /** Its work grows with the store. It has no time limit, and is resent only if it never began. */
  long?: boolean;
  /** It may share an HTTP request with others. Not with `signal` or `timeoutMs`. */
  shared?: boolean;
}

const BACKOFF_MS_MIN = 20;
const BACKOFF_MS_MAX = 1000;

/** A path whose `${}` parts stay one segment each. */
export function path(parts: TemplateStringsArray, ...ids: string[]): string {
  for (const id of ids) {
    if (typeof id !== "string" || id === "" || !id.isWellFormed()) {
      throw new TypeError(`an id must be well-formed text, not empty: ${JSON.stringify(id)}`);
    }
  }
  return String.raw(parts, ...ids.map(encodeURIComponent));
}

function search(query: Query): string {
  const pairs = Object.entries(query).flatMap(([name, values]) =>
    [values ?? []].flat().map((value) => `${name}=${encodeURIComponent(value)}`),
  );
  return pairs.length ? `?${pairs.join("&")}` : "";
}

/** Sleeps, and rejects with the signal's own reason. */
export async function pause(ms: number, signal?: AbortSignal): Promise<void> {
  await sleep(ms, undefined, { signal }).catch(() => signal?.throwIfAborted());
}

function retryAfterMs({ headers }: Reply): number {
  const at = headers.findIndex((name, i) => i % 2 === 0 && /^retry-after$/i.test(String(name)));
  return at < 0 ? 0 : 1000 * (Number(String(headers[at + 1])) || 0);
}

function jsonOf({ status, json, text }: Reply): unknown {
  return status === 204 ? undefined : (json ?? parse(text));
}

export class Transport {
  /** All the servers' URLs, with commas. */
  readonly url: string;
  readonly #program: Program;
  readonly #servers: Servers;
  readonly #headers: string[] = [];
  readonly #retryMs: number;
  readonly #timeoutMs: number;

  constructor(options: ClientOptions) {
    const given = options.url ?? (process.env.ONCELOG_URL || "http://127.0.0.1:7447");
    const ca = options.caFile === undefined ? undefined : readFileSync(options.caFile);
    this.#servers = new Servers(given, ca);
    this.url = this.#servers.all.map(({ url }) => url).join(",");
    this.#retryMs = options.retryMs ?? 60_000;
    this.#timeoutMs = options.timeoutMs ?? 60_000;
    const token = (options.token ?? process.env.ONCELOG_TOKEN)?.trim();
    if (token) {
      validateHeaderValue("authorization", token);
      this.#headers.push("authorization", `Bearer ${token}`);
    }
    const trust = options.caFile === undefined ? {} : { SSL_CERT_FILE: resolve(options.caFile) };
    const env = { ONCELOG_URL: this.url, ONCELOG_TOKEN: token || undefined, ...trust };
    this.#program = { binary: binaryOf(options), env };
  }

  get serverCount(): number {
    return this.#servers.all.length;
  }

  /** Runs the `oncelog` program against these servers, with this client's token. */
  command<T>(words: Words, signal?: AbortSignal): Promise<T> {
    return runProgram(this.#program, words, signal);
  }

  /** Undefined for a 204. */
  json<T>(request: Request): Promise<T> {
    return this.#send(request, jsonOf) as Promise<T>;
  }

  text(request: Request): Promise<string> {
    return this.#send(request, ({ text }) => text);
  }

  bytes(request: Request): Promise<Buffer> {
    return this.#send(request, ({ bytes }) => bytes as Buffer);
  }

  close(): void {
    for (const { connections } of this.#servers.all) connections.close();
  }

  async #send<T>(request: Request, read: (reply: Reply) => T): Promise<T> {
    // Written once, so that every resend has the same bytes.
    const sending = this.#prepare(request);
    let giveUpAt: number | undefined;
    for (let backoffMs = BACKOFF_MS_MIN; ; backoffMs = Math.min(2 * backoffMs, BACKOFF_MS_MAX)) {
      let cause: unknown;
      let waitMs = backoffMs * (0.5 + Math.random() / 2);
      let untrusted = 0;
      // One round: each server once, with no pause between them.
      for (const tried: Server[] = []; tried.length < this.serverCount;) {
        if (tried.length > 0) request.stopResending?.throwIfAborted();
        const server = this.#servers.pick(tried);
        const progress: Progress = {};
        let answer: Reply | undefined;
        try {
          const way = request.shared ? server.together : server.connections;
          const reply = await way.send(sending, progress);
          if (reply.status === 200 || reply.status === 204) return read((answer = reply));
          waitMs = Math.max(waitMs, retryAfterMs(reply));
          throw refusal(reply.status, reply.text);
        } catch (error) {
          if (answer) throw error;
          request.signal?.throwIfAborted();
          if (error instanceof ApiError && !TRY_AGAIN.has(error.status)) throw error;
          cause = error;
        }
        this.#servers.leave(server);
        tried.push(server);
        if (progress.untrusted && ++untrusted === this.serverCount) {
          const advice = "its certificate is not trusted: see caFile and NODE_EXTRA_CA_CERTS";
          throw new Unreachable(this.url, cause, advice);
        }
        if (request.long && progress.connected && !hasCode(cause, "overloaded", "unavailable")) {
          const advice = "the request was not sent again, since the server may still be at it";
          throw new Unreachable(server.url, cause, advice);
        }
        // Counted from the first failure, since a long poll may have waited for minutes.
        giveUpAt ??= performance.now() + this.#retryMs;
      }
      const leftMs = (giveUpAt as number) - performance.now();
      if (leftMs <= 0) throw new Unreachable(this.url, cause);
      await pause(Math.min(waitMs, leftMs), request.signal ?? request.stopResending);
    }
  }

  #prepare(request: Request): Sending {
    const { query, lines, bytes, signal, long = false } = request;
    const body = request.body === undefined ? (lines ?? bytes) : stringify(request.body);
    const text = lines === undefined ? "application/json" : "application/jsonl";
    const type = bytes === undefined ? text : "application/octet-stream";
    const waitMs = request.waitMs ?? Number(query?.wait_ms ?? 0);
    return {
      // Not through URL, which would take a run named ".." for a step up.
      path: request.path + (query ? search(query) : ""),
      method: request.method ?? (body === undefined ? "GET" : "POST"),
      headers: body === undefined ? this.#headers : [...this.#headers, "content-type", type],
      body,
      signal,
      timeoutMs: (request.timeoutMs ?? this.#timeoutMs) + waitMs,
      long,
    };
  }
}
