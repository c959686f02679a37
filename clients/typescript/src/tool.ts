import type { Current } from "./current.js";
import type { Failed } from "./errors.js";
import { faultsOf } from "./json-schema.js";
import type { Agent, Answer, AskRequest, Content, Repeat, ToolDefinition } from "./types.js";

type Awaitable<T> = T | PromiseLike<T>;

/** The longest time that a tool or a service may name: a year. */
export const DURATION_MS_MAX = 365 * 86_400_000;

/** A validator that can also describe itself, as Zod's do: see standardschema.dev. */
export interface Schema<Input, Parsed> {
  readonly "~standard": {
    readonly types?: { readonly input: Input; readonly output: Parsed };
    readonly validate: (
      value: unknown,
    ) => Awaitable<
      { readonly value: Parsed; readonly issues?: undefined } | { readonly issues: Issues }
    >;
    readonly jsonSchema: { readonly input: (options: { target: "draft-2020-12" }) => object };
  };
}
type Issues = readonly {
  readonly message: string;
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[];
}[];

/** When a call that got no outcome is tried again. The server keeps the time. */
export interface Retry {
  /** The first pause. Each is twice the last, less up to half by chance. Default: 200. */
  firstMs?: number;
  /** The longest pause. Default: 60,000. */
  maxMs?: number;
  /** For how long after the first attempt. Default: 900,000. */
  forMs?: number;
}

// As a method's type, so that a tool of any input is an `AnyTool`.
type Rule<Parsed> = { rule(input: Parsed): Awaitable<boolean> }["rule"];

export type WaitRequest = NonNullable<AskRequest["wait"]>;

export interface Tool<Input = never, Output = unknown, Parsed = Input> {
  /** Stored with each call, and the name under `[tools.NAME]` in the server's configuration. */
  name: string;
  description?: string;
  /** Checks the input, gives its type, and describes it to a model. */
  input?: Schema<Input, Parsed>;
  /** In place of `input`: a plain JSON Schema. It checks what a model or an approver gives. */
  inputSchema?: object;
  /** Default: the server's configuration, else `unsafe`. */
  repeat?: Repeat;
  /** For how long the tool remembers a key. */
  keyTtlMs?: number;
  /** Default: only pools and the agent loop retry. `false` makes one attempt there too. */
  retry?: Retry | false;
  /** Your promise that no attempt takes effect this long after its doubt began. Needs `probe`. */
  quietAfterMs?: number;
  /** A person must approve each call first, or those that a rule picks. It is asked once for each. */
  approval?: boolean | Rule<Parsed>;
  /** The server refuses a call on which nobody has decided by then. */
  approvalTtlMs?: number;
  /** Names the action, which then happens once for this tool in the whole store. */
  once?(input: Parsed): string;
  /** A directory that the tool changes. It is checkpointed before the tool runs. */
  edits?: string;
  /** In place of `run`, a child run does the work: see `subAgent`. */
  child?(input: Parsed): Child;
  /** In place of `run`, the call waits: see `sleepTool` and `waitTool`. */
  wait?(input: Parsed): WaitRequest;
  /** The errors that prove that the request never left: their classes, or a test. */
  notDone?:
    readonly (abstract new (...parts: never[]) => unknown)[] | ((error: unknown) => boolean);
  /** For adapters: the errors with which a framework suspends the tool, to begin it again later. */
  pauses?(error: unknown): boolean;
  run(input: Parsed, current: Current): Awaitable<Output>;
  /** Looks whether an attempt happened: `done()`, `absent()`, a `Failed`, or nothing if it cannot tell. */
  probe?(input: Parsed, current: Current): Awaitable<Answer | Failed | undefined>;
  /** What a model is shown of a result, such as an image. Default: a string as it is, else JSON. */
  toContent?(output: Output): Content;
}

/** A child run's first message, and its agent if that is not the parent's. */
export interface Child {
  content: Content;
  agent?: Agent;
}

/** A tool of any input and output. */
export type AnyTool = Tool<unknown, unknown, unknown>;

/** Checks a tool's definition, and infers its types. */
export function tool<Parsed, Output, Input = Parsed>(
  definition: Tool<Input, Output, Parsed>,
): Tool<Input, Output, Parsed> {
  if (!definition.name || typeof definition.run !== "function") {
    throw new TypeError("a tool needs a name and a function named run");
  }
  if (definition.input && !definition.input["~standard"]) {
    throw new TypeError("input takes a Standard Schema; a plain JSON Schema goes in inputSchema");
  }
  checkTimes(definition);
  return definition;
}

