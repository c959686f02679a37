// Answers a model request from the log, or makes it and records the response.
import type { LanguageModelMiddleware } from "ai";
import { OncelogError, StepChanged } from "oncelog";

import type { Exchange } from "./exchange.js";
import { type Digest, digestOf } from "./prompt.js";
import { restore } from "./response.js";
import { recorded, replayed } from "./stream.js";
import type { Tools } from "./tools.js";
import { sayPrompt } from "./transcript.js";
import { Turn } from "./turn.js";
import type { Generated, Model, Params } from "./types.js";

function checkSame({ name, turns }: Exchange, was: Digest, now: Digest): void {
  const changed = (Object.keys(now) as (keyof Digest)[]).filter((key) => was[key] !== now[key]);
  if (changed.length === 0) return;
  throw new StepChanged(
    `request ${turns + 1} of the exchange ${JSON.stringify(name)} is in the log with other ` +
      `${changed.join(" and ")}. A new message needs an exchange of its own. If a value varies ` +
      "between replays (a time, a random id), put it in a memo. If the code has changed, keep " +
      "the old words for such runs behind `run.patched`. Do not rename the exchange: that " +
      "would repeat its effects",
  );
}

export function recording(exchange: Exchange, tools: Tools): LanguageModelMiddleware {
  let beginning = false;

  async function begin(model: Model, given: Params): Promise<Generated | Turn> {
    // Responses are replayed in order, which requests side by side would not keep.
    if (beginning || exchange.turn?.open) {
      throw new OncelogError("a guarded model takes one request at a time");
    }
    beginning = true;
    try {
      await exchange.turn?.closed;
      const params = tools.checked(given);
      const found = await exchange.findNext();
      if (!found) return (exchange.turn = await Turn.begin(exchange, tools, model, params));
      checkSame(exchange, found.data.request as Digest, digestOf(params));
      await sayPrompt(exchange, params.prompt);
      exchange.advance(found.seq);
      return restore(found.data.response);
    } finally {
      beginning = false;
    }
  }

  return {
    specificationVersion: "v4",
    async wrapGenerate({ model, params }) {
      const turn = await exchange.step(() => begin(model, params));
      if (!(turn instanceof Turn)) return turn;
      return turn.finish(await turn.ask((sent) => model.doGenerate(sent)));
    },
    async wrapStream({ model, params }) {
      const turn = await exchange.step(() => begin(model, params));
      if (!(turn instanceof Turn)) return { stream: replayed(turn) };
      const result = await turn.ask((sent) => model.doStream(sent));
      return { ...result, stream: recorded(result.stream, turn) };
    },
  };
}
