// From a stream's parts to a whole response, and back.
import { isBroken, isClientCall } from "./response.js";
import type { Content, Generated, Part } from "./types.js";

type Words = Extract<Content, { type: "text" | "reasoning" }>;

/** A request that is under way. Only the first call of either method counts. */
export interface Pending {
  readonly open: boolean;
  /** Settles once the log has been told how the turn ended. */
  readonly closed: Promise<unknown> | undefined;
  /** Gives the response with which the SDK may go on. */
  finish(result: Generated): Promise<Generated>;
  fail(): Promise<void>;
}

// These leave no trace in the response, so they may overtake a part that is held back.
const PASSING = /^(tool-input-.*|raw|ping|stream-start)$/;

class Gathered {
  readonly content: Content[] = [];
  response: Generated["response"];
  readonly #open = new Map<string, Words>();

  add(part: Exclude<Part, { type: "finish" | "error" }>): void {
    switch (part.type) {
      case "text-start":
      case "reasoning-start": {
        const type = part.type === "text-start" ? "text" : "reasoning";
        const words: Words = { type, text: "", providerMetadata: part.providerMetadata };
        this.#open.set(`${type} ${part.id}`, words);
        this.content.push(words);
        return;
      }
      case "text-delta":
      case "text-end":
      case "reasoning-delta":
      case "reasoning-end": {
        const words = this.#open.get(`${part.type.split("-")[0]} ${part.id}`);
        if (!words) return;
        if ("delta" in part) words.text += part.delta;
        if ("citations" in part && words.type === "text") words.citations = part.citations;
        words.providerMetadata = part.providerMetadata ?? words.providerMetadata;
        return;
      }
      case "response-metadata": {
        const { id, modelId, timestamp } = this.response ?? {};
        this.response = {
          id: part.id ?? id,
          modelId: part.modelId ?? modelId,
          timestamp: part.timestamp ?? timestamp,
        };
        return;
      }
      default:
        if (!PASSING.test(part.type)) this.content.push(part as Content);
    }
  }
}

/** Passes text on as it comes. Tool calls, and what follows them, wait until they are recorded. */
export function recorded(source: ReadableStream<Part>, pending: Pending): ReadableStream<Part> {
  const reader = source.getReader();
  const gathered = new Gathered();
  const held: Part[] = [];
  let failed = false;

  // Gives the parts that may go on now.
  async function take(part: Part): Promise<Part[]> {
    if (part.type === "error") {
      failed = true;
      await pending.fail();
    }
    if (failed || part.type === "error") {
      return [...held.splice(0), part].filter((each) => !isClientCall(each));
    }
    if (part.type === "finish") {
      const { content, response } = gathered;
      const result = await pending.finish({ ...part, content, response, warnings: [] });
      if (isBroken(result)) return [...held.splice(0), part].filter((each) => !isClientCall(each));
      const calls = result.content.filter(isClientCall);
      return [...held.splice(0).map((each) => (isClientCall(each) ? calls.shift()! : each)), part];
    }
    gathered.add(part);
    if (PASSING.test(part.type) || (held.length === 0 && !isClientCall(part))) return [part];
    held.push(part);
    return [];
  }

  return new ReadableStream({
    async pull(controller) {
      try {
        for (;;) {
          const { done, value } = await reader.read();
          if (done) return await pending.fail().then(() => controller.close());
          const parts = await take(value);
          for (const part of parts) controller.enqueue(part);
          if (parts.length > 0) return;
        }
      } catch (error) {
        await pending.fail();
        throw error;
      }
    },
    async cancel(reason) {
      await Promise.allSettled([pending.fail(), reader.cancel(reason)]);
    },
  });
}

export function replayed(result: Generated): ReadableStream<Part> {
  const { content, response, finishReason, usage, providerMetadata } = result;
  const middle = content.flatMap((part, index): Part[] => {
    if (part.type !== "text" && part.type !== "reasoning") return [part];
    const id = String(index);
    return [
      { type: `${part.type}-start`, id, providerMetadata: part.providerMetadata },
      { type: `${part.type}-delta`, id, delta: part.text },
      { type: `${part.type}-end`, id, ...("citations" in part && { citations: part.citations }) },
    ];
  });
  return ReadableStream.from<Part>([
    { type: "stream-start", warnings: [] },
    { type: "response-metadata", ...response },
    ...middle,
    { type: "finish", finishReason, usage, providerMetadata },
  ]);
}
