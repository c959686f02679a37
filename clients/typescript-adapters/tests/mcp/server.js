// A real MCP server: server.js SDK DIRECTORY. Its effects are the lines of DIRECTORY/effects.
import { once } from "node:events";
import { appendFileSync, existsSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { MOMENTS } from "./client.js";

const [sdk, directory] = process.argv.slice(2);
const info = { name: "mail", version: "1.0.0" };
const inputSchema = z.object({ to: z.string() });
const says = (text) => ({ content: [{ type: "text", text }] });
const question = { message: "Sure?", requestedSchema: { type: "object", properties: {} } };

function effect(to) {
  appendFileSync(`${directory}/effects`, `${to}\n`);
  if (to === "fatal") process.kill(process.pid, "SIGKILL");
  return says(`sent to ${to}`);
}

const waiting = [];

/** Mails to "VICTIM MOMENT" wait at their moments. Once one is at each, that victim is killed. */
async function send({ to }) {
  const [victim, moment] = to.split(" ");
  const reach = async (now) => {
    if (now !== moment || existsSync(`${directory}/killed ${victim}`)) return;
    if (waiting.length < MOMENTS.length - 1) return new Promise((go) => waiting.push(go));
    writeFileSync(`${directory}/killed ${victim}`, "");
    const client = Number(process.env.CLIENT);
    const all = [client, process.ppid, process.pid];
    for (const pid of new Set({ client: [client], server: [process.pid], all }[victim])) {
      process.kill(pid, "SIGKILL");
    }
    // A server that outlives its client goes on, and a real tool would take a while.
    await sleep(300);
    for (const go of waiting.splice(0)) go();
  };
  await reach("before");
  const result = effect(to);
  await reach("during");
  appendFileSync(`${directory}/receipts`, `${to}\n`);
  await reach("after");
  return result;
}

function withTools(server, requestOf) {
  server.registerTool("send", { inputSchema }, send);
  server.registerTool("key", { inputSchema }, (_, context) =>
    says(requestOf(context)._meta["oncelog/key"]),
  );
  const outputSchema = z.object({ id: z.number().int() });
  server.registerTool("hang", { inputSchema, outputSchema }, async ({ to }, context) => {
    const cancelled = once(requestOf(context).signal, "abort");
    effect(to);
    await cancelled;
    return says("too late");
  });
  return server;
}

if (sdk === "1") {
  const { McpServer } = await import("@modelcontextprotocol/sdk/server/mcp.js");
  const { StdioServerTransport } = await import("@modelcontextprotocol/sdk/server/stdio.js");
  const { InMemoryTaskStore } = await import("@modelcontextprotocol/sdk/experimental/tasks");
  const capabilities = { tasks: { requests: { tools: { call: {} } } } };
  const server = new McpServer(info, { capabilities, taskStore: new InMemoryTaskStore() });
  withTools(server, (extra) => extra);
  server.registerTool("confirm", { inputSchema }, async ({ to }) => {
    await server.server.elicitInput(question);
    return effect(to);
  });
  server.experimental.tasks.registerToolTask(
    "task",
    { inputSchema: inputSchema.shape, execution: { taskSupport: "required" } },
    {
      async createTask({ to }, { taskStore }) {
        const task = await taskStore.createTask({ pollInterval: 10 });
        setTimeout(() => taskStore.storeTaskResult(task.taskId, "completed", effect(to)), 30);
        return { task };
      },
      getTask: (_, { taskId, taskStore }) => taskStore.getTask(taskId),
      getTaskResult: (_, { taskId, taskStore }) => taskStore.getTaskResult(taskId),
    },
  );
  await server.connect(new StdioServerTransport());
} else {
  const { McpServer, inputRequired } = await import("@modelcontextprotocol/server");
  const { serveStdio } = await import("@modelcontextprotocol/server/stdio");
  const { InMemoryTaskStore, TasksExtension } =
    await import("@modelcontextprotocol/server/ext/tasks");
  serveStdio(() => {
    const store = new InMemoryTaskStore();
    const tasks = new TasksExtension(store, { defaultPollIntervalMs: 10, defaultTtlMs: null });
    const server = withTools(new McpServer(info, { extensions: [tasks] }), (c) => c.mcpReq);
    server.registerTool("confirm", { inputSchema }, ({ to }, context) =>
      context.mcpReq.inputResponses?.sure
        ? effect(to)
        : inputRequired({ inputRequests: { sure: inputRequired.elicit(question) } }),
    );
    server.registerTool("task", { inputSchema }, async ({ to }, context) => {
      const task = await tasks.create(context);
      setTimeout(() => store.handle(task.taskId).complete(effect(to)), 30);
      return task;
    });
    return server;
  });
}
