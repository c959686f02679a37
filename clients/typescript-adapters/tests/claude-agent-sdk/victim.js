// An agent that leads a process group with its Claude Code, and is killed at $POINT.
import "../claude-code/isolate.js";

import { query } from "@anthropic-ai/claude-agent-sdk";
import { Client } from "oncelog";
import { openSession } from "oncelog-adapters/claude-agent-sdk";

import { until } from "../../../typescript/tests/harness.js";
import { drain } from "./setup.js";

const [id, mode] = process.argv.slice(2);
const log = new Client();
const session = mode === "guarded" && (await openSession(log, id));
process.env.VICTIM = process.pid;

// Claude Code writes no result until its hooks have returned.
async function afterTool({ tool_input }) {
  if (process.env.POINT !== "reported" || !tool_input.command.endsWith("bob")) return {};
  if (session) await until(async () => (await session.run.view()).calls.length === 0);
  process.kill(-process.pid, "SIGKILL");
}

const prompt = "Mail Ann and Bob.";
const options = { allowedTools: ["Bash"], hooks: { PostToolUse: [{ hooks: [afterTool] }] } };
if (session) await drain(session.query({ prompt, options }));
else await drain(query({ prompt, options: { ...options, sessionId: id } }));
