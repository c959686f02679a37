// One request that the log has no response for.
import { randomUUID } from "node:crypto";

import { ApiError, CancelRequested, type Run, type RunView } from "oncelog";

import type { Exchange } from "./exchange.js";
import { reconcile } from "./history.js";
import { type Digest, digestOf } from "./prompt.js";
import { isBroken, isClientCall, keep, withDistinctIds } from "./response.js";
import type { Pending } from "./stream.js";
import type { Tools } from "./tools.js";
import { agentOf, doneOf, sayPrompt, textOf } from "./transcript.js";
import type { Generated, Model, Params } from "./types.js";

async function drop(run: Run, data: object = {}): Promise<void> {
  const id = `turn:${randomUUID()}`;
  await run.append([{ id, type: "model.done", data: { ...data, stop: "error" } }]);
}

// The same request raises the cancel on every replay.
async function raiseCancel(run: Run, step: string, { cursor, cancel }: RunView): Promise<void> {
  if (cursor.next === "cancel") {
    await run.append([{ id: `cancel:${randomUUID()}`, type: "cancel.raised", data: { step } }]);
  } else if (cancel?.step !== step) {
    return;
  }
  throw new CancelRequested(run.id, cancel?.reason);
}

export class Turn implements Pending {
  closed: Promise<unknown> | undefined;

  private constructor(
    private readonly exchange: Exchange,
    private readonly tools: Tools,
    private readonly params: Params,
    private readonly request: Digest,
  ) {}

  /** Opens the turn in the log, which checks the lease and the budgets before the model is asked. */
  static async begin(
    exchange: Exchange,
    tools: Tools,
    model: Model,
    params: Params,
  ): Promise<Turn> {
    const { run } = exchange;
    let view = await run.view();
    if (view.cursor.next === "wait_model") {
      await drop(run); // An earlier exchange could not close its turn.
      view = await run.view();
    }
    await raiseCancel(run, exchange.nextId, view);
    const prompt = await reconcile(run, view.calls, params.prompt);
    await run.configure({ agent: { ...view.agent, ...agentOf(params) } });
    await sayPrompt(exchange, prompt);
    const data = { model: model.modelId };
    await run.append([{ id: `turn:${randomUUID()}`, type: "model.request", data }]);
    const abortSignal = AbortSignal.any([run.signal, params.abortSignal ?? run.signal]);
    return new Turn(exchange, tools, { ...params, prompt, abortSignal }, digestOf(params));
  }

  get open(): boolean {
    return this.closed === undefined;
  }

  /** The provider's error is the SDK's to retry or report, so it does not stop the exchange. */
  async ask<T>(send: (params: Params) => PromiseLike<T>): Promise<T> {
    try {
      return await send(this.params);
    } catch (error) {
      await this.fail();
      throw error;
    }
  }

  fail(): Promise<void> {
    return this.#close(() => drop(this.exchange.run));
  }

  async finish(given: Generated): Promise<Generated> {
    const result = { ...given, content: withDistinctIds(given.content) };
    await this.#close(() =>
      isBroken(result)
        ? drop(this.exchange.run, doneOf(result, false))
        : this.#record(result).catch(async (error: unknown) => {
            // The server has refused it, as for its size. Its tokens were spent all the same.
            if (error instanceof ApiError && error.status < 500)
              await drop(this.exchange.run, doneOf(result, false));
            throw error;
          }),
    );
    return result;
  }

  async #close(write: () => Promise<void>): Promise<void> {
    if (!this.open) return;
    const written = this.exchange.track(write());
    this.closed = Promise.allSettled([written]);
    await written;
  }

  // One batch, so that the log has a response with all its calls, or has neither.
  async #record(result: Generated): Promise<void> {
    const { exchange, tools } = this;
    const id = exchange.nextId;
    // After any other finish the SDK runs no tool.
    const complete = ["stop", "tool-calls"].includes(result.finishReason.unified);
    const calls = result.content
      .filter(isClientCall)
      .filter((call) => complete && !tools.runsElsewhere(call.toolName));
    const intents = await Promise.all(
      calls.map((call, index) => tools.intend(`${id}.call${index + 1}`, call, this.params)),
    );
    const content = textOf(result.content.filter((part) => !calls.some((call) => call === part)));
    const record = { exchange: exchange.name, request: this.request, response: keep(result) };
    const { events } = await exchange.run.append([
      ...(content ? [{ id: `${id}.output`, type: "model.output", data: { content } }] : []),
      ...intents.map(({ intent }) => intent),
      { id: `${id}.done`, type: "model.done", data: doneOf(result, calls.length > 0) },
      ...intents.flatMap(({ refusal }) => refusal ?? []),
      { id, type: "x.ai-sdk.response", data: record },
    ]);
    exchange.advance(events.at(-1)!.seq);
  }
}
