// Cold resume, which the program measures itself.
import { show } from "../figures.js";
import { output } from "../processes.js";

const COMMAND = ["bench", "--resume", "1000,1000000", "--bytes", "200", "--json"];

export const title = "Cold resume of a compacted run";
export const columns = { ms: "Time, ms", peakMiB: "Server's peak memory, MiB" };
export const notes = () => [
  `One round of \`oncelog ${COMMAND.join(" ")}\`: the median of nine new servers, each timed for a ` +
    "resume and a read of the transcript. The operating system's page cache stays warm.",
];

export async function measure(bench) {
  for (const [round] of bench.turns(["oncelog"], 1)) {
    await bench.attempt("resume", (dir) => {
      const { results } = JSON.parse(output(process.env.ONCELOG, COMMAND, { cwd: dir }));
      for (const { events, ms, resident_mib: peakMiB } of results)
        bench.record("resume", "oncelog", `${show(events)} events`, round, { ms, peakMiB });
    });
  }
}
