// A ToolNode whose calls go through the log.
import { randomUUID } from "node:crypto";
import { setImmediate } from "node:timers/promises";

import type { ToolCall } from "@langchain/core/messages";
import { ToolInputParsingException } from "@langchain/core/tools";
import { Validator } from "@langchain/core/utils/json_schema";
import { interopSafeParseAsync, isInteropZodSchema } from "@langchain/core/utils/types";
import {
  isGraphDrained,
  isGraphInterrupt,
  type LangGraphRunnableConfig,
} from "@langchain/langgraph";
import { ToolNode, type ToolNodeOptions } from "@langchain/langgraph/prebuilt";
import {
  Abandoned,
  type CallView,
  Cancelled,
  CancelRequested,
  Failed,
  fromInnerStep,
  type Json,
  type NewEvent,
  OncelogError,
  type Run,
  type Tool,
  Unstorable,
} from "oncelog";

import { cancelOf, neverLeft } from "../guarded.js";
import type { PolicyName } from "../policy.js";
import { HOLD, Hold } from "./hold.js";
import { nameOf } from "./pieces.js";
import { answer, keep, type Output, restore } from "./results.js";
import { messagesOf, untold } from "./transcript.js";

type Args = ToolCall["args"];

/** As for a tool of the client. `approval` and `probe` get the input as the tool does. */
export type ToolPolicy<Input = unknown> = Pick<Tool<Input>, PolicyName>;

export interface OncelogToolNodeOptions extends ToolNodeOptions {
  /** By a tool's name. A tool without one is `unsafe`, unless the server's configuration differs. */
  policies?: Record<string, ToolPolicy>;
}

const pauses = (error: unknown): boolean => isGraphInterrupt(error) || isGraphDrained(error);

async function fits(schema: unknown, args: Args): Promise<boolean> {
  if (isInteropZodSchema(schema)) return (await interopSafeParseAsync(schema, args)).success;
  return new Validator(schema as object).validate(args).valid;
}

// With the schema's defaults and conversions. A call in doubt may no longer fit, and is still probed.
async function parse(schema: unknown, args: unknown): Promise<unknown> {
  if (!isInteropZodSchema(schema)) return args;
  const parsed = await interopSafeParseAsync(schema, args);
  return parsed.success ? parsed.data : args;
}

function typed(policy: ToolPolicy, schema: unknown): ToolPolicy {
  const { approval, probe } = policy;
  return {
    ...policy,
    ...(probe && { probe: async (args, now) => probe(await parse(schema, args), now) }),
    ...(typeof approval === "function" && {
      approval: async (args) => approval(await parse(schema, args)),
    }),
  };
}

/** Has the server cancel a call that its tool does not take, or hold it if a person approved it. */
async function checkFit(run: Run, view: CallView, schema: unknown): Promise<string | undefined> {
  if (!view.may_call || (await fits(schema, view.input as Args))) return undefined;
  const content = `wrong input for the tool ${view.tool}: it does not match the tool's schema`;
  const data = { call: view.call, content };
  await run.append([{ id: `unfit:${randomUUID()}`, type: "tool.unfit", data }]);
  return content;
}

// The intents that wait to be written, by the message that asked for them.
const gathering = new WeakMap<
  Hold,
  Map<unknown, { intents: NewEvent[]; written: Promise<void> }>
>();

/** Writes a message's intents together, inside its turn, even if each has a task of its own. */
function intend(hold: Hold, state: unknown, intent: NewEvent): Promise<void> {
  const messages = messagesOf(state);
  const key = messages.at(-1)?.id ?? state;
  const groups = gathering.get(hold) ?? new Map<unknown, never>();
  gathering.set(hold, groups);
  const intents = groups.get(key)?.intents ?? [];
  intents.push(intent);
  const build = (): NewEvent[] => {
    const { told } = hold.thread;
    const fresh = intents.filter(({ id }) => !told.has(id));
    const turn = untold(messages, told, fresh).find((events) => events.includes(fresh[0]!));
    return turn ?? fresh;
  };
  const written =
    groups.get(key)?.written ??
    setImmediate().then(() => {
      groups.delete(key);
      return hold.write(build);
    });
  groups.set(key, { intents, written });
  return written;
}

// eslint-disable-next-line @typescript-eslint/no-explicit-any -- the default of ToolNode
export class OncelogToolNode<T = any> extends ToolNode<T> {
  readonly #policies: Map<string, ToolPolicy>;
  // By the config of each run of this node, its calls so far.
  readonly #calls = new WeakMap<object, { id?: string; output: Promise<Output> }[]>();

  constructor(
    tools: ToolNode["tools"],
    { policies = {}, ...options }: OncelogToolNodeOptions = {},
  ) {
    super(tools, options);
    this.#policies = new Map(Object.entries(policies));
    for (const name of this.#policies.keys()) {
      if (tools.some((tool) => tool.name === name)) continue;
      throw new TypeError(`policies names ${JSON.stringify(name)}, which is none of the tools`);
    }
  }

