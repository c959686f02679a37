// What a long conversation costs that has never been compacted.
import { randomUUID } from "node:crypto";

import { checkStored, median, show, sum, text } from "../figures.js";
import { event } from "../requests.js";
import { SEARCH_OFF, startOncelog } from "../stores/oncelog.js";

const [SHORT, LONG] = [400, 40_000];
const TURNS_IN_BATCH = 100;
const [BLOCKS, APPENDS_IN_BLOCK] = [20, 100];
const RENDERINGS = 9;

export const title = "Live messages";
export const columns = {
  appendUs: "An append, µs",
  cpuUs: "Server's CPU for it, µs",
  renderNs: "Rendering, ns for each byte",
};
export const notes = () => [
  "A run is made of turns with one call and a result of 200 bytes, which are two messages each.",
  `One client adds ${show(BLOCKS * APPENDS_IN_BLOCK)} user messages to the long run, in blocks of ` +
    `${APPENDS_IN_BLOCK}. Between those, a block goes to a run that is new each time. The figures are ` +
    "means, so that they include snapshots. What a round adds stays for the next.",
  "Search is off, since the CPU that its index spends on one block would count towards the next.",
  `A rendering is a read of the transcript in Anthropic's format: the median of ${RENDERINGS}.`,
];

function turn() {
  const call = randomUUID();
  return [
    event("model.request", {}),
    event("model.output", { content: "One more step." }),
    event("tool.intent", { tool: "bench", input: {} }, call),
    event("model.done", { stop: "tools" }),
    event("tool.call", { call }),
    event("tool.result", { call, attempt: 1, outcome: "done", content: text(200) }),
  ];
}

async function checkMessages(server, run, count) {
  checkStored((await server.json(`/v1/runs/${run}/transcript`)).messages.length, count);
}

async function build(server, run, messages) {
  for (let made = 0; made < messages; made += 2 * TURNS_IN_BATCH) {
    const events = Array.from({ length: TURNS_IN_BATCH }, turn).flat();
    await server.send(`/v1/runs/${run}/events`, { body: { events } });
  }
  await checkMessages(server, run, messages);
}

async function renderNs(server, run) {
  const times = [];
  while (times.length < RENDERINGS) {
    const began = performance.now();
    const { chunks } = await server.send(`/v1/runs/${run}/transcript?format=anthropic`);
    times.push(((performance.now() - began) * 1e6) / sum(chunks.map(({ length }) => length)));
  }
  return median(times);
}

async function appendBlock(server, run) {
  const [cpu, began] = [server.cpuUs(), performance.now()];
  for (let i = 0; i < APPENDS_IN_BLOCK; i++) {
    const events = [event("user.message", { content: text(200) })];
    await server.send(`/v1/runs/${run}/events`, { body: { events } });
  }
  return { us: (performance.now() - began) * 1000, cpu: server.cpuUs() - cpu };
}

const means = (blocks) => ({
  appendUs: sum(blocks.map(({ us }) => us)) / (BLOCKS * APPENDS_IN_BLOCK),
  cpuUs: sum(blocks.map(({ cpu }) => cpu)) / (BLOCKS * APPENDS_IN_BLOCK),
});

export async function measure(bench) {
  if (!bench.only.includes("oncelog")) return;
  await bench.attempt("live", async (dir) => {
    const server = await startOncelog(dir, SEARCH_OFF);
    await build(server, "short", SHORT);
    await build(server, "long", LONG);
    await server.quiet();
    for (let round = 0; round < bench.rounds; round++) {
      const [short, long] = [await renderNs(server, "short"), await renderNs(server, "long")];

      for (let i = 0; i < 5; i++) await appendBlock(server, "warm-up");
      const [toNew, toLong] = [[], []];
      for (let block = 0; block < BLOCKS; block++) {
        toNew.push(await appendBlock(server, `new-${round}-${block}`));
        toLong.push(await appendBlock(server, "long"));
      }
      await checkMessages(server, "long", LONG + (round + 1) * BLOCKS * APPENDS_IN_BLOCK);

      const record = (work, figures) => bench.record("live", "oncelog", work, round, figures);
      record("a new run", means(toNew));
      record(`${show(SHORT)} messages`, { renderNs: short });
      record(`${show(LONG)} messages`, { ...means(toLong), renderNs: long });
    }
  });
}
