// Costs that could grow with the past of one run.
import { randomUUID } from "node:crypto";

import { checkSame, checkStored, text } from "../figures.js";
import { append, appendMany, appendToMany, event, release, resume } from "../requests.js";
import { sideBySide } from "../timing.js";

const RUN = "long";
const FACTS_MAX = 10_000;
const CHILDREN_AT_ONCE = 100;
const USAGE = { input: 10, output: 3 };

const view = (server, run) => server.json(`/v1/runs/${run}`);
const messagesOf = async (server, run) =>
  (await server.json(`/v1/runs/${run}/transcript`)).messages;
const factsOf = async (server) => (await server.json(`/v1/runs/${RUN}/facts`)).facts;

const message = () => event("user.message", { content: text(120) });
const fact = () => event("fact.recorded", { name: text(12), value: 1, source: "bench" });
const turn = () => [
  event("model.request", {}),
  event("model.output", { content: text(120) }),
  event("model.done", { stop: "end", usage: USAGE }),
];

function abandonedCall() {
  const call = randomUUID();
  return [
    event("tool.intent", { tool: "pay", input: { call } }, call),
    event("tool.call", { call }),
    event("tool.result", { call, attempt: 1, outcome: "unknown" }),
    event("tool.settled", { call, attempt: 1, outcome: "abandoned" }),
  ];
}

/** The request that is a tool step under `lease`. */
const stepIn = (server, { run, epoch }) => ({
  async request() {
    const call = randomUUID();
    const step = { epoch, id: call, attempt_id: randomUUID(), tool: "pay", input: { call } };
    checkSame("A step's execute", (await server.json(`/v1/runs/${run}/calls`, step)).execute, true);
    const result = event("tool.result", { call, attempt: 1, outcome: "done", value: "ok" });
    const { calls } = await append(server, run, [result], epoch);
    checkSame("A step's state", calls[0].state, "done");
  },
});

// Each fills RUN, and gives its lease.
async function withFacts(server, size) {
  const lease = await resume(server, RUN);
  await appendMany(server, lease, size, () => [fact()]);
  checkStored((await factsOf(server)).length, size);
  return lease;
}

async function withMessages(server, size) {
  const lease = await resume(server, RUN);
  await appendMany(server, lease, size, () => [message()]);
  checkStored((await messagesOf(server, RUN)).length, size);
  return lease;
}

async function withAbandoned(server, size) {
  const lease = await resume(server, RUN);
  await appendMany(server, lease, size, abandonedCall);
  checkStored(await server.metric('oncelog_calls_total{state="abandoned"}'), size);
  return lease;
}

const coldLoad = (unit, fill) => ({
  work: `A cold load, by ${unit}`,
  unit,
  sizes: [1000, 10_000],
  cold: true,
  async prepare(store, size) {
    // A start would load a run with an open lease.
    await release(store.server, await fill(store.server, size));
    const { version } = await view(store.server, RUN);
    return { request: async () => checkStored((await view(store.server, RUN)).version, version) };
  },
});

export const CASES = {
  fork: {
    work: "A step in a fork",
    unit: "turns in its origin",
    sizes: [1000, 10_000],
    async prepare({ server }, size) {
      await appendMany(server, await resume(server, RUN), size, () => [message(), ...turn()]);
      await server.json(`/v1/runs/${RUN}/fork`, { run: "fork" });
      checkStored((await messagesOf(server, "fork")).length, 2 * size);
      return stepIn(server, await resume(server, "fork"));
    },
  },

  budget: {
    work: "A step under a budget",
    unit: "ended children",
    sizes: [500, 5000],
    async prepare({ server }, size) {
      const lease = await resume(server, RUN);
      const { epoch } = lease;
      for (let made = 0; made < size; made += CHILDREN_AT_ONCE) {
        const intents = Array.from({ length: Math.min(CHILDREN_AT_ONCE, size - made) }, (_, i) =>
          event("tool.intent", { tool: "delegate", input: made + i }),
        );
        await append(server, RUN, intents, epoch);
        const children = [];
        await sideBySide(intents.length, 16, async (i) => {
          const target = `/v1/runs/${RUN}/calls/${intents[i].id}/child`;
          children.push((await server.json(target, { epoch, content: "Go." })).child);
        });
        await appendToMany(server, children.length, (i) => [
          children[i],
          [...turn(), event("run.ended", { outcome: "completed" })],
        ]);
      }
      const limit = (tokens) =>
        append(server, RUN, [event("run.configured", { policy: { max_tokens: tokens } })]);
      const spent = size * (USAGE.input + USAGE.output);
      await limit(spent + 1);
      const { request } = stepIn(server, lease);
      async function check() {
        await limit(spent);
        const refusal = await request().then(String, String);
        if (!refusal.includes("over_budget")) throw new Error("the budget left out some children");
      }
      return { request, check };
    },
  },

  snapshots: {
    work: "A message and a compaction, on PostgreSQL",
    unit: "facts",
    sizes: [1000, 10_000],
    postgres: true,
    async prepare({ server, database }, size) {
      const { epoch } = await withFacts(server, size);
      const total = (column, table) =>
        `(SELECT sum(octet_length(${column})) FROM oncelog.${table})`;
      return {
        async request() {
          const { version: through } = await append(server, RUN, [message()]);
          await append(server, RUN, [event("compaction", { through, summary: "So far." })], epoch);
        },
        keptBytes: () =>
          Number(database.sql(`SELECT ${total("value", "entries")} + ${total("body", "events")}`)),
        check: async () => checkStored((await messagesOf(server, RUN)).length, 1),
      };
    },
  },

  "cold-facts": coldLoad("facts", withFacts),
  "cold-abandoned": coldLoad("abandoned calls", withAbandoned),
  "cold-messages": coldLoad("messages", withMessages),

  fact: {
    work: "One more fact",
    unit: "facts",
    sizes: [1000, 10_000],
    async prepare({ server }, size, requestsAtMost) {
      const first = Math.min(size, FACTS_MAX - requestsAtMost);
      await withFacts(server, first);
      return {
        request: () => append(server, RUN, [fact()]),
        check: async (requests) => checkStored((await factsOf(server)).length, first + requests),
      };
    },
  },

  abandoned: {
    work: "One more step",
    unit: "abandoned calls",
    sizes: [1000, 10_000],
    prepare: async ({ server }, size) => stepIn(server, await withAbandoned(server, size)),
  },
};
