// oncelog servers on one scratch PostgreSQL cluster, each with a wrk of its own.
import { checkStored, sum, text } from "../figures.js";
import { LEASED_RUNS, SEARCH_OFF, startOncelog } from "./oncelog.js";
import { startPostgres, warmWal } from "./postgres.js";

// Small, since each wrk reads it within the measured time. PostgreSQL compresses no two rows together.
const POOL_BYTES = 1 << 20;

/** Where the `i`th of `parts` nearly equal parts of `total` begins, and its size. */
function part(total, parts, i) {
  const [begin, end] = [i, i + 1].map((x) => Math.floor((total * x) / parts));
  return [begin, end - begin];
}

/** The servers divide the clients, and the runs too unless those are `shared`. */
export async function appender(dir, clients, { servers: count, shared }) {
  const database = await startPostgres(dir);
  const [servers, loads] = [[], []];
  for (let i = 0; i < count; i++) {
    const [first, runs] = part(LEASED_RUNS, count, i);
    servers.push(await startOncelog(dir, SEARCH_OFF, { postgres: database.url }));
    await servers[i].lease(runs, first);
    const reach = shared ? { runs: LEASED_RUNS } : { first, runs };
    loads.push({ clients: part(clients, count, i)[1], epoch: 1, ...reach });
  }
  servers[0].usePayloads(text(POOL_BYTES));
  warmWal(database);
  let [counted, windows] = [0, 0];
  return {
    database,
    servers,
    counted: () => counted,
    async load(seconds) {
      const results = await Promise.all(
        servers.map((server, i) => server.appendAsync({ ...loads[i], seconds })),
      );
      const all = (figure) => results.map((result) => result[figure]);
      counted += sum(all("count"));
      windows++;
      const [perSecond, p99Ms] = [sum(all("perSecond")), Math.max(...all("p99Ms"))];
      return {
        perSecond,
        p99Ms,
        reportUs: sum(all("reportUs")),
        took: sum(all("count")) / perSecond,
      };
    },
    check() {
      const stored = Number(database.sql("SELECT count(*) FROM oncelog.events")) - LEASED_RUNS;
      checkStored(stored, counted, counted + windows * clients);
    },
  };
}
