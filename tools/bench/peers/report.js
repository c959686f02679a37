// The results as Markdown.
import { median, show } from "./figures.js";
import { targets } from "./targets.js";

function table(heading, rows) {
  const lines = [heading, heading.map(() => "---"), ...rows];
  return lines.map((cells) => `| ${cells.join(" | ")} |`).join("\n");
}

function withSpread(middle, numbers) {
  if (numbers.length < 2) return show(middle);
  return `${show(middle)} (${show(Math.min(...numbers))}–${show(Math.max(...numbers))})`;
}

function sectionTable(columns, samples) {
  const rows = [...Map.groupBy(samples, ({ work }) => work).values()]
    .flatMap((same) => [...Map.groupBy(same, ({ subject }) => subject).values()])
    .map((rounds) => [
      rounds[0].work,
      rounds[0].subject,
      ...Object.keys(columns).map((figure) => {
        const numbers = rounds.map((sample) => sample[figure]).filter((x) => x !== undefined);
        return numbers.length > 0 ? withSpread(median(numbers), numbers) : "";
      }),
    ]);
  return table(["Work", "Of", ...Object.values(columns)], rows);
}

function targetRow({ what, ratio, byRound, atMost, must, aim, complete }) {
  const verdict = (bound) => {
    if (bound === undefined) return "";
    const met = atMost ? ratio <= bound : ratio >= bound;
    const word = !complete ? "peers missing" : met ? "met" : "**not met**";
    return `${atMost ? "≤" : "≥"} ${show(bound)}: ${word}`;
  };
  return [what, withSpread(ratio, byRound), verdict(must), verdict(aim)];
}

export function markdown({ machine, rounds, seconds, sections, samples, failures }) {
  const parts = [
    `${machine.oncelog}, on ${machine.cores} cores (${machine.cpu}) that servers and load share, ` +
      `with ${machine.memoryGiB} GiB, ${machine.fileSystem} and Node ${machine.node}. ` +
      `Load at the start: ${machine.load}. Rounds: ${rounds}, with windows of ${seconds} s. ` +
      "A figure is the median (min–max) of the rounds.",
  ];
  for (const [name, { title, columns, notes, took }] of Object.entries(sections)) {
    const own = samples.filter(({ section }) => section === name);
    parts.push(`## ${title}`);
    if (own.length === 0) parts.push("Not measured.");
    else {
      const list = [...notes, `The section took ${took} s.`].map((note) => `- ${note}`);
      parts.push(sectionTable(columns, own), list.join("\n"));
    }
  }
  const rows = targets(samples).map(targetRow);
  if (rows.length > 0) {
    const method = "A ratio is of two medians. Its spread is that of the ratios within each round.";
    parts.push("## Targets", method, table(["Work", "Ratio", "Must", "Aim"], rows));
  }
  if (failures.length > 0) {
    const list = failures.map(({ what, error }) => `- ${what}: ${error.replaceAll("\n", " ")}`);
    parts.push("## Failed", list.join("\n"));
  }
  return parts.join("\n\n");
}
