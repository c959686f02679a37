// One session for each way to run and each moment to die. Once all of them stand at their moment
// in the mail given, the process kills itself. Past the last mail, they finish.
import { appendFileSync, readFileSync } from "node:fs";
import { join } from "node:path";

import { hook, ToolTask } from "@earendil-works/pi-durable";
import { openNodeSqliteStorage } from "@earendil-works/pi-durable/storage/sqlite/node";
import { Client } from "oncelog";
import { OncelogStorage } from "oncelog-adapters/pi-durable";

import { mailTool, says, start } from "./agent.js";

const { dir, sessions, mails, fatal } = JSON.parse(process.argv[2]);
const log = new Client();
let standing = 0;

async function session({ id, way, moment }) {
  async function reach(here, n) {
    if (here !== moment || n !== fatal) return;
    if (++standing === sessions.length) process.kill(process.pid, "SIGKILL");
    await new Promise(() => {});
  }
  const outbox = join(dir, id);
  const tool = mailTool(
    async ({ n }) => {
      await reach("before", n);
      appendFileSync(outbox, `${n}\n`);
      await reach("during", n);
      return says(`Sent ${n}.`);
    },
    { replay: way === "safe" ? "safe" : "unsafe" },
  );
  const hooks = [
    hook(ToolTask, {
      beforeTool: (call) => reach("asked", call.arguments.n),
      afterTool: (call) => reach("after", call.arguments.n),
    }),
  ];
  const options = { mails, hooks, retries: way !== "moves-on" };
  if (way !== "oncelog") {
    return (await start(await openNodeSqliteStorage(`${outbox}.db`), tool, options)).answer();
  }
  const storage = await OncelogStorage.open(log, id, { takeOver: true });
  const onHold = ({ message, call }) => {
    const sent = readFileSync(outbox, "utf8").includes(`${call.input.n}\n`);
    console.log(JSON.stringify({ id, message, sent }));
  };
  return (await start(storage, storage.guard(tool, { onHold }), options)).answer();
}

const answers = await Promise.all(sessions.map(session));
process.exitCode = answers.every(({ status }) => status === "done") ? 0 : 1;
