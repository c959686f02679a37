// Charts: their sums, their axis, and what each figure leads to.
import assert from "node:assert/strict";
import { test } from "node:test";
import { event, follow, reads, sees, serve, used } from "./harness.js";

const server = await serve("[prices.listed]\ninput = 1\noutput = 1");
const turn = (at, model, cost_usd, input = 1000) =>
  [
    event("model.request", { model }),
    event("model.done", { stop: "end", usage: { input }, cost_usd }),
  ].map((each) => ({ ...each, meta: { at } }));
const history = (run, labels, turns) =>
  server.append(run, [event("run.configured", { labels }), ...turns.flat()], { imported: true });

// In New York, 8 March 2026 has 23 hours: from 05:00 UTC to 04:00 UTC on the 9th.
await history("shop", { team: "web", env: "live" }, [
  turn("2026-03-08T04:30:00Z", "big", 1),
  turn("2026-03-08T05:30:00Z", "big", 2),
  turn("2026-03-09T04:30:00Z", "big", 8),
]);
await history("blog", { team: "web" }, [
  turn("2026-03-09T03:30:00Z", "big", 4),
  turn("2026-03-09T03:30:00Z", "tiny", 3),
  turn("2026-03-19T12:00:00Z", "tiny", 0.00002),
]);
await history("lab", {}, [
  turn("2026-04-10T12:00:00Z", "home-made"),
  turn("2026-05-10T12:00:00Z", "listed", undefined, 500_000),
]);
await server.append("job", [
  ...used("f1", "pay", {}, "No.", "failed"),
  ...used("d1", "pay", {}, "Yes."),
  ...used("d2", "read", {}, "Yes."),
]);
for (const id of ["m1", "m2", "m3"]) await server.leave(`left-${id}`, { id, tool: "pay" });

const NEW_YORK = { timezoneId: "America/New_York" };
const MARCH = "#/stats?since=2026-03-01&until=2026-04-01";
const chart = (page, name) => page.getByRole("figure", { name, exact: true });
const totals = (page) => page.locator(".totals strong");
const column = (page, n) => page.locator(`.breakdown tbody tr > :nth-child(${n})`);
const names = (page) => page.locator(".breakdown .title");
const choose = (page, name, label) =>
  page.getByRole("combobox", { name, exact: true }).selectOption({ label });

test("days are on a true axis, stacked by model, in the reader's zone", async (t) => {
  const page = await server.open(t, MARCH, NEW_YORK);
  await sees(page, "Times in America/New_York");
  await reads(names(page), ["Total", "2026-03-07", "2026-03-08", "2026-03-09", "2026-03-19"]);
  const pieces = await chart(page, "Cost")
    .getByRole("link")
    .evaluateAll((links) => links.map((a) => [a.ariaLabel, a.getBoundingClientRect().toJSON()]));
  assert.deepEqual(
    pieces.map(([label]) => label),
    [
      "2026-03-07, big: $1.00",
      "2026-03-08, big: $6.00",
      "2026-03-08, tiny: $3.00",
      "2026-03-09, big: $8.00",
      "2026-03-19, tiny: $0.00002",
    ],
  );
  const [seventh, big, tiny, ninth, late] = pieces.map(([, box]) => box);
  const near = (a, b) => assert.ok(Math.abs(a - b) < 0.01, `${a} is not ${b}`);
  const day = big.x - seventh.x;
  near((ninth.x - big.x) / day, 1);
  near((late.x - ninth.x) / day, 10);
  near(tiny.x, big.x);
  near(tiny.bottom, big.top);
  near(big.height / tiny.height, 2);

  const utc = await server.open(t, MARCH);
  await reads(names(utc), ["Total", "2026-03-08", "2026-03-09", "2026-03-19"]);
  await reads(column(utc, 2), ["$18.00", "$3.00", "$15.00", "$0.00002"]);
});

