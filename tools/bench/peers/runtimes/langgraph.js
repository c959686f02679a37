// LangGraph JS with its PostgreSQL checkpointer.
import { packageVersion } from "../processes.js";
import { cluster, startPostgres } from "../stores/postgres.js";
import { job, tool } from "../tool.js";

export const settings = () =>
  `langgraph ${packageVersion("@langchain/langgraph")} (JS): one node for each step, ` +
  '`durability: "sync"`, and the delta channel, since the default one stores the whole ' +
  `conversation at each step; on ${cluster()}.`;

export async function server(dir) {
  const { url, sql } = await startPostgres(dir);
  // A run's input is a write to this channel too, but a short one.
  const results =
    "SELECT count(*) FROM checkpoint_writes WHERE channel = 'messages' AND length(blob) > 1024";
  return { config: { url }, stored: () => Number(sql(results)) };
}

export async function worker() {
  process.env.LANGSMITH_TRACING = process.env.LANGCHAIN_TRACING_V2 = "false";
  const { ToolMessage } = await import("@langchain/core/messages");
  const { END, MessagesDeltaValue, START, StateGraph, StateSchema } =
    await import("@langchain/langgraph");
  const { PostgresSaver } = await import("@langchain/langgraph-checkpoint-postgres");

  const checkpointer = PostgresSaver.fromConnString(job.url);
  await checkpointer.setup();
  const graph = new StateGraph(new StateSchema({ messages: MessagesDeltaValue }))
    .addNode("tool", async ({ messages }) => {
      const id = `call-${messages.length}`;
      const content = await tool(messages.length);
      return { messages: [new ToolMessage({ id, tool_call_id: id, content })] };
    })
    .addEdge(START, "tool")
    .addConditionalEdges("tool", ({ messages }, { configurable }) =>
      messages.length < configurable.steps ? "tool" : END,
    )
    .compile({ checkpointer });

  return (id, steps) =>
    graph.invoke(job.resume ? null : { messages: [] }, {
      configurable: { thread_id: id, steps },
      durability: "sync",
      recursionLimit: steps + 10,
    });
}
