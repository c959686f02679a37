// How long the list of runs waits for the other users of the search index.
import { checkSame, checkStored, median } from "../figures.js";
import { COMMON_WORD, Writer } from "../histories.js";
import { sleep } from "../processes.js";
import { startOncelog } from "../stores/oncelog.js";
import { timed } from "../timing.js";

const SEED = 20260101;
const PAGE = 5;
export const PAUSE_MS = 5;
const WINDOW_MS = 1000;

/** Each round erases one. */
export const listedRuns = ({ shrink, rounds }) => Math.max(Math.ceil(500 / shrink), PAGE + rounds);

/** Lists again and again, until `work` is done. */
async function listDuring(server, work) {
  const times = [];
  let done = false;
  async function list() {
    const { runs } = await server.json(`/v1/runs?order=recent&limit=${PAGE}`);
    checkStored(runs.length, PAGE);
  }
  async function lists() {
    for (; !done; await sleep(PAUSE_MS)) times.push(await timed(list));
  }
  await Promise.all([work.finally(() => (done = true)), lists()]);
  return { ms: median(times), slowestMs: Math.max(...times) };
}

async function search(server, target, items) {
  for (const end = performance.now() + WINDOW_MS; performance.now() < end;)
    checkStored((await server.json(target))[items].length, 1, Infinity);
}

export async function measureList(bench, dir, record) {
  const [server, writer, runs] = [await startOncelog(dir), new Writer(SEED), listedRuns(bench)];
  for (let number = 0; number < runs; number++) {
    const body = { imported: true, events: writer.run(number, runs, []) };
    await server.send(`/v1/runs/run-${number}/events`, { body });
  }
  await server.quiet();
  const meanwhile = {
    alone: () => sleep(WINDOW_MS / 2),
    "during searches": () =>
      Promise.all([
        search(server, `/v1/search?q=${COMMON_WORD}&limit=100`, "hits"),
        search(server, "/v1/stats?by=day,model", "rows"),
      ]),
    async "during an erasure"(round) {
      const { erased } = await server.json(`/v1/runs/run-${round}/erase`, { reason: "benchmark" });
      checkSame("The erasure", erased, true);
    },
  };
  for (let round = 0; round < bench.rounds; round++) {
    for (const [subject, work] of Object.entries(meanwhile))
      record("The list of runs", subject, round, await listDuring(server, work(round)));
  }
}
