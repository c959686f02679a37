// The benchmark's entry, which tools/bench/run starts inside the network namespace.
//
// A section exports `title`, `columns` (a figure's name to its heading), `notes(bench)` and
// `measure(bench)`. It reports samples with `bench.record`, and does its work in `bench.attempt`.
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { inspect, parseArgs } from "node:util";

import { chart } from "./chart.js";
import { RUN_EVENTS } from "./histories.js";
import { INSTALLED, output, stopAll } from "./processes.js";
import { markdown } from "./report.js";
import { CASES } from "./sections/growth.js";

const SECTIONS = `appends postgres feed steps python instructions kills resume scale live growth
  erasure orchestration waits search size`.split(/\s+/);
const PEERS = "oncelog disk redis postgres restate dbos langgraph temporal pi".split(" ");
const IN_MEMORY = ["tmpfs", "ramfs"];

function refuse(why) {
  console.error(`tools/bench/run: ${why}; see --help`);
  process.exit(2);
}

function readOptions() {
  const string = (fallback) => ({ type: "string", default: fallback });
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: {
      rounds: string("3"),
      seconds: string("3"),
      shrink: string("1"),
      events: string("1000000"),
      only: string(PEERS.join()),
      cases: string(CASES.join()),
      histories: string(),
      json: string(path.join(INSTALLED, "results.json")),
      chart: string(),
      scratch: string("/var/tmp"),
    },
  });
  for (const name of ["rounds", "seconds", "shrink", "events"]) {
    if (!/^[1-9]\d*$/.test(values[name])) refuse(`--${name} takes a whole number from 1`);
    values[name] = Number(values[name]);
  }
  for (const name of ["histories", "json", "chart", "scratch"]) {
    if (values[name] === undefined) continue;
    values[name] = path.resolve(values[name]);
    const dir = ["json", "chart"].includes(name) ? path.dirname(values[name]) : values[name];
    if (!fs.statSync(dir).isDirectory()) refuse(`${dir} is no directory`);
  }
  if (values.shrink > 1000) refuse("--shrink takes at most 1000");
  // `search` erases two runs in each round, and puts each rare word in five.
  const fewest = RUN_EVENTS * Math.max(5, 2 * values.rounds);
  if (values.events % RUN_EVENTS !== 0 || values.events < fewest)
    refuse(`--events takes a multiple of ${RUN_EVENTS} from ${fewest}`);
  const only = values.only.split(",");
  for (const name of only) if (!PEERS.includes(name)) refuse(`there is no peer ${name}`);
  const cases = values.cases.split(",");
  for (const name of cases) if (!CASES.includes(name)) refuse(`there is no case ${name}`);
  for (const name of positionals)
    if (!SECTIONS.includes(name)) refuse(`there is no section ${name}`);
  const sections = SECTIONS.filter((name) => !positionals.length || positionals.includes(name));
  return { ...values, only, cases, sections };
}

let options;
try {
  options = readOptions();
} catch (error) {
  refuse(error.message);
}
const fileSystem = output("findmnt", ["-no", "FSTYPE", "-T", options.scratch]).split("\n").at(-1);
if (IN_MEMORY.includes(fileSystem)) refuse(`${options.scratch} is in memory, where a sync is free`);
// Restate asks GitHub for its latest release even with telemetry off.
if (Object.values(os.networkInterfaces()).some((list) => list.some(({ internal }) => !internal)))
  refuse("this runs only in a loopback-only network namespace");

const scratch = fs.mkdtempSync(path.join(options.scratch, "oncelog-bench-"));
fs.chmodSync(scratch, 0o755);
process.on("exit", () => fs.rmSync(scratch, { recursive: true, force: true, maxRetries: 5 }));
process.env.HOME = process.env.TMPDIR = scratch;

const results = {
  machine: {
    oncelog: output(process.env.ONCELOG, ["--version"]),
    cores: os.availableParallelism(),
    cpu: os.cpus()[0].model,
    memoryGiB: Math.round(os.totalmem() / 2 ** 30),
    fileSystem,
    node: process.version,
    load: os.loadavg()[0],
  },
  rounds: options.rounds,
  seconds: options.seconds,
  sections: {},
  samples: [],
  failures: [],
};

const bench = {
  ...options,
  samples: results.samples,

  /** Yields [round, name] for the names that --only admits. Each round begins one name later. */
  *turns(names, rounds = options.rounds) {
    const chosen = names.filter((name) => options.only.includes(name.split(":")[0]));
    for (let round = 0; round < rounds; round++)
      for (let i = 0; i < chosen.length; i++) yield [round, chosen[(i + round) % chosen.length]];
  },

  record(section, subject, work, round, figures) {
    const sample = { section, subject, work, round, ...figures };
    console.error(JSON.stringify(sample, (_, x) => (x?.toFixed ? Number(x.toFixed(3)) : x)));
    results.samples.push({ ...sample, load: os.loadavg()[0] });
  },

  /** Gives `work` a fresh directory, and ends what it started. A failure stops nothing else. */
  async attempt(what, work) {
    const dir = fs.mkdtempSync(path.join(scratch, "work-"));
    fs.chmodSync(dir, 0o755);
    fs.writeFileSync(path.join(dir, "log"), "");
    try {
      await work(dir);
    } catch (error) {
      const log = fs.readFileSync(path.join(dir, "log"), "utf8").slice(-3000);
      console.error(`${what} failed: ${inspect(error).slice(0, 3000)}\n${log}`);
      results.failures.push({ what, error: error.stderr?.trim() || error.message });
    }
    await stopAll();
    fs.rmSync(dir, { recursive: true, maxRetries: 5 });
    // What this one left unwritten must not slow the next one's syncs.
    output("sync", ["--file-system", scratch]);
  },
};

for (const name of options.sections) {
  const { title, columns, notes, measure } = await import(`./sections/${name}.js`);
  const began = performance.now();
  await measure(bench);
  const took = Math.round((performance.now() - began) / 1000);
  console.error(`${name} took ${took} s`);
  results.sections[name] = { title, columns, notes: notes(bench), took };
  fs.writeFileSync(options.json, JSON.stringify(results, null, 1) + "\n");
}
console.log(markdown(results));
if (options.chart) fs.writeFileSync(options.chart, chart(results.samples));
process.exit(results.failures.length > 0 ? 1 : 0);
