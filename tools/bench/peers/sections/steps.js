// Tool steps each second, through each runtime's own SDK.
import { RUNTIMES, startRuntime } from "../driver.js";
import { checkStored } from "../figures.js";

const STEPS = 50;
const WARM_UP = 4;
// The others are several times slower, so their spread changes no conclusion.
const IN_EVERY_ROUND = ["oncelog", "restate"];
const LANES = { "1 run": 1, "32 runs": 32 };

export const title = "Tool steps";
export const columns = { perSecond: "Steps/s" };
export const notes = ({ only }) => [
  `One Node process drives runs of ${STEPS} steps, back to back: first 1 at a time, then 32. The ` +
    `tool does nothing and returns 1 KiB. Each window has ${WARM_UP} s of warm-up. Then the worker ` +
    "is killed, and the store must hold a result for each step, less one under way in each run.",
  "The peers other than Restate get one round.",
  ...Object.keys(RUNTIMES)
    .filter((name) => only.includes(name))
    .map((name) => RUNTIMES[name].settings()),
];

export async function measure(bench) {
  for (const [round, name] of bench.turns(Object.keys(RUNTIMES))) {
    if (round > 0 && !IN_EVERY_ROUND.includes(name)) continue;
    await bench.attempt(`steps, ${name}`, async (dir) => {
      const { startWorker, stored } = await startRuntime(dir, name);
      const lanes = Object.values(LANES);
      const worker = startWorker({ lanes, steps: STEPS, warmUp: WARM_UP, seconds: bench.seconds });
      const { rates, runs, calls } = await worker.report();
      await worker.kill();
      const results = await stored(runs);
      checkStored(results, calls - lanes.at(-1), calls);
      Object.keys(LANES).forEach((work, i) => {
        bench.record("steps", name, work, round, { perSecond: rates[i], calls, stored: results });
      });
    });
  }
}
