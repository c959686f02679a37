// oncelog through its TypeScript client. The variant "probe" settles its own doubts.
import path from "node:path";

import { INSTALLED } from "../processes.js";
import { startOncelog } from "../stores/oncelog.js";
import { appendLine, job, readLines, tool } from "../tool.js";

const client = () => import(path.join(INSTALLED, "client/dist/index.js"));

export const settings = () =>
  "oncelog: its defaults, and one `run.call` of the TypeScript client for each step. The " +
  "permission is synced before the tool runs, and the result after.";

export async function server(dir) {
  const { url } = await startOncelog(dir);
  async function stored(runs) {
    const log = new (await client()).Client({ url });
    const begun = new Set((await Array.fromAsync(log.runs())).map(({ run }) => run));
    let done = 0;
    for (const run of runs.filter((id) => begun.has(id)))
      for await (const { state } of log.calls(run)) if (state === "done") done++;
    await log.close();
    return done;
  }
  return { config: { url }, stored };
}

class Sealed extends Error {}

const happened = (step) => readLines(job.effects).includes(String(step));

// A look and its seal are one transaction, as are the tool's check and its effect: neither pair has
// an await in it, and a worker starts only once the last is dead.
function sealing({ absent, done }) {
  const seals = path.join(job.dir, "seals");
  return {
    notDone: [Sealed],
    run(step, { key, attempt }) {
      const all = readLines(seals).map((line) => JSON.parse(line));
      if (all.some((seal) => seal.key === key && seal.attempt >= attempt)) throw new Sealed();
      return tool(step);
    },
    probe(step, { key, attempt }) {
      if (happened(step)) return done("found");
      appendLine(seals, JSON.stringify({ key, attempt }));
      return absent({ sealed: true });
    },
  };
}

export async function worker() {
  const oncelog = await client();
  const log = new oncelog.Client({ url: job.url });
  const definition = oncelog.tool({
    name: "tool",
    repeat: "unsafe",
    run: (step) => tool(step),
    ...(job.variant === "probe" && sealing(oncelog)),
  });

  // What a person would do: look, and say what they found.
  async function settle(id, step, { call, attempt }) {
    appendLine(job.doubts, `${call} ${attempt}`);
    await log.settle(id, call, { attempt, outcome: happened(step) ? "done" : "not_done" });
  }

  return (id, steps) =>
    log.run(id, { takeOver: job.resume }, async (run) => {
      const conversation = [];
      while (conversation.length < steps) {
        const step = conversation.length;
        try {
          conversation.push(await run.call(`step-${step}`, definition, step));
        } catch (error) {
          if (!(job.effects && error instanceof oncelog.InDoubt)) throw error;
          await settle(id, step, error.call);
        }
      }
      await run.end();
    });
}