test("a bar gives the runs that it counts, with their shares, by mouse or keyboard", async (t) => {
  const page = await server.open(t, MARCH, NEW_YORK);
  await page.getByRole("link", { name: "2026-03-08, big: $6.00" }).click();
  await reads(names(page), ["Total", "blog", "shop"]);
  await reads(column(page, 2), ["$6.00", "$4.00", "$2.00"]);
  assert.equal(await names(page).last().getAttribute("href"), "#/runs/shop");

  await page.goBack();
  await chart(page, "Cost").locator("a:focus").waitFor();
  await page.keyboard.press("ArrowRight");
  await reads(chart(page, "Cost").locator(".readout"), ["2026-03-08, tiny: $3.00"]);
  await page.keyboard.press("Tab");
  await chart(page, "Tokens").locator("a:focus").waitFor();
  await page.keyboard.press("Shift+Tab");
  await page.keyboard.press("Enter");
  await reads(names(page), ["Total", "blog"]);
  await reads(column(page, 2), ["$3.00", "$3.00"]);
});

test("in every grouping, a row's cost and calls are those of what it leads to", async (t) => {
  const page = await server.open(t, "", NEW_YORK);
  for (const query of [
    "by=week&since=2026-03-08&until=2026-03-10",
    "by=month&since=2026-03-08T05:00:00Z",
    "by=model",
    "by=label:env",
    "by=label&label=env:live",
    "by=model,tool",
  ]) {
    await page.goto(`${server.url}/#/stats?${query}`);
    await page.reload();
    await names(page).first().waitFor();
    const figures = await page
      .locator(".breakdown tr:not(.total) :is(.cost_usd, .calls) a")
      .evaluateAll((links) => links.map((a) => [a.href, a.textContent]));
    assert.ok(figures.length > 1, query);
    for (const [href, figure] of figures) {
      await page.goto(href);
      if (href.includes("#/stats")) await reads(totals(page).first(), [figure]);
      else await reads(page.locator(".found"), [`${figure} call${figure === "1" ? "" : "s"}`]);
    }
  }
});

test("failures by tool are failures alone, and lead to those calls", async (t) => {
  const page = await server.open(t, "#/stats?by=tool");
  await reads(chart(page, "Failures").getByRole("link"), ["pay 1"]);
  await reads(chart(page, "Doubts").getByRole("link"), ["pay 3"]);
  await chart(page, "Failures").getByRole("link").click();
  await reads(page.locator("tbody .badge"), ["failed"]);
  await page.goBack();
  await chart(page, "Doubts").getByRole("link").click();
  await reads(page.locator("tbody .name"), ["left-m3", "left-m2", "left-m1"]);
});

test("an unknown cost is not $0.00, and estimated and unpriced turns are named", async (t) => {
  const page = await server.open(t, "#/stats");
  const cost = page.locator(".totals a").first();
  await reads(cost, ["Cost ≈$18.50+ 1 turn estimated at list prices, 4 turns unpriced"]);
  await choose(page, "Month", "April 2026");
  await reads(cost, ["Cost unknown 1 turn unpriced"]);
  await reads(column(page, 2), ["unknown", "unknown"]);
  await page.getByRole("link", { name: "home-made: unknown (1 turn unpriced)" }).waitFor();
  await choose(page, "By", "model");
  await reads(chart(page, "Cost").getByRole("link"), ["home-made unknown"]);
  assert.doesNotMatch(await page.locator("main").textContent(), /\$0/);
});

test("tokens that no turn told are unknown, and a link from far down opens at the top", async (t) => {
  const page = await server.open(t, "#/stats?by=model", { viewport: { width: 1280, height: 300 } });
  const row = page.getByRole("row", { name: /^small/ });
  await reads(row.locator(".input"), ["unknown"]);
  await row.getByRole("link", { name: "small" }).click();
  await reads(totals(page), ["unknown", "unknown", "1", "0"]);
  assert.equal(await page.evaluate(() => scrollY), 0);
});

test("neither tools nor labels contradict the total", async (t) => {
  const page = await server.open(t, "#/stats?by=tool");
  await sees(page, "Cost and tokens belong to turns");
  await reads(totals(page), ["6", "1", "3"]);
  await reads(column(page, 2), ["6", "5", "1"]);
  assert.doesNotMatch(await page.locator("main").textContent(), /\$/);

  await page.goto(`${server.url}/${MARCH}&by=label`);
  await sees(page, "These rows overlap");
  await choose(page, "By", "label: env");
  await reads(names(page), ["Total", "live", "(no env)"]);
  await reads(column(page, 2), ["$18.00", "$11.00", "$7.00"]);
  await follow(page, "(no env)");
  await reads(names(page), ["Total", "blog"]);
});
