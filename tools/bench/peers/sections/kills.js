// What becomes of a run's effects when its worker is killed again and again.
import path from "node:path";

import { startRuntime } from "../driver.js";
import { sleep, until } from "../processes.js";
import { readLines } from "../tool.js";

const [KILLS, STEPS] = [10, 200];
const SUBJECTS = [
  "oncelog:probe",
  "oncelog:no-probe",
  "restate",
  "dbos",
  "langgraph",
  "temporal",
  "temporal:once",
  "pi",
];

export const title = "Effects under kills";
export const columns = { repeated: "Repeated", missing: "Missing", doubts: "Doubts for a person" };
export const notes = () => [
  `One run of ${STEPS} steps. Each appends its number to a file, syncs it and sleeps 20 ms. The ` +
    `worker, not the server, gets SIGKILL ${KILLS} times. Settings are as for the tool steps.`,
  "Most of a step's time lies after its effect, so this shows semantics and not a failure rate. " +
    "A slower runtime repeats less only because fewer kills land inside the tool.",
  "oncelog:probe has a probe that looks in the file, and seals what it does not find. " +
    "oncelog:no-probe raises each doubt, and the driver settles it by looking, as a person would.",
  "temporal retries an activity after a timeout of 1 s, and temporal:once goes on without it. " +
    "pi tells the model that a call was interrupted, and the scripted model does not ask again.",
];

export async function measure(bench) {
  for (const [round, label] of bench.turns(SUBJECTS, 1)) {
    await bench.attempt(`kills, ${label}`, async (dir) => {
      const { startWorker } = await startRuntime(dir, label);
      const job = {
        steps: STEPS,
        effects: path.join(dir, "effects"),
        doubts: path.join(dir, "doubts"),
      };
      const effects = () => readLines(job.effects);
      for (let kill = 0; kill < KILLS; kill++) {
        const before = effects().length;
        const worker = startWorker({ ...job, resume: kill > 0 });
        // Otherwise most kills would land in the replay.
        await until("three new effects", () => effects().length >= before + 3, 5);
        await sleep((kill * 97) % 250);
        const [, signal] = await worker.kill();
        if (signal !== "SIGKILL") throw new Error("the worker ended before it was killed");
      }
      await startWorker({ ...job, resume: true }).report();
      const distinct = new Set(effects()).size;
      bench.record("kills", label, `${KILLS} kills`, round, {
        repeated: effects().length - distinct,
        missing: STEPS - distinct,
        ...(label.startsWith("oncelog") && { doubts: new Set(readLines(job.doubts)).size }),
      });
    });
  }
}
