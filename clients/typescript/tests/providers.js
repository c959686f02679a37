// Responses in each provider's own shape: signed thinking, then text, then calls.
let count = 0;

/** `calls` is a list of [tool, input]. */
export function response(format, text, calls = []) {
  const n = ++count;
  const each = (make) => calls.map(([name, input], i) => make(`call_${n}_${i}`, name, input));
  return {
    anthropic: () => ({
      id: `msg_${n}`,
      type: "message",
      role: "assistant",
      model: "mock",
      content: [
        { type: "thinking", thinking: "Let me see.", signature: `c2ln${n}` },
        { type: "redacted_thinking", data: "aGlkZGVu" },
        { type: "text", text, citations: null },
        ...each((id, name, input) => ({ type: "tool_use", id, name, input })),
      ],
      stop_reason: calls.length ? "tool_use" : "end_turn",
      usage: { input_tokens: 10, output_tokens: 5 },
    }),
    "openai-chat": () => ({
      id: `chatcmpl-${n}`,
      object: "chat.completion",
      model: "mock",
      choices: [
        {
          index: 0,
          finish_reason: calls.length ? "tool_calls" : "stop",
          message: {
            role: "assistant",
            content: text,
            refusal: null,
            ...(calls.length && {
              tool_calls: each((id, name, input) => ({
                id,
                type: "function",
                function: { name, arguments: JSON.stringify(input) },
              })),
            }),
          },
        },
      ],
      usage: { prompt_tokens: 10, completion_tokens: 5, total_tokens: 15 },
    }),
    "openai-responses": () => ({
      id: `resp_${n}`,
      object: "response",
      model: "mock",
      status: "completed",
      output: [
        {
          type: "reasoning",
          id: `rs_${n}`,
          summary: [{ type: "summary_text", text: "Let me see." }],
          encrypted_content: `c2ln${n}`,
        },
        {
          type: "message",
          id: `msg_${n}`,
          role: "assistant",
          status: "completed",
          content: [{ type: "output_text", text, annotations: [] }],
        },
        ...each((id, name, input) => ({
          type: "function_call",
          id: `fc_${id}`,
          call_id: id,
          name,
          arguments: JSON.stringify(input),
          status: "completed",
        })),
      ],
      usage: { input_tokens: 10, output_tokens: 5, total_tokens: 15 },
    }),
    gemini: () => ({
      responseId: `r${n}`,
      modelVersion: "mock",
      candidates: [
        {
          finishReason: "STOP",
          content: {
            role: "model",
            parts: [
              { text: "Let me see.", thought: true },
              { text },
              ...each((id, name, args) => ({
                functionCall: { name, args },
                ...(id.endsWith("_0") && { thoughtSignature: `c2ln${n}` }),
              })),
            ],
          },
        },
      ],
      usageMetadata: { promptTokenCount: 10, candidatesTokenCount: 5, totalTokenCount: 15 },
    }),
  }[format]();
}

// The events in which each provider streams a response. Text comes in `pieces`.
const STREAMS = {
  anthropic({ content, stop_reason, usage, ...message }, pieces) {
    const blocks = content.flatMap((block, index) => {
      const [start, ...deltas] = {
        text: () => [
          { text: "" },
          ...pieces(block.text).map((text) => ({ type: "text_delta", text })),
        ],
        tool_use: () => [
          { input: {} },
          { type: "input_json_delta", partial_json: JSON.stringify(block.input) },
        ],
        thinking: () => [
          { thinking: "", signature: "" },
          { type: "thinking_delta", thinking: block.thinking },
          { type: "signature_delta", signature: block.signature },
        ],
        redacted_thinking: () => [{}],
      }[block.type]();
      return [
        { type: "content_block_start", index, content_block: { ...block, ...start } },
        ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
        { type: "content_block_stop", index },
      ];
    });
    return [
      { type: "message_start", message: { ...message, content: [], stop_reason: null, usage } },
      ...blocks,
      { type: "message_delta", delta: { stop_reason, stop_sequence: null }, usage },
      { type: "message_stop" },
    ];
  },
  "openai-responses": (response, pieces) => [
    { type: "response.created", response: { ...response, status: "in_progress", output: [] } },
    ...pieces(response.output[1].content[0].text).map((delta) => ({
      type: "response.output_text.delta",
      delta,
    })),
    { type: "response.completed", response },
  ],
  gemini({ candidates: [{ finishReason, content }], ...rest }) {
    return content.parts.map((part, i, { length }) => ({
      ...rest,
      candidates: [
        { content: { role: "model", parts: [part] }, ...(i === length - 1 && { finishReason }) },
      ],
    }));
  },
};

/** The frames of a response as an event stream. */
export function frames(format, response, pieces = (text) => [text]) {
  return STREAMS[format](response, pieces).map(
    (event) => `${event.type ? `event: ${event.type}\n` : ""}data: ${JSON.stringify(event)}\n\n`,
  );
}

export const FORMATS = ["anthropic", "openai-chat", "openai-responses", "gemini"];
