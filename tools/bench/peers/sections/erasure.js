// What erasing a small run costs, as the store around it grows.
import { randomUUID } from "node:crypto";

import { checkStored, show, text } from "../figures.js";
import { append, event } from "../requests.js";
import { SEARCH_OFF, startOncelog } from "../stores/oncelog.js";
import { sideBySide, timed } from "../timing.js";

const SIZES_MB = [24, 241, 2500];
// Each is a number of events, and the bytes of each.
const [VICTIM, OTHER] = [
  [100, 1000],
  [125, 8000],
];
const TOGETHER = 10;
const ALONE = ["The first erasure", "The second", "The third"];
const reason = "benchmark";

export const title = "Erasure";
export const columns = {
  writtenMB: "Written, MB",
  ms: "Time, ms",
  storeMB: "The store before, MB",
};
export const notes = () => [
  "One round, with search off. One store grows through the sizes, by runs of 1 MB of random " +
    "base64 with random ids. The runs that are erased have 100 KB, and are written at even " +
    "intervals among those. The oldest goes first.",
  "The time is until the reply. The bytes are the server's `write_bytes`, until it has stopped " +
    "compacting. Each erased run must then answer 410, and every other must have its events.",
];

async function write(server, [count, bytes]) {
  const run = randomUUID();
  const events = Array.from({ length: count }, () => event("x.bench", { content: text(bytes) }));
  await append(server, run, events);
  return run;
}

/** Adds to `others` until there are `count`, and gives the runs to erase. */
async function grow(server, others, count) {
  const [victims, wanted, from] = [[], ALONE.length + TOGETHER, others.length];
  while (victims.length < wanted) {
    victims.push(await write(server, VICTIM));
    const due = from + Math.round(((count - from) * victims.length) / wanted);
    await sideBySide(due - others.length, 4, async () => others.push(await write(server, OTHER)));
  }
  return victims;
}

async function settle(server) {
  await server.still();
  await server.quiet();
}

async function erasure(server, runs, request) {
  const [storeMB, before] = [server.bytes() / 1e6, server.writtenBytes()];
  const ms = await timed(request);
  await settle(server);
  const writtenMB = (server.writtenBytes() - before) / 1e6;
  for (const run of runs) await server.send(`/v1/runs/${run}`, { status: 410 });
  return { writtenMB, ms, storeMB };
}

export async function measure(bench) {
  if (!bench.only.includes("oncelog")) return;
  await bench.attempt("erasure", async (dir) => {
    const [server, others] = [await startOncelog(dir, SEARCH_OFF), []];
    for (const size of new Set(SIZES_MB.map((mb) => Math.ceil(mb / bench.shrink)))) {
      const record = (work, figures) =>
        bench.record("erasure", `${show(size)} MB`, work, 0, figures);
      const runs = await grow(server, others, size);
      await settle(server);
      for (const work of ALONE) {
        const run = runs.shift();
        record(
          work,
          await erasure(server, [run], () => server.json(`/v1/runs/${run}/erase`, { reason })),
        );
      }
      const together = () => server.json("/v1/erase", { runs, reason });
      record(`${TOGETHER} runs in one request`, await erasure(server, runs, together));
    }
    for (const run of others) {
      const { events } = await server.json(`/v1/runs/${run}/events?after=${OTHER[0] - 1}`);
      checkStored(events.length, 1);
    }
  });
}
