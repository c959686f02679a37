// Finding a run, and reading it: search, the slider, the tabs, links, following and charts.
import assert from "node:assert/strict";
import { test } from "node:test";
import { answer, event, follow, reads, sees, serve, used, user } from "./harness.js";

const server = await serve();
await server.append("parcel", [
  event("run.configured", { agent: { system: "Be brief." }, labels: { team: "post" } }),
  user("Where is it?"),
  ...used("c1", "track", { order: 7 }, "Held in Zürich."), // 3 to 7
  ...answer("At customs.", { usage: { input: 90, output: 10 }, cost_usd: 0.25 }), // 8 to 10
  event("compaction", { through: 8, summary: "It is delayed." }),
  user("Refund it."),
  ...used("c2", "refund", { order: 7 }, "Too late.", "failed"), // 13 to 17
]);
const old = [
  user("<environment_context>"),
  user("An old question."),
  ...answer("An old answer.", { cost_usd: 2 }),
];
await server.append(
  "archive",
  old.map((each) => ({ ...each, meta: { at: "2020-02-03T04:05:06Z" } })),
  { imported: true },
);

test("runs are listed with the latest first, and filtered", async (t) => {
  const page = await server.open(t, "#/runs");
  await reads(page.locator(".title"), ["Where is it?", "An old question."]);
  await follow(page, "team:post");
  await reads(page.locator(".title"), ["Where is it?"]);
  await page.getByLabel("Status").selectOption("ended");
  await sees(page, "No run matches.");
  await page.goBack();
  await follow(page, "Where is it?");
  await sees(page, "chain verifies");
});

test("a search from the list of runs marks what the index matches", async (t) => {
  const own = await serve();
  await own.append("r", [user("TypeError: error, errors; Orders in 東京都, café.")]);
  const page = await own.open(t, "#/runs");
  await page.getByLabel("Search all runs").fill("error order* 京都 CAFE (");
  await page.keyboard.press("Enter");
  await reads(page.locator("mark"), ["Error", "error", "Order", "京都", "café"]);
});

test("charts and their table have the sums, with imported history on its own day", async (t) => {
  const page = await server.open(t, "#/stats");
  // The turns that made the calls told no usage.
  await reads(page.locator(".chart h2"), ["Cost: $2.25+", "Tokens: 100", "Failures: 1 of 2 calls"]);
  await sees(page.getByRole("row", { name: "2020-02-03" }), "$2.00");
  const heights = await page
    .locator("rect.cost_usd")
    .evaluateAll((bars) => bars.map((bar) => bar.height.baseVal.value));
  assert.deepEqual(heights, [1, 0.125]);
  await page.getByRole("combobox").selectOption("tool");
  await reads(page.locator(".bar .clip"), ["refund"]);
});

test("a wrong link, and a missing index, are explained", async (t) => {
  const plain = await serve("search = false");
  await plain.append("only", [user("Hello.")]);
  const page = await plain.open(t);
  for (const [hash, words] of [
    ["runs/nothing", "no_such_run"],
    ["runs/%E0", "There is no such page"],
    ["runs/only?at=99&seq=x&tab=y", "Hello."],
    ["search?q=hello", "needs the search index"],
    ["runs", "In order of id"],
    ["stats", "needs the search index"],
  ]) {
    await page.goto(`${plain.url}/#/${hash}`);
    await sees(page, words);
  }
});
