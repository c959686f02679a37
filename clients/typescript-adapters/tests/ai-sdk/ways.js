// The SDK's ways to run a loop. Each gives its result, read to the end.
import { generateText, isStepCount, streamText, ToolLoopAgent } from "ai";

globalThis.AI_SDK_LOG_WARNINGS = false;

const USUAL = { stopWhen: isStepCount(5), telemetry: { isEnabled: false } };

async function read(result) {
  await result.consumeStream({ onError() {} });
  const { text, content, responseMessages } = result;
  const all = await Promise.all([text, content, responseMessages]);
  return { text: all[0], content: all[1], responseMessages: all[2] };
}

export const WAYS = {
  generateText: (options) => generateText({ ...USUAL, ...options }),
  streamText: (options) => read(streamText({ ...USUAL, onError() {}, ...options })),
  "agent.generate": ({ prompt, messages, ...options }) =>
    new ToolLoopAgent({ ...USUAL, ...options }).generate({ prompt, messages }),
  "agent.stream": async ({ prompt, messages, ...options }) =>
    read(
      await new ToolLoopAgent({ ...USUAL, onError() {}, ...options }).stream({ prompt, messages }),
    ),
};
