// A tool that Pi may always run again, because oncelog decides whether its code runs.
import { setTimeout as sleep } from "node:timers/promises";

import type { ToolDiagnostic, ToolRegistration } from "@earendil-works/pi-durable";
import * as oncelog from "oncelog";

import { cancelOf, neverLeft } from "../guarded.js";
import type { PolicyName } from "../policy.js";

type Execute = ToolRegistration["execute"];
type Api = Parameters<Execute>[1];
type Returned = Awaited<ReturnType<Execute>>;
type Args<Tool extends ToolRegistration> = Parameters<Tool["execute"]>[0];

export interface GuardOptions<Tool extends ToolRegistration = ToolRegistration> extends Pick<
  oncelog.Tool<Args<Tool>>,
  PolicyName
> {
  /** Whether a thrown error is the tool's final answer. Default: if it is `safe`, with no `retry`. */
  failed?: (error: unknown) => boolean;
  /** Tell the model of a doubt and go on, in place of waiting for it to be settled. */
  proceed?: boolean;
  /** Told once of each doubt, and of each wait for an approval or a `once`. Default: prints it. */
  onHold?: (reason: oncelog.InDoubt | oncelog.Waiting, api: Api) => void | Promise<void>;
}

const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 5000;

/** `fail` stops the session, for an error that must not reach the model as the tool's result. */
export function guard<Tool extends ToolRegistration>(
  run: oncelog.Run,
  tool: Tool,
  options: GuardOptions<Tool>,
  fail: (error: unknown) => void,
): Tool {
  const { failed, proceed, onHold, ...declared } = options as GuardOptions;
  const repeat = declared.repeat ?? (tool.replay === "safe" ? "safe" : undefined);

  const execute: Execute = async (args, outer, context) => {
    const { wakes, api } = unparked(outer);
    const name = `pi:task:${api.taskId}${wakes > 0 ? `:${wakes}` : ""}`;
    const signal = context.abortSignal;
    // What the tool returned in this process. Pi already has what it streamed.
    let fresh: Returned | undefined;
    // The tool's last error. The client throws it only if that attempt had no effect.
    let thrown: { error: unknown } | undefined;
    let started = false;

    const step: oncelog.AnyTool = {
      ...declared,
      ...(wakes > 0 && { once: undefined, approval: undefined }),
      name: tool.name,
      inputSchema: tool.parameters,
      repeat,
      pauses: () => !started,
      async run(input, { inDoubt }) {
        started = false;
        const cancel = !inDoubt && (await cancelOf(run));
        if (cancel) throw cancel;
        started = true;
        const streamed = recording(api);
        try {
          fresh = await tool.execute(input, streamed.api, context);
        } catch (error) {
          if (signal?.aborted || oncelog.fromInnerStep(error)) throw error;
          thrown = { error };
          if (neverLeft(error, declared)) throw error;
          if (!(failed?.(error) ?? (repeat === "safe" && !declared.retry))) throw error;
          throw new oncelog.Failed(error instanceof Error ? error.message : String(error));
        }
        const pi = streamed.complete(fresh);
        if (!pi.isError) return { pi };
        throw new oncelog.Failed(textOf(pi.output) || `${tool.name} failed`, { value: { pi } });
      },
    };

    const result = async (): Promise<Returned> => {
      let told = "";
      // The model chose this call, so an equal one before it is no sign of a changed program.
      const options = { signal, again: true };
      for (let pause = FIRST_PAUSE_MS; ; pause = Math.min(2 * pause, LONGEST_PAUSE_MS)) {
        try {
          const value = await run.call(name, step, args, options).catch(unlessRepeated);
          return fresh ?? resultIn(value) ?? supplied(tool, await run.client.getCall(run.id, name));
        } catch (error) {
          if (error instanceof oncelog.Unstorable && fresh) return fresh;
          const stored = error instanceof oncelog.Failed ? resultIn(error.value) : undefined;
          if (stored) return fresh ?? stored;
          // The server bounds these attempts, and then has a person decide.
          if (thrown && error === thrown.error) {
            await sleep(pause, undefined, { signal });
            continue;
          }
          if (!(error instanceof oncelog.InDoubt || error instanceof oncelog.Waiting)) throw error;
          signal?.throwIfAborted();
          if (error.call?.next !== "call_again" && error.call?.next !== "wait_retry") {
            if (told !== error.message) await (onHold ?? print)(error, api);
            told = error.message;
            if (proceed && error instanceof oncelog.InDoubt) throw error;
          }
          await sleep(pause, undefined, { signal });
          if (error.call && error.call.call !== name) await untilChanged(run, error, signal);
        }
      }
    };

    try {
      return parked(await result(), wakes);
    } catch (error) {
      // A model that read "no answer from oncelog" would ask again for what may have happened.
      if (!signal?.aborted && !isOutcome(error)) fail(error);
      throw error;
    }
  };

  const cancel: ToolRegistration["cancel"] = async (args, api, context) =>
    tool.cancel?.(args, unparked(api).api, context);

  return { ...tool, replay: "safe", execute, ...(tool.cancel && { cancel }) };
}

