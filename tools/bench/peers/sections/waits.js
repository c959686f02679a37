// What sleeping runs cost an idle server, and how soon a signal reaches a worker.
import { randomUUID } from "node:crypto";
import fs from "node:fs";
import path from "node:path";

import { checkStored, median, p99, show } from "../figures.js";
import { sleep } from "../processes.js";
import { append, event, release } from "../requests.js";
import { startOncelog } from "../stores/oncelog.js";
import { idle, sideBySide, timed } from "../timing.js";

const FEW_RUNS = 100;
const HAND_OVERS = 200;
// For a claim to reach the server, and begin to wait there.
const SETTLE_MS = 10;
const DAY_MS = 86_400_000;
const LABELS = { pool: "bench" };

const manyRuns = ({ shrink }) => Math.ceil(100_000 / shrink);

export const title = "Waits";
export const columns = { ms: "Time, ms", p99Ms: "p99, ms", cpuMs: "Server's CPU, ms" };
export const notes = (bench) => [
  `One server has ${FEW_RUNS} sleeping runs and another ${show(manyRuns(bench))}, each with its own ` +
    "deadline a day or more away. Both are idle in the same window.",
  "On the larger store, a worker's claim is already waiting. The time is from sending " +
    "`signal.sent` to a run that waits for it, or `run.started` to a new one, until that claim's " +
    `reply: the median of ${HAND_OVERS} each, in turn.`,
];

async function waitAndRelease(server, { run, epoch }, wait) {
  const [tool, input] = wait.signal
    ? ["oncelog:wait", { signal: wait.signal }]
    : ["oncelog:sleep", {}];
  const step = { epoch, id: "wait", tool, input, repeat: "safe", wait };
  const { next } = await server.json(`/v1/runs/${run}/calls`, step);
  if (!next.startsWith("wait_")) throw new Error(`${run} does not wait: its step says ${next}`);
  await release(server, { run, epoch });
}

async function store(dir, runs) {
  fs.mkdirSync(dir);
  const server = await startOncelog(dir);
  await sideBySide(runs, 64, async (i) => {
    const lease = await server.json(`/v1/runs/asleep-${i}/resume`, { worker: "bench" });
    await waitAndRelease(server, lease, { ms: DAY_MS + 1000 * i });
  });
  // The lease's beginning and end, the intent, and its wait.
  checkStored(await server.metric("oncelog_events_total"), 4 * runs, Infinity);
  return server;
}

// Gives the time from appending `work` until a waiting claim has that run, and the claim's reply.
async function handOver(server, run, work) {
  const claim = server.json("/v1/claim", { worker: "bench", labels: LABELS, wait_ms: 30_000 });
  await sleep(SETTLE_MS);
  let appended;
  const ms = await timed(() => ((appended = append(server, run, [work])), claim));
  const [lease] = await Promise.all([claim, appended]);
  if (lease.run !== run) throw new Error(`the claim got ${lease.run} in place of ${run}`);
  return [ms, lease];
}

async function handOvers(server) {
  const [starts, signals] = [[], []];
  while (signals.length < HAND_OVERS) {
    const run = randomUUID();
    const [startMs, first] = await handOver(server, run, event("run.started", { labels: LABELS }));
    await waitAndRelease(server, first, { signal: "go", ms: DAY_MS });
    const [signalMs, second] = await handOver(server, run, event("signal.sent", { signal: "go" }));
    // This is refused unless the signal has ended the wait.
    await append(server, run, [event("run.ended", { outcome: "completed" })], second.epoch);
    starts.push(startMs);
    signals.push(signalMs);
  }
  return { "New work to its claim": starts, "A signal to its claim": signals };
}

export async function measure(bench) {
  if (!bench.only.includes("oncelog")) return;
  const record = (work, round, figures) => bench.record("waits", "oncelog", work, round, figures);
  await bench.attempt("waits", async (dir) => {
    const few = await store(path.join(dir, "few"), FEW_RUNS);
    const many = await store(path.join(dir, "many"), manyRuns(bench));
    await Promise.all([few.quiet(), many.quiet()]);
    for (let round = 0; round < bench.rounds; round++) {
      const idles = await Promise.all([few, many].map((server) => idle(server, bench.seconds)));
      ["few", "many"].forEach((name, i) => record(`Idle, ${name} asleep`, round, idles[i]));
    }
    for (let round = 0; round < bench.rounds; round++) {
      for (const [work, times] of Object.entries(await handOvers(many)))
        record(work, round, { ms: median(times), p99Ms: p99(times) });
    }
  });
}
