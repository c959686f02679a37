// As `steps.py URL replay STEPS REPLAYS`, for the TypeScript client: replay.js URL STEPS REPLAYS.
import path from "node:path";
import { isDeepStrictEqual } from "node:util";

import { sum } from "../figures.js";
import { INSTALLED } from "../processes.js";
import { timed } from "../timing.js";
import { counts, tool } from "../tool.js";

const oncelog = await import(path.join(INSTALLED, "client/dist/index.js"));
const [url, steps, replays] = process.argv.slice(2);
const definition = oncelog.tool({ name: "tool", repeat: "unsafe", run: (step) => tool(step) });

async function pass() {
  const log = new oncelog.Client({ url });
  const [values, before, cpu] = [[], counts.calls, process.cpuUsage()];
  const ms = await timed(() =>
    log.run("long", {}, async (run) => {
      for (let step = 0; step < Number(steps); step++)
        values.push(await run.call(`step-${step}`, definition, step));
    }),
  );
  const figures = {
    seconds: ms / 1000,
    cpuSeconds: sum(Object.values(process.cpuUsage(cpu))) / 1e6,
    steps: values.length,
    executions: counts.calls - before,
  };
  await log.close();
  return { figures, values };
}

const passes = [];
while (passes.length <= Number(replays)) passes.push(await pass());
if (passes.some(({ values }) => !isDeepStrictEqual(values, passes[0].values)))
  throw new Error("a replay gave other values");
console.log(JSON.stringify(passes.map(({ figures }) => figures)));
