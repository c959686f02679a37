import {
  gateway,
  type InferToolInput,
  type LanguageModel,
  type ToolSet,
  wrapLanguageModel,
} from "ai";
import { OncelogError, type Run } from "oncelog";

import { Exchange } from "./exchange.js";
import { recording } from "./middleware.js";
import { Tools, type ToolPolicy } from "./tools.js";
import type { Model } from "./types.js";

export interface GuardOptions<TOOLS extends ToolSet> {
  model: LanguageModel;
  tools?: TOOLS;
  /** By a tool's name. A tool without one is `unsafe`, unless the server's configuration differs. */
  policies?: { [Name in keyof NoInfer<TOOLS>]?: ToolPolicy<InferToolInput<TOOLS[Name]>> };
}

/** To spread into the options of `generateText`, `streamText` or an agent. */
export interface Guarded<TOOLS extends ToolSet> {
  model: Model;
  tools: TOOLS;
}

// A run has one transcript, and so one turn at a time.
const busy = new WeakSet<Run>();

/**
 * Runs one exchange, or replays what the log has of it. `name` must be the same on every replay,
 * and unique in the run. `work` must await the SDK's result, or read its stream to the end. Its
 * second argument guards another model, as for `prepareStep`.
 *
 * The SDK turns a tool's error into a result, and a stream's into a part. So whatever stopped the
 * exchange, such as `InDoubt`, is thrown from here, whether or not `work` threw it.
 */
export async function guard<Result, TOOLS extends ToolSet = Record<never, never>>(
  run: Run,
  name: string,
  options: GuardOptions<TOOLS>,
  work: (
    guarded: Guarded<TOOLS>,
    guardModel: (model: LanguageModel) => Model,
  ) => Result | PromiseLike<Result>,
): Promise<Result> {
  if (typeof name !== "string") throw new TypeError("an exchange's name must be a string");
  const exchange = new Exchange(run, name);
  const tools = new Tools(exchange, options.tools ?? {}, options.policies ?? {});
  const middleware = recording(exchange, tools);
  const guardModel = (model: LanguageModel): Model => {
    const provider = globalThis.AI_SDK_DEFAULT_PROVIDER ?? gateway;
    if (typeof model === "string") model = provider.languageModel(model);
    return wrapLanguageModel({ model, middleware });
  };
  const guarded = { model: guardModel(options.model), tools: tools.guarded as TOOLS };

  if (busy.has(run)) {
    throw new OncelogError(
      `run ${JSON.stringify(run.id)} has an exchange under way. Await that first, or give this ` +
        "one, such as a sub-agent's, a run of its own",
    );
  }
  busy.add(run);
  try {
    return await work(guarded, guardModel);
  } finally {
    await exchange.end().finally(() => busy.delete(run));
  }
}
