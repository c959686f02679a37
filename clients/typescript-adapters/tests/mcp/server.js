// A real MCP server: server.js SDK DIRECTORY [PORT]. Its effects are the lines of DIRECTORY/effects.
// With a port it speaks Streamable HTTP, and prints the port that it has.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { appendFileSync, existsSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { MOMENTS } from "./client.js";

const [sdk, directory, port] = process.argv.slice(2);
const info = { name: "mail", version: "1.0.0" };
const inputSchema = z.object({ to: z.string() });
const says = (text) => ({ content: [{ type: "text", text }] });
const question = { message: "Sure?", requestedSchema: { type: "object", properties: {} } };

function effect(to) {
  appendFileSync(`${directory}/effects`, `${to}\n`);
  if (to === "fatal") process.kill(process.pid, "SIGKILL");
  return says(`sent to ${to}`);
}

/** Sends one mail, and awaits `reach` at each of the MOMENTS. */
async function mail(to, reach) {
  await reach("before");
  const result = effect(to);
  await reach("during");
  appendFileSync(`${directory}/receipts`, `${to}\n`);
  await reach("after");
  return result;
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
  return mail(to, reach);
}

/** The first mail to each MOMENT stops there for ever. */
async function stall({ to }) {
  const reach = async (now) => {
    if (now !== to || existsSync(`${directory}/stalled ${to}`)) return;
    writeFileSync(`${directory}/stalled ${to}`, "");
    await new Promise(() => {});
  };
  return mail(to, reach);
}

function listen(handle) {
  const http = createServer(handle);
  http.listen(Number(port), "127.0.0.1", () => console.log(http.address().port));
}

function withTools(server, requestOf) {
  server.registerTool("send", { inputSchema }, send);
  server.registerTool("stall", { inputSchema }, stall);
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

async function serveOld() {
  const { McpServer } = await import("@modelcontextprotocol/sdk/server/mcp.js");
  const { InMemoryTaskStore } = await import("@modelcontextprotocol/sdk/experimental/tasks");
  const capabilities = { tasks: { requests: { tools: { call: {} } } } };
  const make = () => {
    const server = new McpServer(info, { capabilities, taskStore: new InMemoryTaskStore() });
    withTools(server, (extra) => extra);
    server.registerTool("confirm", { inputSchema }, async ({ to }, { requestId }) => {
      await server.server.elicitInput(question, { relatedRequestId: requestId });
      return effect(to);
    });
    server.registerTool("resumed", { inputSchema }, async ({ to }, { closeSSEStream }) => {
      closeSSEStream();
      await sleep(50);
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
    return server;
  };
  if (!port) {
    const { StdioServerTransport } = await import("@modelcontextprotocol/sdk/server/stdio.js");
    return make().connect(new StdioServerTransport());
  }
  const { StreamableHTTPServerTransport } =
    await import("@modelcontextprotocol/sdk/server/streamableHttp.js");
  const sessions = new Map();
  const events = [];
  const eventStore = {
    storeEvent: async (stream, message) => String(events.push({ stream, message })),
    async replayEventsAfter(last, { send }) {
      const { stream } = events[last - 1];
      for (let at = Number(last); at < events.length; at++)
        if (events[at].stream === stream) await send(String(at + 1), events[at].message);
      return stream;
    },
  };
  listen(async (request, response) => {
    const id = request.headers["mcp-session-id"];
    if (id)
      return sessions.get(id)?.handleRequest(request, response) ?? response.writeHead(404).end();
    const transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (session) => sessions.set(session, transport),
      eventStore,
      retryInterval: 20,
    });
    await make().connect(transport);
    await transport.handleRequest(request, response);
  });
}

async function serveModern() {
  const { McpServer, createMcpHandler, inputRequired } =
    await import("@modelcontextprotocol/server");
  const { serveStdio } = await import("@modelcontextprotocol/server/stdio");
  const { InMemoryTaskStore, TasksExtension } =
    await import("@modelcontextprotocol/server/ext/tasks");
  const store = new InMemoryTaskStore();
  const make = () => {
    const tasks = new TasksExtension(store, { defaultPollIntervalMs: 10, defaultTtlMs: null });
    const server = withTools(new McpServer(info, { extensions: [tasks] }), (c) => c.mcpReq);
    server.registerTool("confirm", { inputSchema }, ({ to }, context) =>
      context.mcpReq.inputResponses?.sure
        ? effect(to)
        : inputRequired({ inputRequests: { sure: inputRequired.elicit(question) } }),
    );
    const mirrored = z.object({ to: z.string().meta({ "x-mcp-header": "To" }) });
    server.registerTool("mirrored", { inputSchema: mirrored }, ({ to }) => effect(to));
    server.registerTool("task", { inputSchema }, async ({ to }, context) => {
      const task = await tasks.create(context);
      setTimeout(() => store.handle(task.taskId).complete(effect(to)), 30);
      return task;
    });
    return server;
  };
  if (!port) return serveStdio(make);
  const handler = createMcpHandler(make);
  listen(async (request, response) => {
    const { method, headers, url } = request;
    const body = method === "POST" ? Buffer.concat(await request.toArray()) : undefined;
    const reply = await handler.fetch(
      new Request(`http://${headers.host}${url}`, { method, headers, body }),
    );
    response.writeHead(reply.status, Object.fromEntries(reply.headers));
    Readable.from(reply.body ?? []).pipe(response);
  });
}

await (sdk === "1" ? serveOld() : serveModern());
