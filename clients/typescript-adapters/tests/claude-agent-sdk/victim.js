// Brings each session to its own point, and dies there with all of them.
import { query } from "@anthropic-ai/claude-agent-sdk";
import { Client } from "oncelog";
import { openSession } from "oncelog-adapters/claude-agent-sdk";

import { drain, mailer, scripted } from "./stand-in.js";

const log = new Client();
const cases = JSON.parse(process.argv[2]);
let left = cases.length;

await Promise.all(
  cases.map(async ({ id, guarded, file, to, point }) => {
    const at = (...here) => {
      if (here.join() !== `${to},${point}`) return;
      if (--left === 0) process.kill(process.pid, "SIGKILL");
      return new Promise(() => {});
    };
    const [prompt, options] = ["Mail Ann and Bob.", scripted(mailer(file, at))];
    if (guarded) await drain((await openSession(log, id)).query({ prompt, options }));
    else await drain(query({ prompt, options: { ...options, sessionId: id } }));
  }),
);
