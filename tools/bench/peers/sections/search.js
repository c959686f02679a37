// The search index on a large store: what it answers, and what it costs on disk.
import fs from "node:fs";
import path from "node:path";

import { checkSame, checkStored, median, show, sum } from "../figures.js";
import { COMMON_WORD, rareWord, RUN_EVENTS, Writer } from "../histories.js";
import { output, start } from "../processes.js";
import { appender, SEARCH_OFF, startOncelog } from "../stores/oncelog.js";

const SEED = 20260101;
const [WORDS_IN_ROUND, PLACES] = [5, 5];
const PAGE = 100;
const POOL_BYTES = 32 << 20;
const MIB = 2 ** 20;

export const title = "Search and statistics";
export const columns = {
  ms: "Time, ms",
  mib: "MiB",
  perSecond: "Appends/s",
  p99Ms: "p99, ms",
  lag: "Index's lag at the end, events",
  catchUpMs: "Catching up, ms",
};
export const notes = ({ events }) => [
  `The store has ${show(events)} events, in runs of ${RUN_EVENTS}: messages, turns, calls and results over 90 ` +
    "days. Their text is made up from a seed: 200,000 words by Zipf's law, numbers, paths and ids.",
  "It is filled with search off. The rebuild is from the server's spawn until the index has no " +
    "lag, once. The log's size is after `oncelog compact`, and the index's after a clean stop.",
  `Each round has ${WORDS_IN_ROUND} rare words of its own, each in ${PLACES} results, and gives the median. ` +
    "The route is asked first, on an open connection. The times of `oncelog search` and of " +
    "`LC_ALL=C grep -F` on the export include starting the process. The index and the export are " +
    "in the page cache. All three must find the events where the word was put.",
  `The common word's time is for the first ${PAGE} hits, each of which must hold the word. The ` +
    "statistics are by day and model, and must add up to what was written.",
  "An erasure is of one run, after which it must have no hits.",
  "The appends are as in the section on those, in new stores, with search on and off in turn. The " +
    "index passes over the text of `x.bench`; a message is a `user.message` of 1 KiB of such words.",
];

const runName = (number) => `run-${number}`;
const placeOf = ({ run, seq }) => `${run} ${seq}`;
const oncelog = (...words) => output(process.env.ONCELOG, words);

async function timed(work) {
  const began = performance.now();
  const result = await work();
  return [performance.now() - began, result];
}

/** Gives the places of each rare word, and the totals that the statistics must have. */
async function fill(server, runs, words) {
  const writer = new Writer(SEED);
  const places = new Map(words.map((word) => [word, []]));
  const totals = { turns: 0, output: 0, calls: 0, failures: 0 };
  const spacing = Math.floor(runs / PLACES);
  for (let number = 0; number < runs; number++) {
    const planted = words.filter(
      (_, i) => number < spacing * PLACES && (number + i) % spacing === 0,
    );
    const [run, events] = [runName(number), writer.run(number, runs, planted)];
    await server.send(`/v1/runs/${run}/events`, { body: { imported: true, events } });
    for (const word of planted) {
      const seq = events.findIndex(({ data }) => data.content?.includes(word)) + 1;
      places.get(word).push(placeOf({ run, seq }));
    }
    for (const { type, data } of events) {
      totals.turns += type === "model.done";
      totals.output += data.usage?.output ?? 0;
      totals.calls += type === "tool.intent";
      totals.failures += data.outcome === "failed";
    }
  }
  checkStored(await server.metric("oncelog_events_total"), runs * RUN_EVENTS);
  return { places, totals };
}

async function exportAll(server, file) {
  const stdout = fs.openSync(file, "w");
  const words = ["export", "--all", "--url", server.url];
  const [code] = await start(server.dir, process.env.ONCELOG, words, { stdout }).ended;
  fs.fsyncSync(stdout);
  fs.closeSync(stdout);
  if (code !== 0) throw new Error(`oncelog export ended with ${code}`);
}

function finders(server, file) {
  const env = { ...process.env, LC_ALL: "C" };
  return {
    "GET /v1/search": async (word) => (await server.json(`/v1/search?q=${word}`)).hits,
    "oncelog search": (word) =>
      JSON.parse(oncelog("search", word, "--json", "--url", server.url)).hits,
    "grep -F": (word) =>
      output("grep", ["-F", word, file], { env })
        .split("\n")
        .map((line) => JSON.parse(line)),
  };
}

async function rareMs(name, find, words, places) {
  const times = [];
  for (const word of words) {
    const [ms, hits] = await timed(() => find(word));
    checkStored(hits.length, PLACES);
    checkSame(`${name} ${word}`, hits.map(placeOf).sort(), places.get(word).toSorted());
    times.push(ms);
  }
  return median(times);
}

