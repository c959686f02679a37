// Appends and steps as bars: the median, with a line from the least to the most.
import { median, show } from "./figures.js";

const PANELS = [
  ["appends", "Fenced 1 KiB appends/s", ["1 client", "64 clients"]],
  ["steps", "Tool steps/s", ["1 run", "32 runs"]],
];
const NAMES = {
  redis: "Redis",
  postgres: "PostgreSQL",
  restate: "Restate",
  dbos: "DBOS",
  langgraph: "LangGraph",
  temporal: "Temporal",
  pi: "Pi Durable",
};
const [WIDTH, LABEL, BAR, ROW] = [380, 90, 220, 22];

function panel(title, samples, left, top) {
  const bars = [...Map.groupBy(samples, ({ subject }) => subject)]
    .map(([subject, rounds]) => ({ subject, rates: rounds.map(({ perSecond }) => perSecond) }))
    .sort((a, b) => median(b.rates) - median(a.rates));
  const most = Math.max(...samples.map(({ perSecond }) => perSecond));
  const length = (rate) => Math.round((BAR * rate) / most);
  const lines = bars.map(({ subject, rates }, i) => {
    const [low, high] = [length(Math.min(...rates)), length(Math.max(...rates))];
    const fill = subject === "oncelog" ? "#2f81f7" : "#9aa4af";
    return (
      `<g transform="translate(${left + LABEL} ${top + ROW * (i + 1)})">` +
      `<text x="-8" text-anchor="end">${NAMES[subject] ?? subject}</text>` +
      `<rect y="-12" width="${length(median(rates))}" height="15" fill="${fill}"/>` +
      `<path d="M${low} -4.5H${high}" stroke="#1f2328"/>` +
      `<text x="${high + 6}">${show(median(rates))}</text></g>`
    );
  });
  return [`<text x="${left + 12}" y="${top}" font-weight="bold">${title}</text>`, ...lines];
}

/** It has a background of its own, so that it reads the same on a light page and a dark one. */
export function chart(samples) {
  const lines = [];
  let top = 26;
  for (const [section, title, works] of PANELS) {
    const own = samples.filter((sample) => sample.section === section && sample.subject !== "disk");
    if (own.length === 0) continue;
    const panels = works.map((work, i) => {
      const shown = own.filter((sample) => sample.work === work);
      return panel(`${title}, ${work}`, shown, i * WIDTH, top);
    });
    lines.push(...panels.flat());
    top += ROW * Math.max(...panels.map(({ length }) => length)) + 14;
  }
  const [width, height] = [2 * WIDTH, top + 12];
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${height}" width="${width}" role="img" font-family="sans-serif" font-size="13" fill="#1f2328">
<title>Appends and tool steps each second, of oncelog and its peers</title>
<rect width="${width}" height="${height}" rx="6" fill="#f6f8fa"/>
${lines.join("\n")}
<text x="12" y="${top}" font-size="11">Longer is better. A bar is the median, and its line runs from the least to the most. Each panel has its own scale.</text>
</svg>
`;
}