/** The server would refuse these only with a result, when the tool has already run. */
export function checkTimes(tool: AnyTool): void {
  const { name, retry, quietAfterMs } = tool;
  const check = (what: string, ms: number | undefined, least: number): void => {
    if (ms === undefined || (Number.isInteger(ms) && ms >= least && ms <= DURATION_MS_MAX)) return;
    throw new TypeError(
      `${what} of the tool ${name} must be a whole number from ${least} to ${DURATION_MS_MAX}`,
    );
  };
  check("quietAfterMs", quietAfterMs, 0);
  if (quietAfterMs !== undefined && !tool.probe) {
    throw new TypeError(`the tool ${name} has quietAfterMs, which needs a probe`);
  }
  if (retry === undefined || retry === false) return;
  const known = ["firstMs", "maxMs", "forMs"] as const;
  if (
    typeof retry !== "object" ||
    !retry ||
    Object.keys(retry).some((key) => !known.some((each) => each === key))
  ) {
    throw new TypeError(`retry of the tool ${name} must be false or { ${known.join(", ")} }`);
  }
  for (const key of known) check(`retry.${key}`, retry[key], 1);
}

type SubAgent = Tool<{ task: string }, string>;

const TASK = { type: "object", properties: { task: { type: "string" } }, required: ["task"] };

/** A tool that hands `task` to a child run. Its result is the text with which that run ends. */
export function subAgent({
  agent,
  ...fields
}: Pick<SubAgent, "name" | "description" | "approval" | "approvalTtlMs" | "once"> & {
  agent?: Agent;
}): SubAgent {
  const child = (input: { task?: unknown } | null): Child => {
    if (typeof input?.task === "string") return { content: input.task, agent };
    throw new BadInput(`wrong input for the tool ${fields.name}: task must be a string`);
  };
  return { ...fields, inputSchema: TASK, child, run: runsInChild };
}

/** The tool behind `Run.child`. */
export const CHILD: Tool<Child, string> = {
  name: "child",
  child: (input) => input,
  run: runsInChild,
};

function runsInChild(): never {
  throw new TypeError("a sub-agent works in a child run; give it to run.call or run.agent");
}

/** A probe found the effect. `value` stands for what the tool would have returned. */
export function done(value?: unknown): Answer {
  return { answer: "done", value };
}

/**
 * A probe found no trace. That permits another attempt after the tool's `quietAfterMs`, or at once
 * if `sealed`: the tool has promised, in the same transaction as its look, to refuse this attempt
 * and all earlier ones.
 */
export function absent({ sealed = false }: { sealed?: boolean } = {}): Answer {
  return { answer: "absent", sealed };
}

export function definitionOf(tool: AnyTool): ToolDefinition {
  const derived = tool.input?.["~standard"].jsonSchema.input({ target: "draft-2020-12" });
  return {
    name: tool.name,
    description: tool.description,
    input_schema: tool.inputSchema ?? derived,
    repeat: tool.repeat,
    key_ttl_ms: tool.keyTtlMs,
    approval: typeof tool.approval === "function" ? undefined : tool.approval,
    approval_ttl_ms: tool.approvalTtlMs,
  };
}

/** The input does not fit the tool's schema. The tool has not been run. */
export class BadInput extends TypeError {
  override name = "BadInput";
}

export async function parseInput(tool: AnyTool, input: unknown): Promise<unknown> {
  if (!tool.input) return input;
  const result = await tool.input["~standard"].validate(input);
  if (!result.issues) return result.value;
  throw badInput(tool, result.issues);
}

/** The same for what a model or an approver gave, which a plain schema checks too. */
export async function checkInput(tool: AnyTool, input: unknown): Promise<unknown> {
  if (tool.input || !tool.inputSchema) return parseInput(tool, input);
  const issues = await faultsOf(tool.inputSchema, input).catch((cause: unknown) => {
    throw new TypeError(`the inputSchema of the tool ${tool.name} is not valid`, { cause });
  });
  if (issues.length > 0) throw badInput(tool, issues);
  return input;
}

function badInput(tool: AnyTool, issues: Issues): BadInput {
  const faults = issues.map(({ path = [], message }) => {
    const names = path.map((part) => String(typeof part === "object" ? part.key : part));
    return `${names.join(".") || "the input"}: ${message}`;
  });
  return new BadInput(`wrong input for the tool ${tool.name}: ${faults.join("; ")}`);
}
