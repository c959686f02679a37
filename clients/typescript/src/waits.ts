// Sleeping, and waiting for a signal: calls that run no tool, and that the server ends.
import { outlast } from "./api/base.js";
import type { Api } from "./api/index.js";
import { DURATION_MS_MAX, type Tool, type WaitRequest } from "./tool.js";

// What may end a wait, or the lease, without naming the call.
const UPHEAVAL = /^(?:run\.(?:ended|rewound|restored)|lease\.ended)$/;

function waitsInLog(): never {
  throw new TypeError("the server ends a wait; give it to run.call or run.agent");
}

function waiting<Input>(name: string, wait: (input: Input) => WaitRequest): Tool<Input, unknown> {
  return { name, repeat: "safe", wait, run: waitsInLog };
}

// A time that has run out is no error, since it may be what was left of a longer one.
function wholeMs(what: string, ms: number): number {
  if (typeof ms === "number" && ms <= DURATION_MS_MAX) return Math.max(0, Math.ceil(ms));
  throw new TypeError(`${what} must be a number of milliseconds, up to a year, not ${ms}`);
}

/** The tool behind `Run.sleep`. The time is no part of the input, so a deploy may change it. */
export function sleepStep(time: number | Date): Tool<object, unknown> {
  if (time instanceof Date && Number.isNaN(time.getTime())) {
    throw new TypeError("a sleep cannot end at an invalid Date");
  }
  const wait =
    time instanceof Date ? { until: time.toISOString() } : { ms: wholeMs("a sleep", time) };
  return waiting("oncelog:sleep", () => wait);
}

/** The tool behind `Run.waitFor`. */
export function waitStep(signal: string, timeoutMs: number | undefined): Tool<object, unknown> {
  if (typeof signal !== "string") throw new TypeError("a wait needs the name of its signal");
  const ms = timeoutMs === undefined ? undefined : wholeMs("timeoutMs", timeoutMs);
  return waiting("oncelog:wait", () => ({ signal, ms }));
}

interface Described {
  name?: string;
  description?: string;
}

/** Lets a model sleep for as many seconds as it says. */
export function sleepTool({
  name = "sleep",
  description = "Waits for a number of seconds.",
}: Described = {}): Tool<{ seconds: number }, unknown> {
  const seconds = { type: "number", minimum: 0, maximum: DURATION_MS_MAX / 1000 };
  return {
    ...waiting(name, (input) => ({ ms: wholeMs("a sleep", 1000 * input.seconds) })),
    description,
    inputSchema: { type: "object", properties: { seconds }, required: ["seconds"] },
  };
}

/** Lets a model wait for the signal of that name. It reads the value, or that none came in time. */
export function waitTool(
  signal: string,
  {
    name = `wait_for_${signal}`.replace(/[^\w-]/g, "_").slice(0, 64),
    description = `Waits for the signal "${signal}", and returns its value.`,
    timeoutMs,
  }: Described & { timeoutMs?: number } = {},
): Tool<object, unknown> {
  const inputSchema = { type: "object", properties: {} };
  return { ...waitStep(signal, timeoutMs), name, description, inputSchema };
}

/** Follows the run's events, through outages, until the wait may have ended. */
export function untilWoken(
  api: Api,
  run: string,
  call: string,
  signal: AbortSignal,
): Promise<void> {
  const follow = async (): Promise<void> => {
    const { calls, version: after } = await api.getRun(run, { signal });
    if (!calls.some((open) => open.call === call)) return;
    for await (const { type, data } of api.events(run, { after, follow: true, signal })) {
      if (data.call === call || UPHEAVAL.test(type)) return;
    }
  };
  return outlast(follow, { signal });
}
