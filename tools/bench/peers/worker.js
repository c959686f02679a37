// The worker's process, the same for every runtime. A run that fails ends it.
import { sleep, until } from "./processes.js";
import { counts, job } from "./tool.js";

process.on("disconnect", () => process.exit(1));
const run = await (await import(`./runtimes/${job.name}.js`)).worker();

// Each lane is one run after another. Lanes are added for each window, and never stopped.
async function measure() {
  const runs = [];
  async function lane() {
    for (;;) {
      runs.push(`run-${runs.length}`);
      await run(runs.at(-1), job.steps);
    }
  }
  const rates = [];
  let lanes = 0;
  for (const wanted of job.lanes) {
    for (; lanes < wanted; lanes++) void lane();
    await until("the first step", () => counts.calls > 0);
    await sleep(job.warmUp * 1000);
    const [calls, began] = [counts.calls, performance.now()];
    await sleep(job.seconds * 1000);
    rates.push(((counts.calls - calls) * 1000) / (performance.now() - began));
  }
  counts.closed = true; // No later step may make up for one that the store lacks.
  return { rates, runs, calls: counts.calls };
}

if (job.lanes) process.send(await measure());
else {
  await run("run", job.steps);
  process.send("finished");
}
