// One reader takes the whole feed of a store that 64 clients have just filled.
import { checkStored, sum } from "../figures.js";
import { appender } from "../stores/oncelog.js";

const FORMATS = {
  JSON: {
    type: "application/json",
    cursor: ({ chunks }) =>
      Buffer.concat(chunks.slice(-2))
        .subarray(-200)
        .toString()
        .match(/"cursor":"([^"]+)"}\s*$/)[1],
    count: (body) => JSON.parse(body).events.length,
  },
  FlatBuffers: {
    type: "application/x-flatbuffers",
    cursor: ({ headers }) => headers["oncelog-cursor"],
    count(body) {
      let [events, at] = [0, 0];
      for (; at < body.length; events++) at += 4 + body.readUInt32LE(at);
      if (at !== body.length) throw new Error("a page ends inside an event");
      return events;
    },
  },
};

export const title = "Reading the feed";
export const columns = {
  perSecond: "Events/s",
  mibPerSecond: "MiB/s",
  events: "Events",
  appendsPerSecond: "Best append rate",
};
export const notes = () => [
  "The store is filled once as in the appends of 64 clients, and left until it has stopped compacting. " +
    "The best append rate is the higher of that filling's and the same round's in the appends.",
  "One reader asks for pages of 1,000. A first pass counts the events against the store. Each " +
    "round's pass is timed: it only finds the cursor, and must get as many bytes.",
];

async function read(server, format, eachPage) {
  let bytes = 0;
  for (let query = ""; ;) {
    const page = await server.send(`/v1/events?limit=1000${query}`, { accept: format.type });
    bytes += sum(page.chunks.map(({ length }) => length));
    eachPage?.(Buffer.concat(page.chunks));
    const next = `&cursor=${encodeURIComponent(format.cursor(page))}`;
    if (next === query) return bytes;
    query = next;
  }
}

export async function measure(bench) {
  if (!bench.only.includes("oncelog")) return;
  await bench.attempt("feed", async (dir) => {
    const { server, load, check } = await appender(dir, 64);
    load(1);
    const filling = load(bench.seconds);
    await server.quiet();
    await check();
    const events = await server.events();
    for (const [name, format] of Object.entries(FORMATS)) {
      let counted = 0;
      const bytes = await read(server, format, (body) => (counted += format.count(body)));
      checkStored(events, counted);
      for (let round = 0; round < bench.rounds; round++) {
        const earlier = bench.samples.filter(
          (x) => x.section === "appends" && x.subject === "oncelog" && x.round === round,
        );
        const began = performance.now();
        checkStored(bytes, await read(server, format));
        const seconds = (performance.now() - began) / 1000;
        bench.record("feed", "oncelog", name, round, {
          perSecond: events / seconds,
          mibPerSecond: bytes / 2 ** 20 / seconds,
          events,
          appendsPerSecond: Math.max(...[filling, ...earlier].map(({ perSecond }) => perSecond)),
        });
      }
    }
  });
}
