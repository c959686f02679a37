// The SDK's tools, each with an `execute` that goes through the log.
import { types } from "node:util";

import { asSchema, type ToolExecutionOptions, toolSearch, type ToolSet } from "ai";
import { mask, type NewEvent, type Tool, tool as checkTool } from "oncelog";

import type { PolicyName } from "../policy.js";
import { perform } from "./call.js";
import type { Exchange } from "./exchange.js";
import { cancellation, wordsOf } from "./history.js";
import type { Params, ToolCall, ToolResult } from "./types.js";

/** As for a tool of the client. */
export type ToolPolicy<Input = unknown> = Pick<Tool<unknown, unknown, Input>, PolicyName>;

type SdkTool = ToolSet[string];
type Options = ToolExecutionOptions<unknown>;
type Output = ToolResult["output"];

// It tells the middleware that the SDK got the guarded tool, in a field that the SDK passes on.
const MARK = "oncelog";

function carrierOf({ type }: { type?: string }): "args" | "providerOptions" {
  return type === "provider" ? "args" : "providerOptions";
}

// The SDK replaces this tool's `execute`, which only lists other tools.
function isSearch(tool: SdkTool): boolean {
  return Object.getOwnPropertySymbols(toolSearch()).some((symbol) => symbol in tool);
}

function inputOf({ input }: ToolCall): unknown {
  try {
    // Through JSON twice, since a number may be too large to be finite.
    return JSON.parse(JSON.stringify(JSON.parse(input.trim() || "{}")));
  } catch {
    return undefined;
  }
}

/** The SDK's schema, as the client takes one. */
function schemaOf(tool: SdkTool): NonNullable<Tool<unknown>["input"]> {
  const validate = async (value: unknown): Promise<{ value: unknown } | { issues: Error[] }> => {
    try {
      const result = await asSchema<unknown>(tool.inputSchema).validate?.(value);
      if (result && !result.success) throw result.error;
      return { value: result ? result.value : value };
    } catch (error) {
      return { issues: [error as Error] };
    }
  };
  return { "~standard": { validate, jsonSchema: { input: () => ({}) } } };
}

function withNote(output: Output, text: string): Output {
  if (output.type === "content") {
    return { ...output, value: [{ type: "text", text }, ...output.value] };
  }
  return "value" in output ? { type: "text", value: `${text}\n${wordsOf(output.value)}` } : output;
}

export class Tools {
  readonly guarded: ToolSet;
  readonly #tools: Map<string, SdkTool>;
  readonly #policies: Map<string, ToolPolicy | undefined>;
  // By the model's id of a call, the input that an approver gave it.
  readonly #changes = new Map<string, unknown>();

  constructor(
    private readonly exchange: Exchange,
    tools: ToolSet,
    policies: Record<string, ToolPolicy<never> | undefined>,
  ) {
    this.#tools = new Map(Object.entries(tools));
    this.#policies = new Map(Object.entries(policies as Record<string, ToolPolicy>));
    for (const [name, policy] of this.#policies) {
      if (!this.#tools.get(name)?.execute) {
        throw new TypeError(`policies names ${JSON.stringify(name)}, which is no tool that runs`);
      }
      checkTool({ ...policy, name, run: () => undefined });
    }
    this.guarded = Object.fromEntries(
      [...this.#tools].map(([name, tool]) => [name, this.#guard(name, tool)]),
    );
  }

  /** Refuses a request that offers a tool with no guard. Gives it as the provider should see it. */
  checked(params: Params): Params {
    const tools = params.tools?.map((tool) => {
      const { [MARK]: mark, ...rest } =
        (tool.type === "provider" ? tool.args : tool.providerOptions) ?? {};
      if (mark) return { ...tool, [carrierOf(tool)]: rest };
      throw new TypeError(
        `the tool ${tool.name} is not guarded. Give it to guard, and give the SDK the tools that ` +
          "guard hands back",
      );
    });
    return { ...params, tools };
  }

  /** Whether the program, a browser or the SDK itself answers that tool's calls. */
  runsElsewhere(name: string): boolean {
    const tool = this.#tools.get(name);
    return tool !== undefined && (!tool.execute || isSearch(tool));
  }

  /** A call's intent, and the event that closes it if the SDK is not going to run it. */
  async intend(
    id: string,
    call: ToolCall,
    { tools: offered = [], toolChoice }: Params,
  ): Promise<{ intent: NewEvent; refusal?: NewEvent }> {
    const { toolName: name, toolCallId: provider_id } = call;
    const input = inputOf(call);
    const tool = offered.some((each) => each.name === name) && this.#tools.get(name);
    let fault: string | undefined;
    if (!tool || toolChoice?.type === "none") fault = `there is no tool named ${name}`;
    else if (input === undefined) fault = "its input is not JSON";
    else fault = (await schemaOf(tool)["~standard"].validate(inputOf(call))).issues?.[0]?.message;

    const { repeat, keyTtlMs, approval, approvalTtlMs } = this.#policies.get(name) ?? {};
    const data = {
      // The server takes only a plain name, and a model may write anything.
      tool: tool || /^[\w.-]{1,256}$/.test(name) ? name : "unknown",
      input: input === undefined ? call.input : input,
      provider_id,
      repeat,
      key_ttl_ms: keyTtlMs,
      // `perform` asks a rule.
      approval: typeof approval === "function" ? undefined : approval,
      approval_ttl_ms: approvalTtlMs,
    };
    const refusal = fault === undefined ? undefined : cancellation(id, 0, mask(fault));
    return { intent: { id, type: "tool.intent", data }, refusal };
  }

  #guard(name: string, tool: SdkTool): SdkTool {
    const carrier = carrierOf(tool);
    const marked = { ...tool, [carrier]: { ...tool[carrier], [MARK]: {} } };
    if (!tool.execute) return marked;

    const call = async (
      given: unknown,
      options: Options,
      show?: (output: unknown) => void,
    ): Promise<unknown> => {
      const run = async (input: unknown): Promise<unknown> => {
        const result: unknown = tool.execute?.(input as never, options as never);
        if (!(Symbol.asyncIterator in Object(result))) return result;
        let last: unknown;
        for await (last of result as AsyncIterable<unknown>) show?.(last);
        return last;
      };
      const ours = { ...this.#policies.get(name), name, input: schemaOf(tool), run };
      const end = await this.exchange.step(() => perform(this.exchange, ours, given, options));
      if ("error" in end) throw end.error;
      if (end.call.changed) this.#changes.set(options.toolCallId, end.call.input);
      else this.#changes.delete(options.toolCallId);
      return end.output;
    };
    // The SDK shows each value as a preliminary result, and takes the last.
    const generate = (input: unknown, options: Options): AsyncIterable<unknown> =>
      new ReadableStream({
        start(controller) {
          call(input, options, (output) => controller.enqueue(output))
            .then((output) => (controller.enqueue(output), controller.close()))
            .catch((error: unknown) => controller.error(error));
        },
      });
    const toModelOutput = async (result: {
      toolCallId: string;
      output: unknown;
    }): Promise<Output> => {
      const type = typeof result.output === "string" ? "text" : "json";
      const output = ((await tool.toModelOutput?.(result as never)) ?? {
        type,
        value: result.output,
      }) as Output;
      if (!this.#changes.has(result.toolCallId)) return output;
      const input = wordsOf(this.#changes.get(result.toolCallId));
      return withNote(output, `A person changed this call's input to ${input}. The result:`);
    };
    const execute = types.isGeneratorFunction(tool.execute) ? generate : call;
    return { ...marked, execute, toModelOutput };
  }
}