// Pi may run a task again in the same process.
function unlessRepeated(error: unknown): unknown {
  if (error instanceof oncelog.StepRepeated) return error.value;
  throw error;
}

// A step inside the tool waits. To ask for the tool's own call meanwhile would spend attempts.
async function untilChanged(
  { client }: oncelog.Run,
  { run, call }: oncelog.InDoubt | oncelog.Waiting,
  signal: AbortSignal | undefined,
): Promise<void> {
  for (let pause = FIRST_PAUSE_MS; call; pause = Math.min(2 * pause, LONGEST_PAUSE_MS)) {
    const now = await client.getCall(run, call.call, { signal });
    if (now.next !== call.next || now.may_call) return;
    await sleep(pause, undefined, { signal });
  }
}

function print({ message, cause }: Error): void {
  console.error(`oncelog: ${message}${cause instanceof Error ? ` (${cause.message})` : ""}`);
}

function isOutcome(error: unknown): boolean {
  const { Failed, CallError, Unstorable } = oncelog;
  return [Failed, CallError, Unstorable].some((type) => error instanceof type);
}

function textOf(content: string | readonly { type: string; text?: string }[] = []): string {
  return typeof content === "string" ? content : content.map(({ text }) => text ?? "").join("");
}

function resultIn(value: unknown): Returned | undefined {
  const pi = (value as { pi?: unknown } | null | undefined)?.pi;
  return pi && typeof pi === "object" ? pi : undefined;
}

// A result that came from a person or a probe.
function supplied(tool: ToolRegistration, { content, value }: oncelog.CallView): Returned {
  const said = typeof value === "string" ? value : value != null && oncelog.stringifyJson(value);
  const text = textOf(content) || said || "The call is done. Its output was not recorded.";
  const output = [{ type: "text", text } as const];
  if (!tool.structuredOutputSchema || value === undefined) return { output };
  return { output, structuredOutput: value as Returned["structuredOutput"] };
}

// Pi clears what a tool streamed before it runs it again, so the stored result must hold that too.
function recording(api: Api): { api: Api; complete(returned: Returned): Returned } {
  const diagnostics: ToolDiagnostic[] = [];
  let details: Returned["details"];
  return {
    api: {
      ...api,
      diagnostic(diagnostic) {
        api.diagnostic(diagnostic);
        diagnostics.push(diagnostic);
      },
      details: (value, context) => api.details((details = value), context),
    },
    complete(returned) {
      if (returned.kind !== undefined) return returned;
      const text = returned.output ? "" : api.retainedOutput().text;
      return {
        ...returned,
        output: returned.output ?? (text ? [{ type: "text", text }] : []),
        details: returned.details === undefined ? details : returned.details,
        diagnostics: [...diagnostics, ...(returned.diagnostics ?? [])],
      };
    },
  };
}

// A tool that parks runs again under the same task, and each of those runs is a call of its own.
// Their count travels in the park's checkpoint, around the tool's own.
type Parked = { oncelogWakes: number; own?: Exclude<Api["checkpoint"], undefined> };

function parked(returned: Returned, wakes: number): Returned {
  if (returned.kind === undefined) return returned;
  const checkpoint: Parked = { oncelogWakes: wakes + 1 };
  if (returned.checkpoint !== undefined) checkpoint.own = returned.checkpoint;
  return { ...returned, checkpoint };
}

function unparked(api: Api): { wakes: number; api: Api } {
  const { oncelogWakes: wakes, own } = (api.checkpoint ?? {}) as Partial<Parked>;
  return wakes ? { wakes, api: { ...api, checkpoint: own } } : { wakes: 0, api };
}
