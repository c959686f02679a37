import { describe, NotDone, Unclear } from "../errors.js";
import { type Json, parse, stringify } from "../json.js";
import { current, enclosing, type Sent } from "../steps.js";
import { neverLeft, sort, verdictOf } from "./sorting.js";

export interface FetchOptions extends RequestInit {
  /** For the whole exchange, the reply's body too. Default: 30 s. */
  timeoutMs?: number;
}

type Target = string | URL | Request;

const TIMEOUT_MS = 30_000;
const READS = new Set(["GET", "HEAD", "OPTIONS"]);
const PUBLIC_HEADER = /^(accept|content-|idempotency-key|oncelog-attempt|user-agent)/;
// A shorter word is hardly a credential, and would be struck from ordinary text.
const SECRET_CHARS_MIN = 8;

function prepare(target: Target, init: FetchOptions, json?: boolean): Request {
  const { headers } = current();
  try {
    const given = new Request(target, init);
    given.signal.throwIfAborted();
    const request = new Request(given, {
      // After a redirect, an error would be about another request than the one with the effect.
      redirect: READS.has(given.method) ? given.redirect : "manual",
    });
    for (const [name, value] of Object.entries(headers)) {
      if (!request.headers.has(name)) request.headers.set(name, value);
    }
    if (json && !new Headers(init.headers).has("Content-Type")) {
      request.headers.set("Content-Type", "application/json");
    }
    return request;
  } catch (cause) {
    // It may quote a header or the URL.
    const text = cause instanceof Error ? cause.message : String(cause);
    const url = target instanceof Request ? target.url : String(target);
    const why = text.replace(url, "…").replace(/".*"/s, "…");
    throw new NotDone(`the request was not sent: ${why}`, { cause });
  }
}

// A service would answer a second request under the same key with the first one's reply.
function noteSent(request: Request, body: RequestInit["body"]): Sent | undefined {
  const requests = enclosing()?.requests;
  if (!requests || READS.has(request.method)) return undefined;
  const comparable = !request.body || typeof body === "string" || body instanceof URLSearchParams;
  const sent = {
    key: `${new URL(request.url).origin} ${request.headers.get("Idempotency-Key")}`,
    content: comparable ? `${request.method} ${request.url} ${body as string}` : Symbol(),
  };
  if ([...requests].some(({ key, content }) => key === sent.key && content !== sent.content)) {
    throw new TypeError(
      "this tool has sent the service another request under the same key; make each a call of " +
        "its own, or give this one its own Idempotency-Key",
    );
  }
  requests.add(sent);
  return sent;
}

// A service may quote the credential that it refuses.
function withoutSecrets(text: string, { url, headers }: Request): string {
  const values = [...headers].flatMap(([name, value]) => (PUBLIC_HEADER.test(name) ? [] : value));
  const { pathname, searchParams } = new URL(url);
  return [...values.flatMap((value) => value.split(/[ ;]/)), ...searchParams.values(), pathname]
    .filter((word) => word.length >= SECRET_CHARS_MIN)
    .reduce((rest, word) => rest.replaceAll(word, "***"), text);
}

/**
 * `fetch` for use inside a tool. It sends the key, and gives only a 2xx reply. Otherwise it throws
 * `NotDone`, `Failed` or `Unclear`, which leaves the call in doubt.
 */
export async function fetch(target: Target, options: FetchOptions = {}): Promise<Response> {
  return send(prepare(target, options), options, options.signal ?? (target as Request).signal);
}

async function send(
  request: Request,
  options: FetchOptions,
  stop?: AbortSignal | null,
): Promise<Response> {
  const sent = noteSent(request, options.body);
  const hadNoEffect = (): unknown => sent && enclosing()?.requests.delete(sent);
  // The path and the query may hold secrets.
  const name = `${request.method} ${new URL(request.url).origin}`;
  let response: Response;
  try {
    response = await globalThis.fetch(request, { signal: limited(options.timeoutMs, stop) });
  } catch (cause) {
    const reason = (cause instanceof TypeError && cause.cause) || cause;
    const why = withoutSecrets(describe(reason), request);
    if (!neverLeft(reason)) throw new Unclear(`${name} got no reply: ${why}`, { cause });
    hadNoEffect();
    throw new NotDone(`${name} was not sent: ${why}`, { cause });
  }
  if (response.ok) return response;
  const { status, headers } = response;
  const body = withoutSecrets(await response.text().catch(() => ""), request);
  if (verdictOf({ status, headers }) !== "unknown") hadNoEffect();
  const harmless = READS.has(request.method) && enclosing()?.kind === "safe";
  const text = `${name}${body && ` answered ${body}`}`;
  throw sort({ status, headers, text }, current().inDoubt && !harmless);
}

// Node may collect an AbortSignal.timeout that only AbortSignal.any refers to, before it fires.
function limited(timeoutMs = TIMEOUT_MS, signal?: AbortSignal | null): AbortSignal {
  const limit = new AbortController();
  const late = (): void => limit.abort(new DOMException(`after ${timeoutMs} ms`, "TimeoutError"));
  setTimeout(late, timeoutMs).unref();
  return signal ? AbortSignal.any([signal, limit.signal]) : limit.signal;
}

/** Posts `json`, and gives the reply's JSON: its text if it is not JSON, and null if it is empty. */
export async function post<T = Json>(
  url: string | URL,
  json: unknown,
  options: Omit<FetchOptions, "body"> = {},
): Promise<T> {
  const whole = { method: "POST", ...options, body: stringify(json) };
  const response = await send(prepare(url, whole, true), whole, options.signal);
  const text = await response.text();
  try {
    return parse(text) as T;
  } catch {
    return (text || null) as T;
  }
}
