// What the Python client adds to a step, and how fast both clients replay.
import path from "node:path";

import { checkSame, checkStored, show, sum } from "../figures.js";
import { INSTALLED, output, outputAsync } from "../processes.js";
import { startOncelog } from "../stores/oncelog.js";

// Debian's, which has the packages of the client's own tests.
const PYTHON = "/usr/bin/python3";
const STEPS = 200;
const script = (name) => path.join(import.meta.dirname, "../clients", name);
const replayed = ({ shrink }) => Math.ceil(10_000 / shrink);

export const title = "Python, and replays";
export const columns = { perSecond: "Steps/s", cpuUs: "Client's CPU for each, µs" };
export const notes = (bench) => [
  `One process of ${output(PYTHON, ["--version"])} makes runs of ${STEPS} steps, one at a time and by each way ` +
    "in turn, after one of warm-up. The tool does nothing and returns 1 KiB; under `AsyncClient` it " +
    "is async. `http.client` sends the same requests on one connection, and parses the replies. " +
    "The store must hold a result for each step.",
  `A run of ${show(replayed(bench))} steps is made once. Each round replays it with a new client, which must ` +
    "get the same values and run no tool. The times include taking and releasing the lease.",
];

async function figuresOf(dir, command, args) {
  const env = { PYTHONPATH: path.join(INSTALLED, "python") };
  return JSON.parse(await outputAsync(dir, command, args, { env }));
}

const rates = ({ steps, seconds, cpuSeconds }) => ({
  perSecond: steps / seconds,
  cpuUs: (cpuSeconds * 1e6) / steps,
});

const done = (server) => server.metric('oncelog_calls_total{state="done"}');

async function measureSteps(bench, dir, round) {
  const server = await startOncelog(dir);
  const args = [script("steps.py"), server.url, "steps", STEPS, bench.seconds];
  const ways = Object.entries(await figuresOf(dir, PYTHON, args));
  checkStored(await done(server), sum(ways.map(([, { executions }]) => STEPS + executions)));
  for (const [way, figures] of ways) {
    checkStored(figures.executions, figures.steps);
    bench.record("python", way, "Python steps", round, rates(figures));
  }
}

const REPLAYERS = {
  Python: (url) => [PYTHON, script("steps.py"), url, "replay"],
  TypeScript: (url) => [process.execPath, script("replay.js"), url],
};

async function measureReplays(bench, dir, language) {
  const [server, steps] = [await startOncelog(dir), replayed(bench)];
  const [command, ...args] = REPLAYERS[language](server.url);
  const [first, ...replays] = await figuresOf(dir, command, [...args, steps, bench.rounds]);
  checkStored(await done(server), steps);
  checkSame("The first run", [first.steps, first.executions], [steps, steps]);
  const work = `A long run in ${language}`;
  bench.record("python", "the first run", work, 0, rates(first));
  for (const [round, replay] of replays.entries()) {
    checkSame("A replay", [replay.steps, replay.executions], [steps, 0]);
    bench.record("python", "a replay", work, round, rates(replay));
  }
}

export async function measure(bench) {
  if (!bench.only.includes("oncelog")) return;
  for (let round = 0; round < bench.rounds; round++)
    await bench.attempt("python, steps", (dir) => measureSteps(bench, dir, round));
  for (const language of Object.keys(REPLAYERS))
    await bench.attempt(`replays, ${language}`, (dir) => measureReplays(bench, dir, language));
}
