// A real MCP client of either SDK, behind one interface.
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";

export const MODERN = "2026-07-28";
export const VICTIMS = ["client", "server", "all"];
export const MOMENTS = ["before", "during", "after"];
const info = { name: "agent", version: "1.0.0" };
const capabilities = { elicitation: { form: {} } };
const accept = () => ({ action: "accept", content: {} });

export const linesOf = (file) =>
  existsSync(file) ? readFileSync(file, "utf8").split("\n").slice(0, -1) : [];

/** Runs the command that a doubt gives for `outcome`, as its user would. */
export function settle(binary, doubt, outcome, ...more) {
  const [, words] = doubt.match(new RegExp(`oncelog (settle \\S+ \\S+ ${outcome} .*)`));
  execFileSync(binary, [...words.split(" "), ...more]);
}

async function connectOld(revision, parameters) {
  const { Client } = await import("@modelcontextprotocol/sdk/client/index.js");
  const { StdioClientTransport } = await import("@modelcontextprotocol/sdk/client/stdio.js");
  const { ElicitRequestSchema } = await import("@modelcontextprotocol/sdk/types.js");
  const client = new Client(info, { capabilities });
  client.setRequestHandler(ElicitRequestSchema, accept);
  let agreed;
  // This SDK has no setting for the revision that it offers.
  class Transport extends StdioClientTransport {
    send(message) {
      if (message.method === "initialize") message.params.protocolVersion = revision;
      return super.send(message);
    }
    setProtocolVersion(version) {
      agreed = version;
    }
  }
  const { StreamableHTTPClientTransport } =
    await import("@modelcontextprotocol/sdk/client/streamableHttp.js");
  await client.connect(
    parameters instanceof URL
      ? new StreamableHTTPClientTransport(parameters)
      : new Transport(parameters),
  );
  return {
    client,
    agreed,
    call: (name, to, options) => client.callTool({ name, arguments: { to } }, undefined, options),
    async task(to) {
      const request = { name: "task", arguments: { to } };
      const stream = client.experimental.tasks.callToolStream(request, undefined, { task: {} });
      const last = (await Array.fromAsync(stream)).at(-1);
      if (last.error) throw last.error;
      return last.result;
    },
  };
}

async function connectModern(parameters, inPlace) {
  const { Client, StreamableHTTPClientTransport } = await import("@modelcontextprotocol/client");
  const { StdioClientTransport } = await import("@modelcontextprotocol/client/stdio");
  const { TasksClientExtension } = await import("@modelcontextprotocol/client/ext/tasks");
  const tasks = new TasksClientExtension();
  const versionNegotiation = { mode: { pin: MODERN } };
  const client = new Client(info, { capabilities, versionNegotiation, extensions: [tasks] });
  client.setRequestHandler("elicitation/create", accept);
  // The SDK starts the command a second time to ask for its revision, but not for a subclass.
  const Transport = inPlace ? class extends StdioClientTransport {} : StdioClientTransport;
  await client.connect(
    parameters instanceof URL
      ? new StreamableHTTPClientTransport(parameters)
      : new Transport(parameters),
  );
  return {
    client,
    agreed: client.getNegotiatedProtocolVersion(),
    call: (name, to, options) => client.callTool({ name, arguments: { to } }, options),
    async task(to) {
      const outcome = await tasks.callTool({ name: "task", arguments: { to } });
      return outcome.result ?? (await tasks.waitFor(outcome.task.taskId)).result;
    },
  };
}

export const serverFor = (revision, directory) => [
  `${import.meta.dirname}/server.js`,
  revision === MODERN ? "2" : "1",
  directory,
];

/** `way` is a command's words, or a URL. */
export function connectTo(revision, way, { inPlace = true } = {}) {
  const env = { CLIENT: String(process.pid), NODE_COMPILE_CACHE: process.env.NODE_COMPILE_CACHE };
  const parameters = way instanceof URL ? way : { command: way[0], args: way.slice(1), env };
  return revision === MODERN
    ? connectModern(parameters, inPlace)
    : connectOld(revision, parameters);
}

/** `proxy` is the words that stand before the server's command. */
export const connect = (revision, directory, proxy, options) =>
  connectTo(revision, [...proxy, process.execPath, ...serverFor(revision, directory)], options);