async function commonMs(server) {
  const [ms, { hits }] = await timed(() =>
    server.json(`/v1/search?q=${COMMON_WORD}&limit=${PAGE}`),
  );
  checkStored(new Set(hits.map(placeOf)).size, PAGE);
  for (const { run, seq } of hits) {
    const { events } = await server.json(`/v1/runs/${run}/events?after=${seq - 1}&limit=1`);
    const { content, input } = events[0].data;
    if (!(content ?? input.text).split(/\W/).includes(COMMON_WORD))
      throw new Error(`${run} ${seq} is a hit without the word`);
  }
  return ms;
}

async function statsMs(server, totals) {
  const [ms, { rows }] = await timed(() => server.json("/v1/stats?by=day,model"));
  for (const [name, total] of Object.entries(totals))
    checkSame(`The sum of ${name}`, sum(rows.map((row) => row[name])), total);
  return ms;
}

async function eraseMs(server, run) {
  const body = { reason: "benchmark" };
  const [ms, { erased }] = await timed(() => server.json(`/v1/runs/${run}/erase`, body));
  checkSame(`Erasing ${run}`, erased, true);
  return ms;
}

async function measureStore(bench, dir, record) {
  const runs = bench.events / RUN_EVENTS;
  const words = Array.from({ length: bench.rounds * WORDS_IN_ROUND }, (_, i) => rareWord(i));
  const file = path.join(dir, "export.jsonl");
  let server = await startOncelog(dir, SEARCH_OFF);
  const { places, totals } = await fill(server, runs, words);
  await exportAll(server, file);
  await server.stop();
  oncelog("compact", "--data", server.data);

  const [ms] = await timed(async () => (server = await startOncelog(dir)).indexed());
  await server.stop();
  record("Rebuilding the index", "oncelog", 0, { ms });
  record("On disk", "the log", 0, { mib: server.logBytes() / MIB });
  record("On disk", "the index", 0, { mib: server.indexBytes() / MIB });
  record("On disk", "the export", 0, { mib: fs.statSync(file).size / MIB });

  server = await startOncelog(dir);
  await server.quiet();
  // Counting its lines also brings the export into the page cache.
  checkStored(Number(output("grep", ["-c", "", file])), bench.events);
  for (let round = 0; round < bench.rounds; round++) {
    const own = words.slice(round * WORDS_IN_ROUND, (round + 1) * WORDS_IN_ROUND);
    for (const [name, find] of Object.entries(finders(server, file)))
      record("A rare word", name, round, { ms: await rareMs(name, find, own, places) });
    record("A common word", "GET /v1/search", round, { ms: await commonMs(server) });
    record("Statistics", "GET /v1/stats", round, { ms: await statsMs(server, totals) });
  }

  const hitsIn = async (run) =>
    (await server.json(`/v1/search?q=${COMMON_WORD}&run=${run}&limit=1`)).hits.length;
  const victim = (round, offset) => runName(Math.floor((round * runs) / bench.rounds) + offset);
  for (let round = 0; round < bench.rounds; round++) {
    const run = victim(round, 0);
    checkSame(`A search in ${run}`, await hitsIn(run), 1);
    record("Erasing a run", "search on", round, { ms: await eraseMs(server, run) });
    checkSame(`A search in the erased ${run}`, await hitsIn(run), 0);
  }
  await server.stop();
  server = await startOncelog(dir, SEARCH_OFF);
  for (let round = 0; round < bench.rounds; round++)
    record("Erasing a run", "search off", round, { ms: await eraseMs(server, victim(round, 1)) });
}

function prose() {
  const [writer, pieces] = [new Writer(SEED), []];
  for (let bytes = 0; bytes < POOL_BYTES; bytes += pieces.at(-1).length)
    pieces.push(writer.text(1000));
  return pieces.join(" ");
}

async function appendFigures(bench, dir, clients, searching, payload) {
  const config = searching ? "" : SEARCH_OFF;
  const { server, load, check } = await appender(dir, clients, { config, ...payload });
  load(1);
  await server.indexed();
  const figures = load(bench.seconds);
  if (searching) {
    figures.lag = await server.metric("oncelog_search_lag");
    [figures.catchUpMs] = await timed(() => server.indexed());
  }
  await check();
  return figures;
}

export async function measure(bench) {
  if (!bench.only.includes("oncelog")) return;
  const record = (work, subject, round, figures) =>
    bench.record("search", subject, work, round, figures);
  await bench.attempt("search", (dir) => measureStore(bench, dir, record));

  const payloads = { Messages: { type: "user.message", pool: prose() }, "`x.bench`": {} };
  for (const [kind, payload] of Object.entries(payloads)) {
    for (const clients of [64, 1]) {
      const work = `${kind}, ${clients} ${clients === 1 ? "client" : "clients"}`;
      for (const [round, name] of bench.turns(["oncelog:on", "oncelog:off"])) {
        const subject = name.replace("oncelog:", "search ");
        await bench.attempt(`${work}, ${subject}`, async (dir) => {
          const searching = name === "oncelog:on";
          record(
            work,
            subject,
            round,
            await appendFigures(bench, dir, clients, searching, payload),
          );
        });
      }
    }
  }
}
