// The agent loop. The run's cursor says what comes next.
import { randomUUID } from "node:crypto";

import type { Api } from "./api/index.js";
import { turnDown } from "./approvals.js";
import { emitting } from "./emit.js";
import {
  CancelRequested,
  ChildRunning,
  hasCode,
  InDoubt,
  ModelFailed,
  OverBudget,
  quote,
  TooManyTurns,
  Waiting,
} from "./errors.js";
import { equal, type JsonObject, stored, stringify } from "./json.js";
import { storable, valueOf } from "./outcomes.js";
import { Stream } from "./streams.js";
import { type AnyTool, BadInput, checkTimes, definitionOf } from "./tool.js";
import { lastTurn, type LastSent } from "./transcripts.js";
import { pause } from "./transport.js";
import type {
  Agent,
  Appended,
  CallView,
  Content,
  Fact,
  Format,
  Message,
  NewEvent,
  RunView,
} from "./types.js";

// Responses in a row that may end with an error, and the pause after the first.
const ERRORS_MAX = 4;
const PAUSE_FIRST_MS = 500;
// More than any transcript has. It stands for Infinity in a query.
const TOKENS_MAX = 2 ** 31 - 1;

/** What the loop needs of the run that it drives. */
interface Run {
  readonly id: string;
  readonly client: Api;
  readonly signal: AbortSignal;
  readonly epoch: number | undefined;
  view(): Promise<RunView>;
  configure(configuration: { agent: Agent }): Promise<void>;
  append(
    events: NewEvent[],
    options?: { transcript: Format; transcript_after: string },
  ): Promise<Appended>;
  perform(call: CallView, tool: AnyTool, options: { autoRetry: boolean }): Promise<void>;
}

export interface AgentOptions<Body = JsonObject> {
  /** The user's message. Leave it out to answer what the run already holds. */
  prompt?: Content;
  format: Format;
  /** Sends `body`, with your model's name and settings, and returns the provider's response. */
  model: (body: Body, options: { signal: AbortSignal }) => PromiseLike<object>;
  tools?: readonly AnyTool[];
  system?: Content;
  /** Tell the model of a call in doubt and go on, where the loop would throw `InDoubt`. */
  proceed?: boolean;
  /** The most turns that this call of the loop may take. Default: 100. */
  maxTurns?: number;
  /** What a response cost in dollars, which budgets count. */
  cost?(response: object): number;
  /** Whether a response has nothing to say. The turn is marked so, and its answer is "". */
  silent?(response: object): boolean;
  /** Gives a stale fact's present value. The model is told once if it gives none, or another. */
  verify?: (fact: Fact, options: { signal: AbortSignal }) => unknown;
  compact?: {
    /** Compact once the transcript is estimated at more than this. */
    aboveTokens: number;
    /** About how much of its end stays as it is. */
    keepTokens: number;
    /** Gets the older part as a request body, and returns what replaces it. */
    summarize: (body: Body, options: { signal: AbortSignal }) => PromiseLike<Content>;
  };
}

export function checkOptions<Body>({ tools = [], compact }: AgentOptions<Body>): void {
  if (new Set(tools.map((tool) => tool.name)).size < tools.length) {
    throw new TypeError("two tools have the same name");
  }
  tools.forEach(checkTimes);
  if (compact && !(compact.keepTokens >= 0 && compact.keepTokens < compact.aboveTokens)) {
    throw new TypeError("keepTokens must be from 0 to less than aboveTokens");
  }
}

/**
 * Drives the run until the model has nothing more to do, and returns the text of its answer. `step`
 * names the exchange, should it be the one to raise a cancel.
 */
