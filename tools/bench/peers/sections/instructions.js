// The server's instructions for an append and for a step, which do not drift as times do.
import { randomBytes } from "node:crypto";
import fs from "node:fs";
import path from "node:path";

import { checkSame, checkStored, sum, text } from "../figures.js";
import { output } from "../processes.js";
import { append, event } from "../requests.js";
import { SEARCH_OFF, startOncelog } from "../stores/oncelog.js";

const [RUNS, WARM_UP, COUNTED] = [32, 12, 20];
const PROFILE = "callgrind.out";
const CALLGRIND = [
  ...["valgrind", "--tool=callgrind", "--instr-atstart=no", "--separate-threads=yes"],
  ...["--compress-strings=no", "--compress-pos=no", `--callgrind-out-file=${PROFILE}`],
];

export const title = "Instructions";
export const columns = {
  network: "Network threads",
  writer: "The writer",
  others: "Other threads",
  sha256: "SHA-256, apart",
};
export const notes = () => [
  `One round under Callgrind, with search off. ${RUNS} runs each send a request at the same time, ` +
    `${COUNTED} times over, after ${WARM_UP} of warm-up. An append and a step's result have 1 KiB. A step ` +
    "is the clients' two requests, with `echo=false`.",
  "The threads' counts leave out the kernel, and SHA-256's block function, whose count depends on " +
    "the processor. That has no symbol, and is taken to be the costliest function of libcrypto.",
  "A network thread is the first, or one that parses HTTP. The writer is the one with `Writer::Commit`.",
];

const freshId = () => randomBytes(16).toString("hex");

const WORKS = {
  "An append": {
    events: 1,
    request: (server, run) =>
      append(server, run, [event("x.bench", { content: text() }, freshId())], 1),
  },
  "A tool step": {
    events: 3,
    async request(server, run, step) {
      const post = (route, body) =>
        server.json(`/v1/runs/${run}/${route}?echo=false`, { epoch: 1, ...body });
      const [call, attempt] = [`step-${step}`, freshId()];
      const intent = { id: call, tool: "tool", input: { step }, repeat: "unsafe" };
      const { execute } = await post("calls", { ...intent, attempt_id: attempt });
      const data = { call, attempt: 1, outcome: "done", value: text() };
      const { calls } = await post("events", {
        events: [event("tool.result", data, `${attempt}:result`)],
      });
      checkSame("A step", [execute, calls[0].state], [true, "done"]);
    },
  },
};

/** Each function's own instructions in one thread's profile, by "OBJECT FUNCTION". */
function ownCosts(file) {
  const costs = new Map();
  let [object, name, ofCall] = ["", "", false];
  const profile = fs.readFileSync(file, "utf8");
  for (const line of profile.split("\n")) {
    if (line.startsWith("ob=")) object = line.slice(3);
    else if (line.startsWith("fn=")) name = `${object} ${line.slice(3)}`;
    else if (/^\d+ \d/.test(line) && !ofCall)
      costs.set(name, (costs.get(name) ?? 0) + Number(line.split(" ")[1]));
    ofCall = line.startsWith("calls=");
  }
  checkSame(
    `The sum of ${file}`,
    sum([...costs.values()]),
    Number(profile.match(/^totals: (\d+)/m)[1]),
  );
  return costs;
}

function roleOf(file, costs) {
  const runs = (pattern) => costs.keys().some((name) => pattern.test(name));
  if (file.endsWith("-01") || runs(/beast::http::.*parser/)) return "network";
  return runs(/Writer::Commit/) ? "writer" : "others";
}

/** The instructions in the `part`th dump, by the names of `columns`. */
function instructions(dir, part) {
  const threads = fs
    .globSync(path.join(dir, `${PROFILE}.${part}-*`))
    .map((file) => ({ file, costs: ownCosts(file) }));
  const [[blockFunction]] = threads
    .flatMap(({ costs }) => [...costs].filter(([name]) => name.includes("/libcrypto.")))
    .sort((a, b) => b[1] - a[1]);
  const totals = { network: 0, writer: 0, others: 0, sha256: 0 };
  for (const { file, costs } of threads) {
    const role = roleOf(file, costs);
    for (const [name, cost] of costs) totals[name === blockFunction ? "sha256" : role] += cost;
  }
  if (totals.writer === 0)
    throw new Error("no thread ran Writer::Commit: is the program stripped?");
  return totals;
}

export async function measure(bench) {
  if (!bench.only.includes("oncelog")) return;
  await bench.attempt("instructions", async (dir) => {
    const server = await startOncelog(dir, SEARCH_OFF, { under: CALLGRIND });
    const control = (option) => output("callgrind_control", [option, server.child.pid]);
    await server.lease(RUNS);
    let step = 0;
    async function repeat(times, { request }) {
      for (const end = step + times; step < end; step++)
        await Promise.all(
          Array.from({ length: RUNS }, (_, i) => request(server, `run-${i}`, step)),
        );
    }
    for (const work of Object.values(WORKS)) await repeat(WARM_UP, work);
    control("--instr=on");
    for (const [i, [name, work]] of Object.entries(WORKS).entries()) {
      const before = await server.metric("oncelog_events_total");
      control("--zero");
      await repeat(COUNTED, work);
      control("--dump");
      const count = COUNTED * RUNS;
      checkStored((await server.metric("oncelog_events_total")) - before, count * work.events);
      const each = Object.entries(instructions(dir, i + 1)).map(([role, all]) => [
        role,
        all / count,
      ]);
      bench.record("instructions", "oncelog", name, 0, Object.fromEntries(each));
    }
  });
}
