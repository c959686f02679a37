// A LangGraph agent that mails an invoice. Kill it at any point and run it again: it goes on, and
// either sends no second mail or says that it cannot tell.
//
//   oncelog serve &
//   node examples/langgraph.js invoice-17
import { AIMessage } from "@langchain/core/messages";
import { tool } from "@langchain/core/tools";
import { MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { toolsCondition } from "@langchain/langgraph/prebuilt";
import { OncelogSaver, OncelogToolNode } from "oncelog-adapters/langgraph";
import { z } from "zod";

const sendMail = tool(
  ({ to }) => {
    console.log(`mailing ${to}`);
    return "Sent.";
  },
  { name: "send_mail", description: "Mails the invoice.", schema: z.object({ to: z.string() }) },
);

// In place of `model.bindTools([sendMail]).invoke(messages)`, so that this needs no key.
function model({ messages }) {
  const call = { id: "call_1", name: "send_mail", args: { to: "billing@example.com" } };
  const first = messages.length === 1;
  return { messages: [new AIMessage(first ? { content: "", tool_calls: [call] } : "It is sent.")] };
}

const graph = new StateGraph(MessagesAnnotation)
  .addNode("model", model)
  .addNode("tools", new OncelogToolNode([sendMail])) // was: new ToolNode([sendMail])
  .addEdge(START, "model")
  .addConditionalEdges("model", toolsCondition)
  .addEdge("tools", "model")
  .compile({ checkpointer: new OncelogSaver() }); // was: another checkpointer

// With null as its input, a thread goes on from where it stopped.
const config = { configurable: { thread_id: process.argv[2] ?? "invoice-17" } };
const begun = (await graph.getState(config)).createdAt !== undefined;
const input = begun ? null : { messages: [{ role: "user", content: "Mail the invoice." }] };
console.log((await graph.invoke(input, config)).messages.at(-1).text);
