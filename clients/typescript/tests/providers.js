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

export const FORMATS = ["anthropic", "openai-chat", "openai-responses", "gemini"];
