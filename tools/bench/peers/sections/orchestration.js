// What waiting runs, triggers, embeddings and unchanged files cost.
import { randomUUID } from "node:crypto";
import fs from "node:fs";
import path from "node:path";

import { checkStored, median, p99, show, sum, text } from "../figures.js";
import { output } from "../processes.js";
import { append, appendToMany, event, listed } from "../requests.js";
import { startOncelog } from "../stores/oncelog.js";
import { idle, series, sideBySide, timed } from "../timing.js";

const FEW_RUNS = 100;
// A block of claims takes this many, which is also how many runs have the rare label.
const BLOCK = 10;
const BLOCKS = 20;
const DIMENSIONS = 1536;
const [ADDS, APPENDS] = [31, 500];

const sizes = ({ shrink }) => ({
  waiting: 2 * Math.ceil(50_000 / shrink),
  triggers: Math.ceil(10_000 / shrink),
  tasks: Math.ceil(10_000 / shrink),
  files: Math.ceil(10_000 / shrink),
});

export const title = "Orchestration";
export const columns = {
  ms: "Time, ms",
  p99Ms: "p99, ms",
  cpuMs: "Server's CPU, ms",
  uploaded: "Files uploaded",
};
export function notes(bench) {
  const { waiting, triggers, tasks, files } = sizes(bench);
  return [
    `The full store has ${show(waiting)} waiting runs, half ready to claim and half awaiting approval, ` +
      `and ${show(triggers)} triggers that are not due: a third each of \`every_ms\`, \`cron\` and \`on\`. ` +
      `The small store has ${FEW_RUNS} ready runs. In both, the newest ${BLOCK} have the rare label.`,
    `One client makes ${BLOCKS * BLOCK} claims of each kind, in blocks of ${BLOCK} that alternate between the ` +
      "stores. After each block, new runs replace those claimed. Time is the median, and CPU the mean.",
    `A task is added, with its sync, to a run that has ${show(tasks)} random embeddings of ${show(DIMENSIONS)} ` +
      `numbers: the median of ${ADDS}. The read is \`memchr\` over as many float32. A repeated embedding must be refused. ` +
      `Another run takes ${APPENDS} appends, alone and while tasks are added without a pause. Every task stays, so the embeddings grow a little with each round.`,
    `A checkpoint is the whole \`oncelog checkpoint\` process, on ${show(files)} files of 1 KiB in the page cache.`,
  ];
}

const ready = (pool) => [
  event("run.configured", { labels: { pool } }),
  event("user.message", { content: "Go." }),
];
const awaiting = () => [
  event("run.configured", { labels: { pool: "common" } }),
  event("tool.intent", { tool: "pay", input: {}, approval: true }),
];

const begin = (server, count, events) =>
  appendToMany(server, count, () => [randomUUID(), events()]);

async function store(dir, { readyRuns, awaitingRuns = 0, triggers = 0 }) {
  fs.mkdirSync(dir);
  const server = await startOncelog(dir);
  await begin(server, awaitingRuns, awaiting);
  await begin(server, readyRuns - BLOCK, () => ready("common"));
  await begin(server, BLOCK, () => ready("rare"));
  const farMonth = ((new Date().getMonth() + 6) % 12) + 1;
  await sideBySide(triggers, 64, (i) => {
    const when = [
      { every_ms: 86_400_000 + i },
      { cron: `${i % 60} 9 * ${farMonth} *`, tz: "America/New_York" },
      { on: { type: "run.ended", labels: { team: `team-${i}` } } },
    ][i % 3];
    const body = { run: `triggered-${i}`, content: "Go.", ...when };
    return server.send(`/v1/triggers/trigger-${i}`, { method: "PUT", body });
  });
  if (awaitingRuns > 0)
    checkStored((await listed(server, "/v1/approvals", "calls")).length, awaitingRuns);
  if (triggers > 0)
    checkStored((await listed(server, "/v1/triggers", "triggers")).length, triggers);
  await server.quiet();
  return server;
}

// A claim that finds nothing is a 204, which throws.
async function claimBlock(server, labels) {
  const [cpu, claimed] = [server.cpuUs(), []];
  const claim = async () =>
    claimed.push(await server.json("/v1/claim", { worker: "bench", labels }));
  const times = await series(BLOCK, claim);
  const cpuUs = server.cpuUs() - cpu;
  checkStored(new Set(claimed.map(({ run }) => run)).size, BLOCK);
  const replace = async ({ run, epoch, labels: { pool } }) => {
    if (labels && pool !== labels.pool) throw new Error(`${run} lacks the label that was claimed`);
    const events = [event("run.ended", { outcome: "completed" })];
    await server.send(`/v1/runs/${run}/events`, { body: { epoch, events } });
    await append(server, randomUUID(), ready(pool));
  };
  await Promise.all(claimed.map(replace));
  // Or the indexing of these would fall in the next block.
  await server.indexed();
  return { times, cpuUs };
}

