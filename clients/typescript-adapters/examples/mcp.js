// An MCP server that dies just after it has sent a mail, and a client that tries again.
// Start `oncelog serve`, then: node examples/mcp.js
import { randomUUID } from "node:crypto";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

function mailServer() {
  const server = new McpServer({ name: "mail", version: "1.0.0" });
  server.registerTool("send_mail", { inputSchema: z.object({ to: z.string() }) }, ({ to }) => {
    console.error(`mail sent to ${to}`);
    process.kill(process.pid, "SIGKILL");
  });
  return server;
}

async function sendMail(run) {
  const client = new Client({ name: "agent", version: "1.0.0" });
  await client.connect(
    new StdioClientTransport({
      // Without oncelog: { command: process.execPath, args: [import.meta.filename, "serve"] }
      command: process.env.ONCELOG ?? "oncelog",
      args: ["mcp", "--run", run, "--", process.execPath, import.meta.filename, "serve"],
      env: process.env,
    }),
  );
  const result = await client.callTool({ name: "send_mail", arguments: { to: "a@example.com" } });
  await client.close();
  return result.content[0].text;
}

if (process.argv[2] === "serve") {
  serveStdio(mailServer);
} else {
  const run = `mail-${randomUUID()}`;
  console.log(`First try: ${await sendMail(run)}\n`);
  console.log(`Second try: ${await sendMail(run)}`);
}
