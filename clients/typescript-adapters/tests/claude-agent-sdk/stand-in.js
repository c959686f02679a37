// Stands in for Claude Code and its model behind the SDK's real `query`, on the SDK's own protocol.
// The order of its hooks follows the SDK's declarations; the real program is never started.
import { randomUUID } from "node:crypto";
import { EventEmitter } from "node:events";
import { appendFileSync, existsSync, mkdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { PassThrough } from "node:stream";

export const projectOf = (cwd) => cwd.replace(/[^a-zA-Z0-9]/g, "-");
export const linesOf = (file) =>
  existsSync(file) ? readFileSync(file, "utf8").split("\n").filter(Boolean) : [];

/** `script(claude)` plays one turn, and returns its answer. */
export async function play({ stdin, stdout, args, env, cwd = process.cwd() }, script) {
  const send = (message) => stdout.write(`${JSON.stringify(message)}\n`);
  const [, mode, session_id] = /--(resume|session-id)[= ](\S+)/.exec(args.join(" "));
  const base = join(env.CLAUDE_CONFIG_DIR, "projects", projectOf(cwd), session_id);
  const history = linesOf(`${base}.jsonl`).map((line) => JSON.parse(line));
  if (history.length > 0 !== (mode === "resume"))
    throw new Error(`--${mode} does not fit the disk`);
  const replies = new Map();
  const last = new Map([[undefined, history.findLast((entry) => entry.uuid)?.uuid]]);
  const denials = [];
  let hooks;

  const request = (request) =>
    new Promise((resolve) => {
      const request_id = randomUUID();
      replies.set(request_id, resolve);
      send({ type: "control_request", request_id, request });
    });

  const claude = {
    history,
    send,
    stopped: false,
    /** Entries that are on disk and not yet mirrored, while this is a list. */
    lagging: undefined,

    write(type, message, agent) {
      const filePath = agent ? `${base}/subagents/agent-${agent}.jsonl` : `${base}.jsonl`;
      const [uuid, parentUuid] = [randomUUID(), last.get(agent) ?? null];
      const place = { sessionId: session_id, isSidechain: Boolean(agent) };
      const entry = { type, uuid, parentUuid, ...place, message: { role: type, ...message } };
      last.set(agent, uuid);
      mkdirSync(dirname(filePath), { recursive: true });
      appendFileSync(filePath, `${JSON.stringify(entry)}\n`);
      if (!args.includes("--session-mirror")) return;
      const frame = { type: "transcript_mirror", filePath, entries: [entry] };
      if (claude.lagging) claude.lagging.push(frame);
      else send(frame);
    },

    /** Returns the reason of a denial. */
    async hook(hook_event_name, fields) {
      const input = {
        hook_event_name,
        session_id,
        cwd,
        transcript_path: `${base}.jsonl`,
        ...fields,
      };
      let denial;
      for (const { hookCallbackIds, onFailure } of hooks?.[hook_event_name] ?? []) {
        for (const callback_id of hookCallbackIds) {
          const { response, error } = await request({
            subtype: "hook_callback",
            callback_id,
            input,
          });
          if (error && onFailure === "block") denial = error;
          if (response?.continue === false) claude.stopped = true;
          const verdict = response?.hookSpecificOutput;
          if (verdict?.permissionDecision === "deny") denial = verdict.permissionDecisionReason;
        }
      }
      return denial;
    },

    /** One tool use, from the model's wish to what the model is told. */
    async use(tool_name, tool_input, effect, { at, agent, permission, id } = {}) {
      const tool_use_id = id ?? `toolu_${randomUUID()}`;
      const use = { tool_name, tool_input, tool_use_id, agent_id: agent };
      const block = { type: "tool_use", id: tool_use_id, name: tool_name, input: tool_input };
      claude.write("assistant", { id: randomUUID(), content: [block] }, agent);
      await at?.("asked");
      let content = await claude.hook("PreToolUse", use);
      if (content === undefined && permission === "ask") {
        const asking = { subtype: "can_use_tool", tool_name, input: tool_input, tool_use_id };
        content = (await request(asking)).response.message;
      } else if (content === undefined && permission) {
        // "rule" is listed in the result, "mode" has a message, and "unexplained" has neither.
        content = "denied";
        if (permission === "rule") denials.push(use);
        if (permission === "mode") send({ type: "system", subtype: "permission_denied", ...use });
      }
      if (content === undefined) {
        await at?.("permitted");
        const { value, error } = await (async () => ({ value: await effect() }))().catch(
          (error) => ({ error }),
        );
        await at?.("happened");
        const failure = { error: error?.message, is_interrupt: error?.interrupt };
        if (error) await claude.hook("PostToolUseFailure", { ...use, ...failure });
        else await claude.hook("PostToolUse", { ...use, tool_response: value });
        await at?.("reported");
        content = error?.message ?? JSON.stringify(value);
      }
      claude.write("user", { content: [{ type: "tool_result", tool_use_id, content }] }, agent);
      await claude.hook("PostToolBatch", { tool_calls: [use] });
      await at?.("answered");
      return content;
    },
  };

  async function turn({ message }) {
    claude.write("user", message);
    const result = (await script(claude)) ?? "";
    const outcome = { subtype: "success", is_error: false, num_turns: 1, result };
    send({ type: "result", ...outcome, session_id, permission_denials: denials });
  }

  for await (const line of createInterface({ input: stdin })) {
    const message = JSON.parse(line);
    if (message.type === "control_response") {
      replies.get(message.response.request_id)(message.response);
    } else if (message.type === "control_request") {
      hooks ??= message.request.hooks;
      const response = { hooks_applied: true, hook_on_failure_supported: true };
      const { request_id } = message;
      send({ type: "control_response", response: { subtype: "success", request_id, response } });
    } else if (message.type === "user") {
      turn(message).catch((error) => stdin.destroy(error));
    }
  }
}

/** The options that put `script` in the place of Claude Code, in this process. */
export function scripted(script) {
  const spawnClaudeCodeProcess = (options) => {
    const [stdin, stdout] = [new PassThrough(), new PassThrough()];
    const child = Object.assign(new EventEmitter(), { stdin, stdout, exitCode: null });
    child.kill = () => Boolean(stdin.end());
    play({ ...options, stdin, stdout }, script)
      .catch((error) => child.emit("error", error))
      .finally(() => {
        stdout.end();
        child.emit("exit", (child.exitCode = 0), null);
      });
    return child;
  };
  return { spawnClaudeCodeProcess };
}

export async function drain(messages) {
  let result;
  for await (const message of await messages)
    if (message.type === "result") result = message.result;
  return result;
}

/** A model that sends each mail of which its history shows no success. An effect is a line. */
export function mailer(file, at) {
  return async (claude) => {
    for (const to of ["ann", "bob"]) {
      const results = claude.history.flatMap((entry) => entry.message?.content ?? []);
      const sent = new RegExp(`sent to ${to}`);
      if (results.some((block) => block.type === "tool_result" && sent.test(block.content)))
        continue;
      const send = () => (appendFileSync(file, `${to}\n`), `sent to ${to}`);
      await claude.use("Bash", { command: `mail ${to}` }, send, { at: (point) => at?.(to, point) });
      if (claude.stopped) return "stopped";
    }
    return "Both are sent.";
  };
}
