// The CPU time of one request, at a usual size and at ten times that.
//
// A case has `work`, `unit` and two `sizes`, and may have `config`, `postgres` and `cold`. Its
// `prepare(store, size, requestsAtMost)` fills a new store, and gives:
//   request()         does the work once, and throws if the reply is wrong
//   check(requests)   optional; throws unless the store holds what it should after all the rounds
//   keptBytes()       optional; the store's size
import fs from "node:fs";
import path from "node:path";

import { median, show } from "../figures.js";
import { CASES as IN_A_RUN } from "../growth/in-a-run.js";
import { CASES as IN_A_STORE } from "../growth/in-a-store.js";
import { listedRuns, measureList, PAUSE_MS } from "../growth/list.js";
import { RUN_EVENTS } from "../histories.js";
import { append, event } from "../requests.js";
import { SEARCH_OFF, startOncelog } from "../stores/oncelog.js";
import { startPostgres } from "../stores/postgres.js";

const SIZED = { ...IN_A_RUN, ...IN_A_STORE };
const [WARM_UP, REQUESTS, WINDOW_MS] = [5, 50, 1000];
const STARTS = 3;

export const CASES = [...Object.keys(SIZED), "list"];

export const title = "Costs that could grow";
export const columns = {
  cpuMs: "Server's CPU, ms",
  postgresMs: "PostgreSQL's CPU, ms",
  keptBytes: "Bytes kept",
  ms: "Time, ms",
  slowestMs: "The slowest, ms",
};
export const notes = (bench) => [
  `Each size has a store of its own, with search off, which is filled once. After ${WARM_UP} of ` +
    `warm-up, a figure is the mean of ${REQUESTS} requests from one client, or of those that begin within ` +
    `${WINDOW_MS / 1000} s. What they add stays. A step is its two requests, and new work is its append and its claim.`,
  `A cold load is a new server's first read of the run: the median of ${STARTS} starts. The ` +
    "operating system's page cache stays warm. It includes replaying the events since the last " +
    "snapshot, whose number differs between the sizes.",
  "The bytes kept are those of the events and the entries, snapshots among them, uncompressed. " +
    "They are counted on PostgreSQL, which holds the same ones as RocksDB.",
  "A tenant's feed is read from its start, and its one event comes last. A job is a run that is " +
    "started in a commit of its own, and ended with no lease. One more fact begins just short of " +
    "a run's limit.",
  `The list is \`order=recent\`, asked with pauses of ${PAUSE_MS} ms, on a store of ` +
    `${show(listedRuns(bench) * RUN_EVENTS)} events with search on. The searches are two clients with no ` +
    "pause: one asks for a common word, and one for statistics.",
];

async function open(dir, { config = "", postgres }) {
  fs.mkdirSync(dir);
  const database = postgres && (await startPostgres(dir));
  const start = () => startOncelog(dir, SEARCH_OFF + config, { postgres: database?.url });
  return { database, start, server: await start(), requests: 0 };
}

async function warmFigures(store, { request, keptBytes }) {
  const { server, database } = store;
  const cpu = () => ({
    cpuMs: server.cpuUs() / 1000,
    ...(database && { postgresMs: database.cpuUs() / 1000 }),
  });
  await server.still();
  // Counting the bytes takes CPU too, so it lies outside.
  const before = { ...(keptBytes && { keptBytes: keptBytes() }), ...cpu() };
  const end = performance.now() + WINDOW_MS;
  let requests = 0;
  for (; requests < REQUESTS && performance.now() < end; requests++) await request();
  const after = { ...cpu(), ...(keptBytes && { keptBytes: keptBytes() }) };
  store.requests += requests;
  return Object.fromEntries(
    Object.keys(after).map((name) => [name, (after[name] - before[name]) / requests]),
  );
}

async function coldFigures(store, { request }) {
  const times = [];
  while (times.length < STARTS) {
    await store.server.stop();
    store.server = await store.start();
    // So that the connection, and the first use of the code, are not counted.
    await append(store.server, "warm-up", [event("x.bench", {})]);
    await store.server.send("/v1/runs/warm-up");
    await store.server.still();
    const cpu = store.server.cpuUs();
    await request();
    times.push((store.server.cpuUs() - cpu) / 1000);
  }
  return { cpuMs: median(times) };
}

async function measureSized(bench, dir, record, { work, unit, sizes, cold, prepare, ...setUp }) {
  const smaller = Math.ceil(sizes[0] / bench.shrink);
  const sides = [];
  for (const size of [smaller, (smaller * sizes[1]) / sizes[0]]) {
    const store = await open(path.join(dir, String(size)), setUp);
    const prepared = await prepare(store, size, WARM_UP + REQUESTS * bench.rounds);
    for (; store.requests < WARM_UP; store.requests++) await prepared.request();
    sides.push({ size, store, prepared });
  }
  const samples = [];
  for (let round = 0; round < bench.rounds; round++) {
    for (const { size, store, prepared } of round % 2 ? sides.toReversed() : sides) {
      const figures = await (cold ? coldFigures : warmFigures)(store, prepared);
      samples.push([work, `${show(size)} ${unit}`, round, figures]);
    }
  }
  for (const { store, prepared } of sides) await prepared.check?.(store.requests);
  for (const sample of samples) record(...sample);
}

export async function measure(bench) {
  if (!bench.only.includes("oncelog")) return;
  for (const name of bench.cases) {
    const record = (work, subject, round, figures) =>
      bench.record("growth", subject, work, round, { case: name, ...figures });
    await bench.attempt(`growth, ${name}`, (dir) =>
      name in SIZED
        ? measureSized(bench, dir, record, SIZED[name])
        : measureList(bench, dir, record),
    );
  }
}