export async function answer<Body>(
  run: Run,
  step: string,
  sent: LastSent,
  options: AgentOptions<Body>,
): Promise<string> {
  const { tools = [], system, maxTurns = 100 } = options;
  const { agent } = await run.view();
  await run.configure({
    agent: { ...agent, system: system ?? agent?.system, tools: tools.map(definitionOf) },
  });

  for (let turns = 0, errors = 0; ;) {
    run.signal.throwIfAborted();
    const view = await run.view();
    const { version, cursor, calls, stale_facts, rewinding, cancel } = view;
    if (cancel?.step === step) throw new CancelRequested(run.id, cancel.reason);
    if (cursor.next === "cancel") {
      await raiseCancel(run, step);
      continue;
    }
    if (rewinding) throw new Waiting(run.id, "waits for `oncelog rewind` to finish with its files");
    if (cursor.next === "ended" && run.epoch !== undefined) {
      await run.client.renew(run.id, run.epoch); // Someone else ended it, so this throws RunEnded.
    }
    if (cursor.next === "wait_model") {
      // The model's function threw, and the loop was called again.
      await dropTurn(run);
      continue;
    }
    if (cursor.next !== "call_model") {
      if (await workOn(run, await dueCalls(run, calls), options)) continue;
      const messages = await lastTurn(run.client, run.id);
      const waiting = messages.length > 0 && messages.at(-1)?.role !== "assistant";
      if (cursor.next === "idle" || !waiting) return lastAnswer(messages);
      if (cursor.next === "over_budget") {
        const why = view.over_budget ?? "a budget is spent; raise it to go on";
        const detail = `run ${quote(run.id)}: ${why}`;
        throw new OverBudget(409, { code: "over_budget", detail });
      }
    }
    if (turns++ >= maxTurns) {
      throw new TooManyTurns(`run ${quote(run.id)} has no answer after ${maxTurns} turns`);
    }
    await compactIfLong(run, options);
    if (stale_facts.length > 0) await checkFacts(run, options);
    errors = (await takeTurn(run, version, sent, options)) === "error" ? errors + 1 : 0;
    await backOff(run, errors);
  }
}

// The cursor also counts the program's own steps, which are not the loop's to run.
async function dueCalls(run: Run, open: CallView[]): Promise<CallView[]> {
  const ofModel = open.filter(({ turn }) => turn !== undefined);
  // The model sees a rewound call again if that rewind was undone.
  const unsure = ofModel.some((call) => call.rewound && !call.gone_past);
  const messages = unsure ? await lastTurn(run.client, run.id) : [];
  const shown = new Set(messages.map(({ call }) => call));
  return ofModel.filter((call) =>
    call.gone_past ? call.may_call : !call.rewound || shown.has(call.call),
  );
}

async function raiseCancel(run: Run, step: string): Promise<void> {
  const event = { id: `cancel:${randomUUID()}`, type: "cancel.raised", data: { step } };
  await run.append([event]).catch((error: unknown) => {
    // A step beside this one has raised it.
    if (!hasCode(error, "wrong_state")) throw error;
  });
}

async function backOff({ id, signal }: Run, errors: number): Promise<void> {
  if (errors === ERRORS_MAX) {
    throw new ModelFailed(
      `${errors} responses in a row ended with an error in run ${quote(id)}; ` +
        "its model.done events say why",
    );
  }
  if (errors > 0) await pause(PAUSE_FIRST_MS * 2 ** (errors - 1), signal);
}

async function dropTurn(run: Run): Promise<void> {
  await run.append([{ id: `turn:${randomUUID()}`, type: "model.done", data: { stop: "error" } }]);
}

// The cursor asked for this turn at `version`. A rewind since then may have changed its mind.
// Gives the response's `stop`, if the model must be called again at once.
async function takeTurn<Body>(
  run: Run,
  version: number,
  sent: LastSent,
  options: AgentOptions<Body>,
): Promise<unknown> {
  const { format, model, proceed } = options;
  const id = `turn:${randomUUID()}`;
  const request = { id, type: "model.request", data: proceed ? { proceed } : {} };
  const begun = await sent
    .complete((mark) => run.append([request], { transcript: format, transcript_after: mark }))
    .catch(async (error: unknown) => {
      if (!hasCode(error, "calls_open") || !(await lastRewind(run, version))) throw error;
    });
  if (!begun) return;
  if (begun.version > version + 1 && (await lastRewind(run, version))) return dropTurn(run);
  const stream = new Stream((events) => run.append(events));
  const response = await emitting(stream, () =>
    model(begun.transcript as Body, { signal: run.signal }),
  );
  const [cost_usd, silent] = [options.cost?.(response), options.silent?.(response) || undefined];
  const data = { format, response, cost_usd, silent };
  const reply = await run.append([{ id: `${id}:response`, type: "model.response", data }]);
  const last = reply.events.at(-1);
  if (!last || reply.cursor.next !== "call_model") return;
  return (await run.client.getEvent(run.id, last.id, { signal: run.signal })).data.stop;
}

