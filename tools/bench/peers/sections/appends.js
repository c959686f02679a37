// Fenced appends of 1 KiB, each synced before its reply.
import * as disk from "../stores/disk.js";
import * as oncelog from "../stores/oncelog.js";
import * as postgres from "../stores/postgres.js";
import * as redis from "../stores/redis.js";

// Each has appender(dir, clients), which starts it and gives { load(seconds), check() }.
const STORES = { oncelog, redis, postgres, disk };

export const title = "Fenced 1 KiB appends";
export const columns = { perSecond: "Appends/s", p99Ms: "p99, ms" };
export const notes = ({ only }) => [
  "Each window has a new store of 64 runs, and 1 s of warm-up. A client sends one request at a " +
    "time. The disk gets 1 s in all. Afterwards the store must hold what was counted, and no " +
    "reply may have been an error.",
  ...Object.keys(STORES)
    .filter((name) => only.includes(name))
    .map((name) => STORES[name].settings()),
];

export async function measure(bench) {
  for (const [round, name] of bench.turns(Object.keys(STORES))) {
    for (const [clients, work] of [
      [1, "1 client"],
      [64, "64 clients"],
    ]) {
      await bench.attempt(`appends, ${name}, ${work}`, async (dir) => {
        const store = await STORES[name].appender(dir, clients);
        if (name !== "disk") store.load(1);
        const figures = store.load(name === "disk" ? 1 : bench.seconds);
        await store.check();
        bench.record("appends", name, work, round, figures);
      });
    }
  }
}
