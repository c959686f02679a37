// A store of 1,000,000 runs against one of 100,000, with caches that either fills.
import fs from "node:fs";
import path from "node:path";

import { checkStored, median, show } from "../figures.js";
import { startOncelog } from "../stores/oncelog.js";

const BLOCK_CACHE_MIB = 16;
const CLIENTS = 64;
const STARTS = 5;

const plan = ({ shrink }) => ({
  sizes: [100_000, 1_000_000].map((runs) => Math.ceil(runs / shrink)),
  runCacheMiB: Math.ceil(16 / shrink),
  // Enough to fill the write buffers too.
  warmUpAppends: Math.ceil(100_000 / shrink),
});

const config = (bench) =>
  `run_cache_mib = ${plan(bench).runCacheMiB}\nblock_cache_mib = ${BLOCK_CACHE_MIB}\n`;

export const title = "Many runs";
export const columns = {
  startMs: "Start-up, ms",
  peakMiB: "Server's peak memory, MiB",
  perSecond: "Appends/s",
  p99Ms: "p99, ms",
};
export const notes = (bench) => [
  `\`run_cache_mib = ${plan(bench).runCacheMiB}\` and \`block_cache_mib = ${BLOCK_CACHE_MIB}\`. Each run begins ` +
    "with one message of 200 bytes, and has no lease. Both stores are built once, and grow with " +
    "each round. The operating system's page cache stays warm.",
  `Start-up is from the spawn to a reply from \`/healthz\`, the median of ${STARTS} after clean stops.`,
  `${CLIENTS} clients append 1 KiB to random runs, after at least ${show(plan(bench).warmUpAppends)} such appends. ` +
    "The run cache must then be full, and the server's count of written events must match wrk's.",
];

async function build(dir, runs) {
  fs.mkdirSync(dir);
  const server = await startOncelog(dir);
  const began = performance.now();
  checkStored(server.wrk("fill.lua", 256, 1500, [runs]).begun, runs);
  console.error(`scale: ${show(runs)} runs begun in ${show((performance.now() - began) / 1000)} s`);
  await server.quiet();
  await server.stop();
}

async function startUpMs(bench, dir) {
  const times = [];
  while (times.length < STARTS) {
    const began = performance.now();
    const server = await startOncelog(dir, config(bench));
    await server.send("/healthz");
    times.push(performance.now() - began);
    await server.stop();
  }
  return median(times);
}

async function underLoad(bench, dir, runs) {
  const { runCacheMiB, warmUpAppends } = plan(bench);
  const server = await startOncelog(dir, config(bench));
  let [counted, windows] = [0, 0];
  function load(seconds) {
    const result = server.append({ clients: CLIENTS, seconds, runs, epoch: 0 });
    counted += result.count;
    windows++;
    return result;
  }
  while (counted < warmUpAppends) load(1);
  const { perSecond, p99Ms } = load(bench.seconds);
  const peakMiB = server.peakMiB();
  checkStored(await server.metric("oncelog_events_total"), counted, counted + windows * CLIENTS);
  const cachedMiB = (await server.metric("oncelog_cache_bytes")) / 2 ** 20;
  if (cachedMiB < 0.9 * runCacheMiB) throw new Error(`the run cache holds only ${cachedMiB} MiB`);
  await server.quiet();
  await server.stop();
  return { peakMiB, perSecond, appendUs: 1e6 / perSecond, p99Ms, cachedMiB };
}

export async function measure(bench) {
  if (!bench.only.includes("oncelog")) return;
  await bench.attempt("scale", async (parent) => {
    const dir = (runs) => path.join(parent, String(runs));
    const { sizes } = plan(bench);
    for (const runs of sizes) await build(dir(runs), runs);
    for (let round = 0; round < bench.rounds; round++) {
      for (const runs of round % 2 ? sizes.toReversed() : sizes) {
        const startMs = await startUpMs(bench, dir(runs));
        const figures = await underLoad(bench, dir(runs), runs);
        bench.record("scale", "oncelog", `${show(runs)} runs`, round, { startMs, ...figures });
      }
    }
  });
}
