// Requests over kept-alive connections, sent again unchanged until they have an answer.
import { readFileSync } from "node:fs";
import * as http from "node:http";
import * as https from "node:https";
import { setTimeout as sleep } from "node:timers/promises";
import type { TLSSocket } from "node:tls";

import { ApiError, hasCode, refusal, Unreachable } from "./errors.js";
import { parse, stringify } from "./json.js";

export interface ClientOptions {
  /** Default: `ONCELOG_URL`, else `http://127.0.0.1:7447`. */
  url?: string;
  /** Default: `ONCELOG_TOKEN`. */
  token?: string;
  /** A PEM file of the authorities to trust for https, in place of Node's own. */
  caFile?: string;
  /** How long to go on resending a request that gets no answer. Default: 60 s. */
  retryMs?: number;
  /** How long a silent connection is given before the request is sent again. Default: 60 s. */
  timeoutMs?: number;
}

export type Query = Record<string, string | number | boolean | readonly string[] | undefined>;

export interface Request {
  path: string;
  query?: Query;
  /** Makes it a POST. The request must be safe to send twice. */
  body?: unknown;
  /** In place of `body`: JSON Lines. */
  lines?: string;
  /** Ends the request at once, whether or not the server has acted on it. */
  signal?: AbortSignal;
  /** Ends the resending, but lets a request that is on its way get its answer. */
  stopResending?: AbortSignal;
  /** In place of the client's own. */
  timeoutMs?: number;
  /** Its work grows with the store. It has no time limit, and is resent only if it never began. */
  long?: boolean;
}

// How far one sending of a request got.
interface Progress {
  /** Known only of a long request. */
  connected?: boolean;
  untrusted?: boolean;
}

const BACKOFF_MS_MIN = 20;
const BACKOFF_MS_MAX = 1000;
const KEEP_ALIVE_MS = 30_000;
// Overload, or a proxy whose server is away.
const TRY_AGAIN = new Set([502, 503, 504]);

/** A path whose `${}` parts stay one segment each. */
export function path(parts: TemplateStringsArray, ...ids: string[]): string {
  for (const id of ids) {
    if (typeof id !== "string" || id === "" || !id.isWellFormed()) {
      throw new TypeError(`an id must be well-formed text, not empty: ${JSON.stringify(id)}`);
    }
  }
  return String.raw(parts, ...ids.map(encodeURIComponent));
}

function search(query: Query = {}): string {
  const pairs = Object.entries(query).flatMap(([name, values]) =>
    [values ?? []].flat().map((value) => `${name}=${encodeURIComponent(value)}`),
  );
  return pairs.length ? `?${pairs.join("&")}` : "";
}

/** Sleeps, and rejects with the signal's own reason. */
export async function pause(ms: number, signal?: AbortSignal): Promise<void> {
  await sleep(ms, undefined, { signal }).catch(() => signal?.throwIfAborted());
}

function readAll(response: http.IncomingMessage): Promise<string> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    response.on("data", (chunk: Buffer) => chunks.push(chunk));
    response.on("end", () => resolve(Buffer.concat(chunks).toString()));
    response.on("error", reject);
  });
}

export class Transport {
  readonly url: string;
  readonly #protocol: typeof http | typeof https;
  readonly #target: http.RequestOptions;
  readonly #prefix: string;
  readonly #agent: http.Agent;
  // For long requests: a kept connection that has gone stale would look like a lost reply.
  readonly #freshAgent: http.Agent;
  readonly #headers: Record<string, string> = {};
  readonly #retryMs: number;
  readonly #timeoutMs: number;