// Runs or probes open calls, side by side. False if there is nothing to do but call the model.
async function workOn(
  run: Run,
  open: CallView[],
  { tools, proceed }: Pick<AgentOptions, "tools" | "proceed">,
): Promise<boolean> {
  const toolOf = (call: CallView): AnyTool | undefined =>
    tools?.find(({ name }) => name === call.tool);
  for (const dir of new Set(
    open.map((call) => (call.may_call ? toolOf(call)?.edits : undefined)),
  )) {
    if (dir !== undefined) await run.client.checkpoint(run.id, { dir, signal: run.signal });
  }
  const results = await Promise.allSettled(open.map((call) => useTool(run, call, toolOf(call))));
  let waiting: Waiting | undefined;
  for (const result of results) {
    if (result.status === "fulfilled" || (proceed && result.reason instanceof InDoubt)) continue;
    if (!(result.reason instanceof Waiting)) throw result.reason;
    waiting ??= result.reason;
  }
  if (results.some((result) => result.status === "fulfilled")) return true;
  if (waiting) throw waiting;
  return false;
}

// Returns once the call is closed, or may be tried again. The model reads the outcome in the log.
async function useTool(run: Run, call: CallView, tool: AnyTool | undefined): Promise<void> {
  try {
    // Only its child can close it, so it needs no tool here.
    if (call.next === "wait_child") throw new ChildRunning(run.id, call);
    if (!tool) throw new BadInput(`there is no tool named ${quote(call.tool)}`);
    await run.perform(call, tool, { autoRetry: true });
  } catch (error) {
    run.signal.throwIfAborted();
    const now = await run.client.getCall(run.id, call.call);
    if (now.next === "use_outcome" || now.rewound) return;
    // The server may also refuse a child's task, as the model wrote it.
    if (error instanceof BadInput || (tool?.child && hasCode(error, "invalid"))) {
      const after = await turnDown(run, now, error);
      if (after.next !== "use_outcome" && !after.may_call) valueOf(run.id, after, { cause: error });
      return;
    }
    if (!(error instanceof InDoubt && now.may_call) || tool?.retry === false) throw error;
    // A safe tool, which gets no retries by default. The server's max_attempts bounds its repeats.
    await pause(Math.min(100 * 2 ** now.attempt, 5000), run.signal);
  }
}

async function compactIfLong<Body>(
  run: Run,
  { format, compact }: AgentOptions<Body>,
): Promise<void> {
  if (!compact) return;
  const { signal } = run;
  const cut = await run.client.cut<Body>(run.id, {
    keep_tokens: compact.keepTokens,
    above_tokens: Math.min(Math.floor(compact.aboveTokens), TOKENS_MAX),
    format,
    signal,
  });
  if (cut.tokens <= compact.aboveTokens || cut.through === 0) return;
  const data = {
    through: cut.through,
    summary: await compact.summarize(cut.transcript, { signal }),
  };
  const event = { id: `compaction:${randomUUID()}`, type: "compaction", data };
  await run.append([event]).catch((error: unknown) => {
    // A rewind has taken those messages away meanwhile.
    if (!hasCode(error, "bad_range")) throw error;
  });
}

// Renews each stale fact that `verify` has a value for. The model is told unless it still holds.
async function checkFacts(run: Run, { verify }: Pick<AgentOptions, "verify">): Promise<void> {
  const { signal } = run;
  // The ids make it once for each recording, and again after a rewind, which may have taken it.
  const rewind = await lastRewind(run);
  for (const fact of await run.client.facts(run.id, { signal })) {
    if (!fact.stale) continue;
    const { name, source, ttl_ms } = fact;
    const [id, what] = [
      `stale:${fact.seq}:${rewind}`,
      `The fact ${quote(name)}, from ${quote(source)},`,
    ];
    const value = await verify?.(fact, { signal });
    if (value === undefined) {
      await tell(run, id, `${what} is stale. Verify it again before you rely on it.`);
      continue;
    }
    if (!equal(stored(value), fact.value)) {
      await tell(run, `${id}:changed`, `${what} has changed. It is now ${stringify(value)}.`);
    }
    const data = { name, value: storable(value, `the fact ${quote(name)}`), source, ttl_ms };
    await run.append([{ id: `fact:${randomUUID()}`, type: "fact.recorded", data }]);
  }
}

async function tell(run: Run, id: string, content: string): Promise<void> {
  await run.append([{ id, type: "user.message", data: { content } }]).catch((error: unknown) => {
    // It has been told, in other words.
    if (!hasCode(error, "id_conflict")) throw error;
  });
}

// The seq of the run's last rewind after `after`, or 0.
async function lastRewind({ client, id, signal }: Run, after = 0): Promise<number> {
  const query = { type: "run.rewound", order: "desc", after, limit: 1, signal } as const;
  const last = await client.events(id, query).next();
  return last.done ? 0 : last.value.seq;
}

function lastAnswer(messages: Message[]): string {
  const last = messages.findLast((message) => message.role === "assistant");
  if (!last || last.silent) return "";
  return last.content.map((block) => (block.type === "text" ? block.text : "")).join("");
}
