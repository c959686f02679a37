// In a worker: its job, and the tool that every runtime calls.
import fs from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

import { text } from "./figures.js";

export const job = JSON.parse(process.env.BENCH_JOB ?? "{}");
export const counts = { calls: 0, closed: false };

export const appendLine = (file, line) => fs.appendFileSync(file, `${line}\n`, { flush: true });
export const readLines = (file) =>
  fs.existsSync(file) ? fs.readFileSync(file, "utf8").split("\n").slice(0, -1) : [];

/** It never drops a repeat. Its effect comes before its first await. */
export async function tool(step) {
  if (counts.closed) await new Promise(() => {});
  counts.calls++;
  if (job.effects) {
    appendLine(job.effects, step);
    await sleep(20);
  }
  return text();
}