  // Leaving at the first error would abort the other calls, and put them in doubt.
  protected override async run(input: unknown, config: LangGraphRunnableConfig): Promise<T> {
    this.#calls.set(config, []);
    try {
      return await super.run(input, config);
    } catch (first) {
      const ends = await Promise.allSettled(this.#calls.get(config)!.map((each) => each.output));
      const errors = ends.flatMap((end): unknown[] => ("reason" in end ? [end.reason] : []));
      const stops = errors.filter((error) => !pauses(error));
      // A doubt keeps a cancelled run from ending, so it says more.
      if (stops.length > 0) throw stops.find((e) => !(e instanceof CancelRequested)) ?? stops[0];
      // LangGraph hands out answers by position, and a call that is replayed asks for none.
      if (errors.filter(isGraphInterrupt).length < 2) throw first;
      throw new OncelogError(
        "two calls of one task used interrupt(), and one could get the other's answer; give each " +
          'call a task, with Send or createReactAgent\'s version "v2"',
      );
    }
  }

  protected override runTool(
    call: ToolCall,
    config: LangGraphRunnableConfig,
    state: unknown,
  ): Promise<Output> {
    const calls = this.#calls.get(config) ?? [];
    // Some providers give no ids, or the same one twice in a message.
    const nth = calls.filter(({ id }) => id === call.id).length;
    const name = nameOf(JSON.stringify([config.configurable?.checkpoint_ns, call.id, nth]));
    const hold: unknown = config.configurable?.[HOLD];
    if (!(hold instanceof Hold)) {
      const text = "OncelogToolNode needs a graph with an OncelogSaver, and a thread_id";
      return Promise.reject(new OncelogError(text));
    }
    const output = this.#guard(hold, `call:${name}`, call, config, state).catch(
      async (error: unknown) => {
        throw pauses(error) ? error : await hold.stop(error);
      },
    );
    calls.push({ id: call.id, output });
    return output;
  }

  async #guard(
    hold: Hold,
    id: string,
    call: ToolCall,
    config: LangGraphRunnableConfig,
    state: unknown,
  ): Promise<Output> {
    const found = this.tools.find(({ name }) => name === call.name);
    if (!found) return super.runTool(call, config, state);

    const { signal } = config;
    const { metadata } = found as { metadata?: Record<string, unknown> };
    const policy = typed(this.#policies.get(call.name) ?? {}, found.schema);
    const { repeat, approval, retry } = policy;
    // Or ToolNode would turn an error, which may follow the effect, into "fix your mistakes".
    const strict = Object.create(this, { handleToolErrors: { value: false } }) as this;
    const run = async (args: Args): Promise<unknown> => {
      try {
        return await keep(
          await super.runTool.call(strict, { ...call, args }, config, state),
          metadata,
        );
      } catch (cause) {
        if (!(cause instanceof Error) || signal?.aborted) throw cause;
        if (pauses(cause) || fromInnerStep(cause) || neverLeft(cause, policy)) throw cause;
        // The exception may also come from another tool that this one used.
        const refused =
          cause instanceof ToolInputParsingException && !(await fits(found.schema, args));
        throw refused || (repeat === "safe" && !retry && this.handleToolErrors)
          ? new Failed(cause.message, { cause })
          : cause;
      }
    };

    await hold.untilStored(config);
    // A wrong input names no action.
    const misnamed = policy.once !== undefined && !(await fits(found.schema, call.args));
    const data = {
      tool: call.name,
      input: call.args,
      provider_id: call.id || undefined,
      repeat,
      key_ttl_ms: policy.keyTtlMs,
      // `perform` asks a rule.
      approval: typeof approval === "function" ? undefined : approval,
      approval_ttl_ms: policy.approvalTtlMs,
      once: misnamed ? undefined : policy.once?.(call.args),
    };
    // The tool may have changed since the call was stored, and a rule must get what it expects.
    const suspect = hold.thread.told.has(id) || typeof approval === "function" || misnamed;
    await intend(hold, state, { id, type: "tool.intent", data });
    return hold.use(async (held) => {
      const view = await held.client.getCall(held.id, id, { signal });
      const unstarted = view.turn === undefined && view.state === "intended";
      const cancel = unstarted && hold.thread.cancelSeen && (await cancelOf(held));
      if (cancel) throw cancel;
      const unfit = suspect ? await checkFit(held, view, found.schema) : undefined;
      const tool = { ...policy, name: call.name, pauses, run };
      if (unfit) tool.approval = undefined;
      if (misnamed && view.once === undefined) tool.once = undefined;
      try {
        const input = view.changed ? view.input : (call.args as Json);
        await held.perform({ ...view, input }, tool, { signal });
      } catch (error) {
        const own = (error as Failed | undefined)?.call?.call === id;
        if (own && error instanceof Failed && !this.handleToolErrors) throw error;
        if (own && [Failed, Cancelled, Abandoned].some((type) => error instanceof type)) {
          return answer(call, `Error: ${unfit ?? (error as Error).message}`, "error");
        }
        // Done, with a result past the server's limits. The model is told that.
        if (!(error instanceof Unstorable)) throw error;
      }
      const after = await held.client.getCall(held.id, id, { signal });
      if (after.state !== "done") throw new OncelogError(`the call ${id} is ${after.state}`);
      return restore(call, after, metadata);
    });
  }
}
