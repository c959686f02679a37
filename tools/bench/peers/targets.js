// The ratios that oncelog is held to. One whose samples are missing is left out.
import { median } from "./figures.js";

const GROWING = {
  cpuMs: "CPU",
  postgresMs: "PostgreSQL's CPU",
  keptBytes: "bytes kept",
  ms: "time",
  slowestMs: "the slowest",
};

export function targets(samples) {
  const rows = [];
  const of = (section) => samples.filter((sample) => sample.section === section);

  function series(section, work, figure, subject = "oncelog") {
    const own = samples.filter(
      (sample) => sample.section === section && sample.work === work && sample.subject === subject,
    );
    const rounds = new Map(own.map((sample) => [sample.round, sample[figure]]));
    return own.length > 0 ? { subject, rounds, median: median([...rounds.values()]) } : undefined;
  }

  // `ours` against the highest of `others`, whose name replaces BEST.
  function compare(what, ours, others, bounds) {
    const [best] = others.filter(Boolean).sort((a, b) => b.median - a.median);
    if (!ours || !best) return;
    rows.push({
      what: what.replace("BEST", best.subject),
      ratio: ours.median / best.median,
      byRound: [...ours.rounds]
        .filter(([round]) => best.rounds.has(round))
        .map(([round, figure]) => figure / best.rounds.get(round)),
      complete: others.every(Boolean),
      ...bounds,
    });
  }

  function againstPeers(what, where, peers, bounds) {
    const others = peers.map((peer) => series(...where, peer));
    compare(what, series(...where), others, bounds);
  }

  function growth(what, section, figure, large, small, bounds) {
    const [ours, base] = [large, small].map((work) => series(section, work, figure));
    compare(`${what}: ${large} against ${small}`, ours, [base], { atMost: true, ...bounds });
  }

  const many = ["appends", "64 clients", "perSecond"];
  const one = ["appends", "1 client", "perSecond"];
  const tail = ["appends", "64 clients", "p99Ms"];
  const stores = ["redis", "postgres"];
  againstPeers("Appends/s, 64 clients, against BEST", many, ["redis"], { must: 0.9, aim: 1.5 });
  againstPeers("Appends/s, 64 clients, against BEST", many, ["postgres"], { must: 2, aim: 4 });
  againstPeers("Appends/s, 1 client, against the better (BEST)", one, stores, {
    must: 0.85,
    aim: 1.1,
  });
  againstPeers("p99, 64 clients, against BEST", tail, ["postgres"], { atMost: true, must: 1 });
  againstPeers("p99, 64 clients, against BEST", tail, ["redis"], { atMost: true, aim: 1 });

  for (const [work, subject, base, bounds] of [
    ["64 clients", "1 server", "the plain insert", { must: 1.5, aim: 3 }],
    ["64 clients", "2 servers", "the plain insert"],
    ["64 clients", "3 servers", "the plain insert"],
    ["64 clients", "3 servers that share each run", "the plain insert"],
    ["64 clients", "2 servers", "1 server"],
    ["64 clients", "3 servers", "1 server"],
    ["64 clients", "3 servers that share each run", "3 servers"],
    ["1 client", "1 server", "the plain insert", { must: 0.5, aim: 0.8 }],
  ]) {
    const [ours, other] = [subject, base].map((x) => series("postgres", work, "perSecond", x));
    compare(`Appends/s on PostgreSQL, ${work}: ${subject} against BEST`, ours, [other], bounds);
  }

  for (const [work, bounds] of [
    ["32 runs", { must: 2.5, aim: 5 }],
    ["1 run", { must: 1.75, aim: 3 }],
  ]) {
    const what = `Tool steps/s, ${work}, against BEST`;
    againstPeers(what, ["steps", work, "perSecond"], ["restate"], bounds);
  }

  for (const [work, subject, base, bounds] of [
    ["Python steps", "Client", "http.client", { must: 0.8, aim: 1 }],
    ["Python steps", "AsyncClient", "http.client"],
    ["A long run in Python", "a replay", "the first run", { must: 10, aim: 30 }],
    ["A long run in TypeScript", "a replay", "the first run", { must: 10, aim: 30 }],
  ]) {
    const [ours, other] = [subject, base].map((x) => series("python", work, "perSecond", x));
    compare(`${work}: the rate of ${subject} against BEST`, ours, [other], bounds);
  }

  for (const [work, figure, where, bounds] of [
    ["An append", "network", "the network threads", { must: 45_000, aim: 30_000 }],
    ["A tool step", "network", "the network threads", { must: 130_000, aim: 90_000 }],
    ["A tool step", "writer", "the writer", { must: 140_000, aim: 90_000 }],
  ]) {
    const count = series("instructions", work, figure)?.median;
    const what = `${work}: instructions on ${where} (a count)`;
    if (count)
      rows.push({ what, ratio: count, byRound: [], complete: true, atMost: true, ...bounds });
  }

  const resume = ["1,000,000 events", "1,000 events", { must: 2, aim: 1.2 }];
  growth("Cold resume, time", "resume", "ms", ...resume);
  growth("Cold resume, memory", "resume", "peakMiB", ...resume);

  const [fewRuns, manyRuns] = new Set(of("scale").map(({ work }) => work));
  const scale = [manyRuns, fewRuns, { must: 1.5, aim: 1.1 }];
  growth("Start-up", "scale", "startMs", ...scale);
  growth("Memory", "scale", "peakMiB", ...scale);
  growth("Time for each append", "scale", "appendUs", ...scale);

  // "The same" needs a margin for noise.
  const same = { must: 1.2 };
  growth("An append's time", "live", "appendUs", "40,000 messages", "a new run", same);
  growth("An append's CPU", "live", "cpuUs", "40,000 messages", "a new run", same);
  growth("Rendering a byte", "live", "renderNs", "40,000 messages", "400 messages", same);

  for (const [work, own] of Map.groupBy(of("growth"), ({ work }) => work)) {
    const [base, ...others] = new Set(own.map(({ subject }) => subject));
    // A cold load may grow with the live state. The list has no two sizes, and so no bound.
    const must = own[0].case.startsWith("cold-") ? 10 : own[0].case === "list" ? undefined : 2;
    for (const [figure, name] of Object.entries(GROWING).filter(([x]) => x in own[0])) {
      for (const subject of others) {
        const [a, b] = [subject, base].map((x) => series("growth", work, figure, x));
        compare(`${work}, ${name}: ${subject} against BEST`, a, [b], { atMost: true, must });
      }
    }
  }

  for (const [work, own] of Map.groupBy(of("erasure"), ({ work }) => work)) {
    const sizes = own.map(({ subject }) => series("erasure", work, "writtenMB", subject));
    for (let i = 1; i < sizes.length; i++) {
      const what = `Erasure, ${work.toLowerCase()}, bytes written: ${sizes[i].subject} against BEST`;
      compare(what, sizes[i], [sizes[i - 1]], { atMost: true, must: 2 });
    }
  }

  function orchestration(what, ours, base, bounds) {
    const [a, b] = [ours, base].map((where) => series("orchestration", ...where));
    compare(what, a, [b], { atMost: true, ...bounds });
  }
  const idle = "Idle, full store";
  orchestration("Idle CPU, in cores", [idle, "cpuMs"], [idle, "ms"], { must: 0.01 });
  for (const claim of ["A claim", "A claim by a rare label"]) {
    for (const [name, figure] of Object.entries({ time: "ms", CPU: "cpuMs" })) {
      const [full, small] = ["full", "small"].map((size) => [`${claim}, ${size} store`, figure]);
      orchestration(`${claim}, ${name}: full store against small`, full, small, { must: 2 });
    }
  }
  orchestration(
    "Adding a task, against reading the embeddings",
    ["Adding a task, among the embeddings", "ms"],
    ["Reading the embeddings from memory", "ms"],
    { must: 3, aim: 1.5 },
  );
  const appends = ["meanwhile", "alone"].map((when) => [`Another run's append, ${when}`, "ms"]);
  orchestration("Another run's append meanwhile, against alone", ...appends, { must: 2 });
  const tree = ["uploaded", "files"].map((x) => ["A checkpoint of the unchanged tree", x]);
  orchestration("The share of an unchanged tree that is uploaded", ...tree, { must: 0 });

  for (const [what, figure, ours, base, bounds] of [
    [
      "Idle CPU: many sleeping runs against few",
      "cpuMs",
      "Idle, many asleep",
      "Idle, few asleep",
      same,
    ],
    [
      "A signal to its claim, against new work to its claim",
      "ms",
      "A signal to its claim",
      "New work to its claim",
      { must: 2 },
    ],
  ]) {
    const [a, b] = [ours, base].map((work) => series("waits", work, figure));
    compare(what, a, [b], { atMost: true, ...bounds });
  }

  const [log, files] = ["logBytes", "fileBytes"].map((x) => series("size", "histories", x));
  compare("Histories in the log, against their files", log, [files], {
    atMost: true,
    must: 0.5,
    aim: 0.25,
  });

  for (const [subject, bounds] of [
    ["GET /v1/search", { must: 50 }],
    ["oncelog search", {}],
  ]) {
    const [grep, ours] = ["grep -F", subject].map((x) => series("search", "A rare word", "ms", x));
    compare("A rare word: the time of `grep -F`, against `BEST`", grep, [ours], bounds);
  }
  const [index, indexed] = ["the index", "the log"].map((x) =>
    series("search", "On disk", "mib", x),
  );
  compare("The search index on disk, against the log", index, [indexed]);
  for (const kind of ["Messages", "`x.bench`"]) {
    for (const work of [`${kind}, 64 clients`, `${kind}, 1 client`]) {
      const [on, off] = ["on", "off"].map((x) =>
        series("search", work, "perSecond", `search ${x}`),
      );
      compare(`${work}: appends/s with search on, against off`, on, [off]);
    }
  }

  for (const format of ["JSON", "FlatBuffers"]) {
    const [read, written] = ["perSecond", "appendsPerSecond"].map((x) => series("feed", format, x));
    compare(`The feed as ${format}, against the best append rate`, read, [written], {
      must: 5,
      aim: 20,
    });
  }
  return rows;
}
