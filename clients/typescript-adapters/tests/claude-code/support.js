// Claude Code itself, and a mock of the Messages API for it. Import this first: see isolate.js.
import "./isolate.js";

import { randomUUID } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

import { scratch, serve } from "../../../typescript/tests/harness.js";

export const CLAUDE = fileURLToPath(
  import.meta.resolve(`@anthropic-ai/claude-agent-sdk-linux-${process.arch}/claude`),
);
export const MODEL = "claude-sonnet-4-5-20250929";
/** Of each response. */
export const USAGE = {
  input_tokens: 1000,
  cache_read_input_tokens: 200,
  cache_creation_input_tokens: 40,
  output_tokens: 30,
};

/** Claude Code's whole environment. Its settings and sessions are in `home/.claude`. */
export function environment(model, home = scratch()) {
  return {
    PATH: process.env.PATH,
    LANG: "C.UTF-8",
    SHELL: "/bin/bash",
    HOME: home,
    TMPDIR: home,
    CLAUDE_CODE_TMPDIR: home,
    CLAUDE_CONFIG_DIR: `${home}/.claude`,
    ANTHROPIC_BASE_URL: model.url,
    ANTHROPIC_API_KEY: "dummy",
    ANTHROPIC_MODEL: MODEL,
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
  };
}

export const say = (text) => ({ type: "text", text });
export const use = (name, input) => ({ type: "tool_use", name, input });

export const linesOf = (file) =>
  existsSync(file) ? readFileSync(file, "utf8").split("\n").filter(Boolean) : [];

export const textOf = (content = "") =>
  typeof content === "string" ? content : content.map((block) => block.text ?? "").join("\n");

/** The tool uses that a request shows the model: `{ id, name, input, text, failed }`. */
export function resultsOf({ messages }) {
  const blocks = messages.flatMap(({ content }) => content);
  return blocks
    .filter((block) => block.type === "tool_result")
    .map(({ tool_use_id: id, content, is_error }) => {
      const { name, input } = blocks.find((block) => block.id === id);
      return { id, name, input, text: textOf(content), failed: is_error === true };
    });
}

const freshId = (kind) => `${kind}_${randomUUID().replaceAll("-", "").slice(0, 24)}`;

function* eventsOf(model, blocks) {
  const usage = { ...USAGE, output_tokens: 1 };
  const message = { id: freshId("msg"), type: "message", role: "assistant", model, usage };
  yield { type: "message_start", message: { ...message, content: [], stop_reason: null } };
  for (const [index, block] of blocks.entries()) {
    const [content_block, delta] =
      block.type === "text"
        ? [say(""), { type: "text_delta", text: block.text }]
        : [
            { id: freshId("toolu"), ...block, input: {} },
            { type: "input_json_delta", partial_json: JSON.stringify(block.input) },
          ];
    yield { type: "content_block_start", index, content_block };
    yield { type: "content_block_delta", index, delta };
    yield { type: "content_block_stop", index };
  }
  const stop_reason = blocks.some(({ type }) => type === "tool_use") ? "tool_use" : "end_turn";
  yield { type: "message_delta", delta: { stop_reason, stop_sequence: null }, usage: USAGE };
  yield { type: "message_stop" };
}

/**
 * Streams the block or blocks that `script(body)` gives, and keeps each body in `requests`. An error
 * of the script is a refusal, which Claude Code does not retry. End it with `stop()`.
 */
export async function mockModel(script) {
  const model = await serve(async (request, response) => {
    if (request.url.split("?")[0] !== "/v1/messages") return response.writeHead(404).end();
    const body = JSON.parse(request.body);
    model.requests.push(body);
    try {
      const blocks = [await script(body)].flat();
      const events = [...eventsOf(body.model, blocks)];
      response.writeHead(200, {
        "content-type": "text/event-stream",
        "request-id": freshId("req"),
      });
      response.end(events.map((e) => `event: ${e.type}\ndata: ${JSON.stringify(e)}\n\n`).join(""));
    } catch (cause) {
      const error = { type: "invalid_request_error", message: `the script threw ${cause.stack}` };
      response.writeHead(400, { "content-type": "application/json" });
      response.end(JSON.stringify({ type: "error", error }));
    }
  });
  model.requests = [];
  return model;
}
