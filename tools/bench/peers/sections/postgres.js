// Fenced appends through servers on PostgreSQL, against a plain insert, and whose CPU they take.
import { machineCpuUs } from "../cpu.js";
import { sum } from "../figures.js";
import * as oncelog from "../stores/oncelog-postgres.js";
import * as postgres from "../stores/postgres.js";

const STORES = { oncelog, postgres };
// By the store's name, which --only goes by.
const WINDOWS = {
  "postgres:many": { subject: "the plain insert", clients: 64 },
  "oncelog:1": { subject: "1 server", clients: 64, servers: 1 },
  "oncelog:2": { subject: "2 servers", clients: 64, servers: 2 },
  "oncelog:3": { subject: "3 servers", clients: 64, servers: 3 },
  "oncelog:shared": {
    subject: "3 servers that share each run",
    clients: 64,
    servers: 3,
    shared: true,
  },
  "postgres:alone": { subject: "the plain insert", clients: 1 },
  "oncelog:alone": { subject: "1 server", clients: 1, servers: 1 },
};

export const title = "Fenced 1 KiB appends on PostgreSQL";
export const columns = {
  perSecond: "Appends/s",
  p99Ms: "p99, ms",
  oncelogUs: "oncelog's CPU, µs",
  postgresUs: "PostgreSQL's CPU, µs",
  machineUs: "The machine's CPU, µs",
  busyCores: "Busy cores",
};
export const notes = () => [
  "Each window has a new cluster with the same settings and 256 MiB of WAL files to reuse, 64 " +
    "runs, and 1 s of warm-up. A client sends one request at a time. Afterwards the store must " +
    "hold what was counted, and no reply may have been an error.",
  postgres.settings(),
  "The servers are `oncelog serve --postgres`, with search off. Each has a `wrk` of its own, and " +
    "those divide the clients and run side by side. The p99 is the worst of theirs. A run keeps " +
    "to one server; where the servers share each run, every `wrk` goes through all 64.",
  "CPU is for each append: of all the oncelog servers, of all of PostgreSQL's processes, and of " +
    "the machine, which adds the load generators, the kernel and whatever else runs. It includes " +
    "making the clients' connections, for each of which `pgbench` has PostgreSQL start a process. " +
    "Working out the p99 is left out.",
  "With the busy cores near the number of cores, the limit is CPU. Well below it, the limit is " +
    "waiting: for the disk, a lock or one thread.",
];

const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([name, value]) => [name, change(value, name)]));

async function figures(store, seconds) {
  const read = () => ({
    appends: store.counted(),
    ...(store.servers && { oncelogUs: sum(store.servers.map((server) => server.cpuUs())) }),
    postgresUs: store.database.cpuUs(),
    // Without this process, which reads pgbench's log.
    machineUs: machineCpuUs() - sum(Object.values(process.cpuUsage())),
  });
  const before = read();
  const { perSecond, p99Ms, reportUs = 0, took = seconds } = await store.load(seconds);
  const { appends, ...spent } = mapValues(read(), (now, name) => now - before[name]);
  spent.machineUs -= reportUs;
  const busyCores = spent.machineUs / 1e6 / took;
  return { perSecond, p99Ms, ...mapValues(spent, (us) => us / appends), busyCores };
}

export async function measure(bench) {
  for (const [round, name] of bench.turns(Object.keys(WINDOWS))) {
    const { subject, clients, ...layout } = WINDOWS[name];
    const work = clients === 1 ? "1 client" : `${clients} clients`;
    await bench.attempt(`postgres, ${subject}, ${work}`, async (dir) => {
      const store = await STORES[name.split(":")[0]].appender(dir, clients, layout);
      await store.load(1);
      const measured = await figures(store, bench.seconds);
      store.check();
      bench.record("postgres", subject, work, round, measured);
    });
  }
}
