// Imported histories on disk, against the files that they came from.
import path from "node:path";

import { checkStored, sum } from "../figures.js";
import { filesUnder, output } from "../processes.js";
import { startOncelog } from "../stores/oncelog.js";

export const title = "Histories on disk";
export const columns = {
  files: "Files",
  events: "Events",
  fileBytes: "Their bytes",
  logBytes: "The log's bytes",
  indexBytes: "The search index's bytes",
};
export const notes = () => [
  "`oncelog import`, a wait for the search index, a stop, and `oncelog compact`. The log is every " +
    "file of the store but the index. No file that the import refused counts. " +
    "Afterwards the store must verify, with all the imported events.",
];

function importAll(url, histories) {
  try {
    return JSON.parse(output(process.env.ONCELOG, ["import", "--json", "--url", url, histories]));
  } catch (error) {
    // It exits 1 if any file is no history, and its report names those.
    if (error.status !== 1 || !error.stdout) throw error;
    return JSON.parse(error.stdout);
  }
}

export async function measure(bench) {
  if (!bench.histories) return console.error("size: skipped, for want of --histories");
  for (const [round] of bench.turns(["oncelog"], 1)) {
    await bench.attempt("size", async (dir) => {
      const server = await startOncelog(dir);
      const { events, failed } = importAll(server.url, bench.histories);
      await server.indexed();
      await server.stop();
      const refused = new Set(failed.map(({ file }) => path.resolve(file)));
      for (const file of refused) console.error(`size: not imported, and not counted: ${file}`);
      const files = filesUnder(bench.histories).filter(
        ({ file }) => /\.(json|jsonl|ndjson)$/.test(file) && !refused.has(file),
      );
      output(process.env.ONCELOG, ["compact", "--data", server.data]);
      const [logBytes, indexBytes] = [server.logBytes(), server.indexBytes()];

      const verified = await (await startOncelog(dir)).json("/v1/verify", {});
      if (!verified.ok)
        throw new Error(`the store is damaged: ${JSON.stringify(verified.findings)}`);
      checkStored(verified.events, events);
      const fileBytes = sum(files.map(({ bytes }) => bytes));
      bench.record("size", "oncelog", "histories", round, {
        files: files.length,
        events,
        fileBytes,
        logBytes,
        indexBytes,
      });
    });
  }
}
