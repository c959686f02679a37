// What a reply, or the lack of one, proves about a request.
import { Failed, NotDone, Unclear } from "../errors.js";
import { mask } from "../masking.js";
import { current, enclosing } from "../steps.js";

/** A reply that is no success, as an SDK's error has it. */
export interface Refusal {
  status: number;
  headers?: Headers | Record<string, string | string[] | undefined>;
  /** What to record of it, such as its body. */
  text?: string;
}

const TEXT_CHARS_MAX = 1000;

// The codes of a certificate that was not trusted, which ends a connection before any request.
const UNTRUSTED = /^(CERT_|UNABLE_TO_\w+_(CERT|SIGNATURE)|ERR_TLS_CERT_ALTNAME)|SELF_SIGNED_CERT/;

/** Whether the cause of a `fetch` that failed shows that it had no connection yet. */
export function neverLeft(cause: unknown): boolean {
  if (cause instanceof AggregateError)
    return cause.errors.length > 0 && cause.errors.every(neverLeft);
  const { code = "", syscall } = (cause ?? {}) as NodeJS.ErrnoException;
  if (syscall === "connect" || syscall === "getaddrinfo") return true;
  return code === "UND_ERR_CONNECT_TIMEOUT" || UNTRUSTED.test(code);
}

function header({ headers = {} }: Refusal, name: string): string | undefined {
  // An SDK may bring a Headers class of its own.
  if (typeof headers.get === "function") return (headers as Headers).get(name) ?? undefined;
  const found = Object.entries(headers).find(([key]) => key.toLowerCase() === name);
  return found?.[1] === undefined ? undefined : String(found[1]);
}

function retryAfterMs(reply: Refusal): number | undefined {
  const given = header(reply, "retry-after")?.trim() ?? "";
  if (/^\d+(\.\d+)?$/.test(given)) return Number(given) * 1000;
  // A date is by the service's clock. The oldest of HTTP's three forms names no zone.
  const time = (text = ""): number => Date.parse(text.endsWith("GMT") ? text : `${text} GMT`);
  if (!/^[A-Z][a-z]{2}/.test(given) || Number.isNaN(time(given))) return undefined;
  return Math.max(0, time(given) - (time(header(reply, "date")) || Date.now()));
}

/** What the reply says of its own request, whatever came before it. */
export function verdictOf(reply: Refusal): "not_done" | "failed" | "unknown" {
  const { status } = reply;
  if (!(status >= 400 && status < 500)) return "unknown";
  // A proxy may give up with 408 on a request that it has passed on. Nothing standard tells a 409
  // for a key in use from another.
  if (status === 408 || (status === 409 && !isReplayed(reply))) return "unknown";
  const again = status === 425 || status === 429 || header(reply, "stripe-should-retry") === "true";
  return again ? "not_done" : "failed";
}

// The service says that this is the answer that it has stored for the key.
function isReplayed(reply: Refusal): boolean {
  return header(reply, "idempotent-replayed") === "true";
}

/** Inside a tool, the error to throw for a reply: a `NotDone`, a `Failed` or an `Unclear`. */
export function errorFor(reply: Refusal): NotDone | Failed | Unclear {
  return sort(reply, current().inDoubt);
}

/** `inDoubt` says that an earlier attempt may have had an effect. */
export function sort(reply: Refusal, inDoubt: boolean): NotDone | Failed | Unclear {
  const { status } = reply;
  const text = mask(reply.text ?? "").slice(0, TEXT_CHARS_MAX);
  const message = `HTTP ${status}${text && `: ${text}`}`;
  const options = { status, retryAfterMs: retryAfterMs(reply) };
  const [verdict, cause] = [verdictOf(reply), new Unclear(message, options)];
  if (verdict === "unknown") return cause;
  if (verdict === "not_done") return new NotDone(message, { ...options, cause });
  // A service checks credentials, and often the input, before it looks at the key.
  if (inDoubt && !isReplayed(reply)) {
    return new Unclear(`${message} (an earlier attempt may have taken effect)`, options);
  }
  if (enclosing()?.requests.size) {
    return new Unclear(`${message} (another request may have taken effect)`, options);
  }
  return new Failed(message, { value: { status }, cause });
}
