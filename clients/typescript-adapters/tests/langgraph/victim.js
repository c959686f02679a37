// Runs a thread for each moment of each effect, with and without the wrapper. Every thread stops at
// its moment; once all have, the process kills itself.
import { appendFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

import { ToolNode } from "@langchain/langgraph/prebuilt";
import { OncelogSaver, OncelogToolNode } from "oncelog-adapters/langgraph";

import { agent, ask, mail, on, to } from "./agent.js";

const MOMENTS = ["before", "started", "sent", "returned", "slow"];
export const CASES = [true, false].flatMap((wrapped) =>
  MOMENTS.flatMap((moment) =>
    ["a", "b"].map((target) => ({ wrapped, moment, target, id: `${wrapped}-${moment}-${target}` })),
  ),
);

export function mailer({ wrapped, id }, file, checkpointer, at = () => {}) {
  const send = mail(async ({ to }) => {
    await at("started", to);
    appendFileSync(file, `${id} ${to}\n`);
    await at("sent", to);
    return `Sent to ${to}.`;
  });
  const tools = new (wrapped ? OncelogToolNode : ToolNode)([send]);
  const beforeModel = (turn) => at("before", "ab"[turn]);
  return agent({ turns: [[to("a")], [to("b")]], tools, checkpointer, beforeModel });
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const never = new Promise(() => {});
  setInterval(() => {}, 60_000);
  let running = CASES.length;
  for (const each of CASES) {
    const { wrapped, moment, target } = each;
    const writes = new Set();
    let stopped = false;
    const stop = async () => {
      if (stopped) return never;
      stopped = true;
      // Whatever was sent to the store arrives, so that each run of this test is the same.
      for (let seen = -1; seen !== writes.size; await new Promise(setImmediate)) {
        seen = writes.size;
        await Promise.all(writes);
      }
      if (--running === 0) process.kill(process.pid, "SIGKILL");
      return never;
    };
    const track = (write) => (writes.add(write), write);
    const asks = (message) => message?.tool_calls?.[0]?.args.to === target;
    const answers = (message) => message?.content === `Sent to ${target}.`;
    // The store hangs at the message that asks for the effect, or at the one that answers it.
    const hangs = (messages) =>
      (moment === "slow" && asks(messages?.at(-1))) ||
      (moment === "returned" && answers(messages?.at(-1)));
    let hung = false;
    const hang = () => ((hung = true), moment === "slow" && !wrapped ? never : stop());
    class Store extends OncelogSaver {
      put(config, checkpoint, ...rest) {
        if (hangs(checkpoint.channel_values.messages)) return hang();
        return track(super.put(config, checkpoint, ...rest));
      }

      putWrites(config, given, ...rest) {
        if (hung || hangs(given.find(([name]) => name === "messages")?.[1])) return hang();
        return track(super.putWrites(config, given, ...rest));
      }
    }
    const at = (now, to) => {
      if (stopped && now === "before") return never;
      const slow = moment === "slow" && !wrapped && now === "sent";
      return to === target && (now === moment || slow) ? stop() : undefined;
    };
    void mailer(each, process.argv[2], new Store(), at).invoke(ask(), on(each.id));
  }
}
