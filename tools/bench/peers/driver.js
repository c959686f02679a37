// Starts a runtime's server, and workers for it. A file in runtimes/ exports:
//   settings()               how it is set up, in words
//   server(dir)              here; gives { config, stored(runs) }, which counts stored results
//   worker()                 in the worker; gives run(id, steps), which begins or resumes a run
import { once } from "node:events";
import path from "node:path";

import { start } from "./processes.js";

export const RUNTIMES = {
  oncelog: await import("./runtimes/oncelog.js"),
  restate: await import("./runtimes/restate.js"),
  dbos: await import("./runtimes/dbos.js"),
  langgraph: await import("./runtimes/langgraph.js"),
  temporal: await import("./runtimes/temporal.js"),
  pi: await import("./runtimes/pi.js"),
};

/** `label` is NAME or NAME:VARIANT. */
export async function startRuntime(dir, label) {
  const [name, variant] = label.split(":");
  const { config, stored } = await RUNTIMES[name].server(dir);
  function startWorker(job) {
    const env = { BENCH_JOB: JSON.stringify({ name, variant, dir, ...config, ...job }) };
    const script = path.join(import.meta.dirname, "worker.js");
    const child = start(dir, process.execPath, [script], { env, ipc: true });
    const died = async () => {
      throw new Error(`the worker ended with ${(await child.ended).join("")}`);
    };
    const report = async () =>
      (await once(child, "message", { signal: AbortSignal.timeout(600_000) }))[0];
    return { kill: child.stop, report: () => Promise.race([report(), died()]) };
  }
  return { startWorker, stored };
}