  constructor(options: ClientOptions) {
    const given = options.url ?? (process.env.ONCELOG_URL || "http://127.0.0.1:7447");
    const url = URL.canParse(given) ? new URL(given) : undefined;
    if (url?.protocol !== "http:" && url?.protocol !== "https:") {
      throw new TypeError(`the server's URL must begin with http:// or https://, not "${given}"`);
    }
    this.#prefix = url.pathname.replace(/\/$/, "");
    this.url = url.origin + this.#prefix;
    this.#protocol = url.protocol === "https:" ? https : http;
    const ca = options.caFile === undefined ? undefined : readFileSync(options.caFile);
    this.#agent = new this.#protocol.Agent({ keepAlive: true, ca });
    this.#freshAgent = new this.#protocol.Agent({ ca });
    this.#target = { host: url.hostname.replace(/^\[|\]$/g, ""), port: url.port };
    this.#retryMs = options.retryMs ?? 60_000;
    this.#timeoutMs = options.timeoutMs ?? 60_000;
    const token = (options.token ?? process.env.ONCELOG_TOKEN)?.trim();
    if (token) {
      http.validateHeaderValue("authorization", token);
      this.#headers.authorization = `Bearer ${token}`;
    }
  }

  async json<T>(request: Request): Promise<T> {
    return parse(await this.text(request)) as T;
  }

  text(request: Request): Promise<string> {
    return this.#exchange(request, readAll);
  }

  close(): void {
    this.#agent.destroy();
    this.#freshAgent.destroy();
  }

  async #exchange<T>(
    request: Request,
    read: (response: http.IncomingMessage) => Promise<T>,
  ): Promise<T> {
    // Written once, so that every resend has the same bytes.
    const body = request.body === undefined ? request.lines : stringify(request.body);
    let giveUpAt: number | undefined;
    for (let backoffMs = BACKOFF_MS_MIN; ; backoffMs = Math.min(2 * backoffMs, BACKOFF_MS_MAX)) {
      let cause: unknown;
      const progress: Progress = {};
      let waitMs = backoffMs * (0.5 + Math.random() / 2);
      try {
        const response = await this.#send(request, body, progress);
        if (response.statusCode === 200) return await read(response);
        waitMs = Math.max(waitMs, 1000 * (Number(response.headers["retry-after"]) || 0));
        throw refusal(response.statusCode ?? 0, await readAll(response));
      } catch (error) {
        request.signal?.throwIfAborted();
        if (error instanceof ApiError && !TRY_AGAIN.has(error.status)) throw error;
        cause = error;
      }
      if (progress.untrusted) {
        const advice = "its certificate is not trusted: see caFile and NODE_EXTRA_CA_CERTS";
        throw new Unreachable(this.url, cause, advice);
      }
      if (request.long && progress.connected && !hasCode(cause, "overloaded")) {
        const advice = "the request was not sent again, since the server may still be at it";
        throw new Unreachable(this.url, cause, advice);
      }
      // Counted from the first failure, since a long poll may have waited for minutes.
      giveUpAt ??= performance.now() + this.#retryMs;
      const leftMs = giveUpAt - performance.now();
      if (leftMs <= 0) throw new Unreachable(this.url, cause);
      await pause(Math.min(waitMs, leftMs), request.signal ?? request.stopResending);
    }
  }

  #send(
    request: Request,
    body: string | undefined,
    progress: Progress,
  ): Promise<http.IncomingMessage> {
    request.signal?.throwIfAborted();
    return new Promise((resolve, reject) => {
      const headers = { ...this.#headers };
      if (body !== undefined) {
        headers["content-type"] =
          request.lines === undefined ? "application/json" : "application/jsonl";
      }
      const options = {
        ...this.#target,
        // Not through URL, which would take a run named ".." for a step up.
        path: this.#prefix + request.path + search(request.query),
        method: body === undefined ? "GET" : "POST",
        headers,
        agent: request.long ? this.#freshAgent : this.#agent,
        signal: request.signal,
        timeout: (request.timeoutMs ?? this.#timeoutMs) + Number(request.query?.wait_ms ?? 0),
      };
      const sending = this.#protocol.request(options, resolve);
      sending.on("timeout", () => sending.destroy(new Error("the server did not answer in time")));
      sending.on("error", (error) => {
        progress.untrusted = Boolean((sending.socket as TLSSocket | null)?.authorizationError);
        reject(error);
      });
      if (request.long) {
        sending.on("socket", (socket) => {
          socket.once(this.#protocol === https ? "secureConnect" : "connect", () => {
            progress.connected = true;
            // TCP still notices a machine that has gone.
            socket.setTimeout(0).setKeepAlive(true, KEEP_ALIVE_MS);
          });
        });
      }
      sending.end(body);
    });
  }
}
