// The provider interface, by way of the types that `ai` exports.
import type { wrapLanguageModel } from "ai";

export type Model = ReturnType<typeof wrapLanguageModel>;
export type Params = Parameters<Model["doGenerate"]>[0];
export type Prompt = Params["prompt"];
export type Generated = Awaited<ReturnType<Model["doGenerate"]>>;
export type Content = Generated["content"][number];
export type ToolCall = Extract<Content, { type: "tool-call" }>;
export type Streamed = Awaited<ReturnType<Model["doStream"]>>;
export type Part = Streamed["stream"] extends ReadableStream<infer Each> ? Each : never;
export type ToolResult = Extract<
  Extract<Prompt[number], { role: "tool" }>["content"][number],
  { type: "tool-result" }
>;
