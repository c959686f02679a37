// Costs that could grow with the other runs and workers of a store.
import { createHash, randomUUID } from "node:crypto";
import { EventEmitter, once } from "node:events";

import pg from "pg";

import { checkSame, checkStored } from "../figures.js";
import { until } from "../processes.js";
import { append, appendToMany, event, HOUR_MS, listed, resume } from "../requests.js";
import { sideBySide } from "../timing.js";

const WAIT_MS_MAX = 300_000;

// A tenant's secret is its name.
const TENANTS = ["a", "b"]
  .map((name) => {
    const sha256 = createHash("sha256").update(name).digest("hex");
    return `[tokens.${name}]\nsha256 = "${sha256}"\nscopes = ["read", "write"]\nruns = "${name}-"\n`;
  })
  .join("");

const started = (labels) => [event("run.started", { labels })];

/** The request that is a claim with no work. Its check gives it some. */
const emptyClaim = (server) => ({
  request: () => server.send("/v1/claim", { body: { worker: "bench" }, status: 204 }),
  async check() {
    await append(server, "b-1", started());
    checkSame("A claim", (await server.json("/v1/claim", { worker: "bench" })).run, "b-1");
  },
});

/** Fills the store as the tenant a, and leaves `server` acting as the tenant b. */
async function behindTenant(server, size) {
  server.token = "a";
  await appendToMany(server, size, (i) => [`a-${i}`, started()]);
  checkStored((await listed(server, "/v1/runs", "runs")).length, size);
  server.token = "b";
}

/** A claim waits in each of `pools`. One that gets a run is sent again, as a worker would. */
async function newWork(server, pools) {
  const workers = new EventEmitter();
  const [begun, claimed] = [[], []];
  let failure;
  async function work(pool, i) {
    const claim = { worker: `bench-${i}`, labels: { pool }, ttl_ms: HOUR_MS, wait_ms: WAIT_MS_MAX };
    for (;;) {
      claimed.push((await server.json("/v1/claim", claim)).run);
      workers.emit("claimed");
    }
  }
  pools.forEach((pool, i) => work(pool, i).catch((error) => (failure = error)));
  await until("the claims' connections", () => server.sockets() > pools.length);
  return {
    async request() {
      begun.push(randomUUID());
      await Promise.all([
        once(workers, "claimed", { signal: AbortSignal.timeout(60_000) }),
        append(server, begun.at(-1), started({ pool: "ours" })),
      ]);
      // The other claims may be woken after this one's reply.
      await server.still(5);
    },
    check() {
      if (failure) throw failure;
      checkSame("The claims", claimed, begun);
    },
  };
}

export const CASES = {
  doubts: {
    work: "An empty page of doubts",
    unit: "leases",
    sizes: [300, 3000],
    async prepare({ server }, size) {
      await sideBySide(size, 32, (i) => resume(server, `run-${i}`));
      return {
        request: async () => checkSame("The doubts", (await server.json("/v1/doubts")).calls, []),
        check: async () =>
          checkStored((await listed(server, "/v1/runs?status=running", "runs")).length, size),
      };
    },
  },

  "tenant-claim": {
    work: "A tenant's empty claim",
    unit: "runs of another",
    sizes: [2000, 20_000],
    config: TENANTS,
    async prepare({ server }, size) {
      await behindTenant(server, size);
      return emptyClaim(server);
    },
  },

  "tenant-feed": {
    work: "A tenant's first page of the feed",
    unit: "runs of another",
    sizes: [2000, 20_000],
    config: TENANTS,
    async prepare({ server }, size) {
      await behindTenant(server, size);
      await append(server, "b-1", started());
      async function request() {
        const runs = (await server.json("/v1/events")).events.map(({ run }) => run);
        checkSame("The feed", runs, ["b-1"]);
      }
      return { request };
    },
  },

  "other-labels": {
    work: "New work to its claim, beside other labels",
    unit: "waiting claims",
    sizes: [100, 1000],
    prepare: ({ server }, size) =>
      newWork(server, ["ours", ...Array.from({ length: size }, (_, i) => `other-${i}`)]),
  },

  "same-label": {
    work: "New work to one claim, all under its label",
    unit: "waiting claims",
    sizes: [100, 1000],
    prepare: ({ server }, size) => newWork(server, Array(size).fill("ours")),
  },

  "postgres-claim": {
    work: "An empty claim on PostgreSQL, behind a long transaction",
    unit: "jobs",
    sizes: [2000, 20_000],
    postgres: true,
    async prepare({ server, database }, size) {
      // If its connection fails, so does the check.
      const reader = new pg.Client(database.url).on("error", () => {});
      await reader.connect();
      await reader.query("BEGIN ISOLATION LEVEL REPEATABLE READ");
      const seen = async () => (await reader.query("SELECT count(*) FROM oncelog.events")).rows;
      const before = await seen();
      // One by one, since each commit leaves rows that the transaction keeps from being removed.
      for (let i = 0; i < size; i++) await append(server, `job-${i}`, started());
      await appendToMany(server, size, (i) => [
        `job-${i}`,
        [event("run.ended", { outcome: "completed" })],
      ]);
      checkStored(await server.metric("oncelog_events_total"), 2 * size);
      const { request, check } = emptyClaim(server);
      return {
        request,
        async check() {
          await check();
          checkSame("The long transaction", await seen(), before);
          await reader.end();
        },
      };
    },
  },
};