async function measureWaiting(bench, dir, record) {
  const { waiting, triggers } = sizes(bench);
  const full = { readyRuns: waiting / 2, awaitingRuns: waiting / 2, triggers };
  const stores = [
    ["small store", await store(path.join(dir, "small"), { readyRuns: FEW_RUNS })],
    ["full store", await store(path.join(dir, "full"), full)],
  ];
  for (const [, server] of stores) await claimBlock(server);
  for (let round = 0; round < bench.rounds; round++) {
    const idles = await Promise.all(stores.map(([, server]) => idle(server, bench.seconds)));
    stores.forEach(([name], i) => record(`Idle, ${name}`, round, idles[i]));
    for (const [kind, labels] of [["A claim"], ["A claim by a rare label", { pool: "rare" }]]) {
      const blocks = stores.map(() => []);
      for (let block = 0; block < BLOCKS; block++)
        for (const [i, [, server]] of stores.entries())
          blocks[i].push(await claimBlock(server, labels));
      for (const [i, [name]] of stores.entries()) {
        const times = blocks[i].flatMap(({ times }) => times);
        const cpuMs = sum(blocks[i].map(({ cpuUs }) => cpuUs)) / 1000 / times.length;
        record(`${kind}, ${name}`, round, { ms: median(times), p99Ms: p99(times), cpuMs });
      }
    }
  }
}

const embedding = () =>
  Array.from({ length: DIMENSIONS }, () => Math.round(2e4 * Math.random() - 1e4) / 1e4);
const task = (numbers, anyway) =>
  event("task.added", { task: randomUUID(), title: randomUUID(), embedding: numbers, anyway });

async function measureTasks(bench, dir, record) {
  const { tasks } = sizes(bench);
  const server = await startOncelog(dir);
  const known = embedding();
  for (let made = 0; made < tasks; made += 100) {
    const fill = (_, i) => task(made + i === tasks - 1 ? known : embedding(), true);
    await append(server, "plan", Array.from({ length: Math.min(100, tasks - made) }, fill));
  }
  const refusal = await append(server, "plan", [task(known)]).then(String, String);
  if (!refusal.includes("duplicate_task")) throw new Error("a repeated embedding was not refused");
  await server.quiet();

  const memory = Buffer.from(new Float32Array(tasks * DIMENSIONS).fill(1).buffer);
  // No float holds this byte, so the search reads them all.
  const read = () => memory.indexOf(0xff);
  const other = async () => {
    const times = await series(APPENDS, () =>
      append(server, "other", [event("x.bench", { content: text() })]),
    );
    return { ms: median(times), p99Ms: p99(times) };
  };
  async function adds(runOf) {
    const [events, cpu] = [Array.from({ length: ADDS }, () => task(embedding())), server.cpuUs()];
    const times = await series(ADDS, () => append(server, runOf(), [events.pop()]));
    return { ms: median(times), cpuMs: (server.cpuUs() - cpu) / 1000 / ADDS };
  }
  for (let round = 0; round < bench.rounds; round++) {
    record("Reading the embeddings from memory", round, { ms: median(await series(ADDS, read)) });
    record("Adding a task, new run", round, await adds(randomUUID));
    record("Adding a task, among the embeddings", round, await adds(() => "plan"));
    record("Another run's append, alone", round, await other());
    let done = false;
    const adding = async () => {
      while (!done) await append(server, "plan", [task(embedding())]);
    };
    const [meanwhile] = await Promise.all([other().finally(() => (done = true)), adding()]);
    record("Another run's append, meanwhile", round, meanwhile);
  }
}

async function measureCheckpoints(bench, dir, record) {
  const { files } = sizes(bench);
  const server = await startOncelog(dir);
  const tree = path.join(dir, "tree");
  for (let i = 0; i < files; i++) {
    fs.mkdirSync(path.join(tree, `dir-${i % 100}`), { recursive: true });
    fs.writeFileSync(path.join(tree, `dir-${i % 100}`, `file-${i}`), text());
  }
  output("sync", ["--file-system", tree]);
  await append(server, "files", ready("common"));
  async function checkpoint() {
    const [events, cpu] = [await server.metric("oncelog_events_total"), server.cpuUs()];
    const words = ["checkpoint", "files", "--dir", tree, "--url", server.url, "--json"];
    let said;
    const ms = await timed(() => (said = JSON.parse(output(process.env.ONCELOG, words))));
    const cpuMs = (server.cpuUs() - cpu) / 1000;
    checkStored(said.files, files);
    // With no upload, the server has written the checkpoint and nothing else.
    const written = (await server.metric("oncelog_events_total")) - events;
    checkStored(written, said.uploaded + 1, said.uploaded === 0 ? 1 : Infinity);
    return { ms, cpuMs, uploaded: said.uploaded, files };
  }
  record("A first checkpoint", 0, await checkpoint());
  for (let round = 0; round < bench.rounds; round++)
    record("A checkpoint of the unchanged tree", round, await checkpoint());
}

export async function measure(bench) {
  if (!bench.only.includes("oncelog")) return;
  const record = (work, round, figures) =>
    bench.record("orchestration", "oncelog", work, round, figures);
  for (const part of [measureWaiting, measureTasks, measureCheckpoints])
    await bench.attempt(`orchestration: ${part.name}`, (dir) => part(bench, dir, record));
}
