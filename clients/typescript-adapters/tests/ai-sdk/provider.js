// Two providers' APIs on loopback, for the SDK's real provider packages.
import { randomUUID } from "node:crypto";

import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";

import { serve } from "../../../typescript/tests/harness.js";

export const CLAUDE = "claude-sonnet-4-20250514";
export const claude = (url) => createAnthropic({ baseURL: url, apiKey: "secret-key" })(CLAUDE);
export const gpt = (url) => createOpenAI({ baseURL: url, apiKey: "secret-key" }).chat("gpt-4o");

export const text = (text) => ({ type: "text", text });
/** As with a real model, the id is new each time. */
export const use = (name, input, id = `toolu_${randomUUID()}`) => ({
  type: "tool_use",
  id,
  name,
  input,
});

/** The results in the last message of a request to Anthropic. */
export const resultsOf = ({ messages }) =>
  messages.at(-1).content.filter(({ type }) => type === "tool_result");

/** Sends the mail, tries again in other words after an error, and otherwise reports. */
export function mailer(body) {
  const [result] = resultsOf(body);
  if (result && !result.is_error) return [text(`It says: ${result.content}`)];
  return [text("Sending."), use("mail", { to: result ? "Ann" : "ann" })];
}

function messagesApi(content) {
  const stop_reason = content.some(({ type }) => type === "tool_use") ? "tool_use" : "end_turn";
  const usage = { input_tokens: 1000, output_tokens: 100, cache_read_input_tokens: 2000 };
  const head = {
    type: "message",
    id: `msg_${randomUUID()}`,
    role: "assistant",
    model: CLAUDE,
    usage,
  };
  const deltas = {
    text: ({ text }) => [...text].map((text) => ({ type: "text_delta", text })),
    tool_use: ({ input }) => [{ type: "input_json_delta", partial_json: JSON.stringify(input) }],
    thinking: ({ thinking, signature }) => [
      { type: "thinking_delta", thinking },
      { type: "signature_delta", signature },
    ],
  };
  const empty = { text: { text: "" }, tool_use: { input: {} }, thinking: { thinking: "" } };
  const frames = [
    { type: "message_start", message: { ...head, content: [] } },
    ...content.flatMap((block, index) => [
      { type: "content_block_start", index, content_block: { ...block, ...empty[block.type] } },
      ...deltas[block.type](block).map((delta) => ({ type: "content_block_delta", index, delta })),
      { type: "content_block_stop", index },
    ]),
    { type: "message_delta", delta: { stop_reason }, usage },
    { type: "message_stop" },
  ];
  return { whole: { ...head, content, stop_reason }, frames };
}

function chatApi(content) {
  const tool_calls = content
    .filter(({ type }) => type === "tool_use")
    .map(({ id, name, input }, index) => {
      return { index, id, type: "function", function: { name, arguments: JSON.stringify(input) } };
    });
  const message = { role: "assistant", content: content[0].text, tool_calls };
  const finish_reason = tool_calls.length > 0 ? "tool_calls" : "stop";
  const usage = {
    prompt_tokens: 3000,
    completion_tokens: 100,
    prompt_tokens_details: { cached_tokens: 2000 },
  };
  const head = {
    id: `chat_${randomUUID()}`,
    created: 1_700_000_000,
    model: "gpt-4o-2024-08-06",
    usage,
  };
  return {
    whole: { ...head, choices: [{ index: 0, message, finish_reason }] },
    frames: [{ ...head, choices: [{ index: 0, delta: message, finish_reason }] }],
  };
}

/**
 * `script(body)` gives a response's blocks, or an HTTP status. The server keeps the `requests`, and
 * its `edit(frames)` may change a stream.
 */
export async function provider(script) {
  const server = await serve(async (request, response) => {
    const body = JSON.parse(request.body);
    server.requests.push(body);
    const content = await script(body);
    if (typeof content === "number")
      return response.writeHead(content, { "retry-after-ms": 1 }).end();
    const { whole, frames } = (request.url.endsWith("/messages") ? messagesApi : chatApi)(content);
    if (!body.stream) return response.end(JSON.stringify(whole));
    response.writeHead(200, { "content-type": "text/event-stream" });
    for (const frame of server.edit?.(frames) ?? frames) {
      response.write(`data: ${JSON.stringify(await frame)}\n\n`);
    }
    response.end();
  });
  server.requests = [];
  return server;
}
