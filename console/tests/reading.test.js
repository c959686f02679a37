// Finding a run, and reading it: search, the slider, the tabs, links, following and charts.
import assert from "node:assert/strict";
import { test } from "node:test";
import { answer, button, event, follow, reads, sees, serve, used, user } from "./harness.js";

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

const texts = (page) => page.locator(".message :is(.prose, .result)");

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

test("a word in a compacted result leads to its call, and to what the model knew", async (t) => {
  const page = await server.open(t);
  await sees(page, "Nothing needs a person");
  await page.keyboard.press("/");
  await page.locator("[type=search]:focus").waitFor();
  await page.keyboard.type("ZURICH\n");
  await reads(page.locator(".hit"), ["Held in Zürich."]);
  await reads(page.locator("mark"), ["Zürich"]);
  await page.locator(".hit").press("Enter");
  await reads(page.locator(".chosen mark"), ["Zürich"]);
  await reads(texts(page), ["Where is it?", "Held in Zürich."]);
  await follow(page, "Sent to the model");
  await sees(page, "Request #3");
  await reads(texts(page), ["Where is it?"]);
  await follow(page, "Next request");
  await sees(page, "Request #8");
  await reads(texts(page), ["Where is it?", "Held in Zürich."]);
  await follow(page, "Previous request");
  await sees(page, "Request #3");
});

test("the slider shows the run as it stood and what was sent, and a link keeps it", async (t) => {
  const page = await server.open(t, "#/runs/parcel");
  const now = ["It is delayed.", "Refund it.", "Too late."];
  await reads(texts(page), now);
  await page.getByRole("slider").fill("10");
  await reads(texts(page), ["Where is it?", "Held in Zürich.", "At customs."]);
  for (let i = 0; i < 4; i++) await page.getByRole("slider").press("ArrowLeft");
  await reads(page.locator(".message .badge"), ["running"]);
  await sees(page, "next: wait_tools");

  await follow(page, "Sent to the model");
  await page.getByRole("slider").fill("13");
  await reads(texts(page), now.slice(0, 2));
  await page.getByText("System prompt").click();
  await sees(page, "Be brief.");
  await page.getByLabel("Format").selectOption("openai-chat");
  await page.waitForURL(/format=/);

  const other = await server.open(t, new URL(page.url()).hash);
  assert.deepEqual(
    JSON.parse(await other.getByRole("region", { name: "Request body" }).textContent()),
    await server.ask("parcel", "/transcript?at=13&format=openai-chat"),
  );
  await follow(other, "Go to latest");
  await follow(other, "Transcript");
  await reads(texts(other), now);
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

const frames = (page) =>
  page.evaluate(async () => {
    for (let i = 0; i < 3; i++) await new Promise(requestAnimationFrame);
  });

test("a run of 40,000 messages keeps a small document, and is read to both ends", async (t) => {
  for (let from = 1; from <= 40_000; from += 1000) {
    const batch = Array.from({ length: 1000 }, (_, i) => from + i);
    await server.append(
      "long",
      batch.map((n) => user(`Message ${n}.${"\nMore.".repeat(n % 4)}`)),
    );
  }
  const page = await server.open(t, "#/runs/long");
  const list = page.getByRole("region", { name: "Messages" });
  const inView = async (n) => {
    await page.waitForFunction((text) => {
      const box = document.querySelector(".scroller")?.getBoundingClientRect();
      return [...document.querySelectorAll(".prose")].some((each) => {
        const { top } = each.getBoundingClientRect();
        return each.textContent.startsWith(text) && top >= box.top && top < box.bottom;
      });
    }, `Message ${n}.`);
    assert.ok((await page.locator("*").count()) < 1500);
  };
  await inView(1);
  await list.press("End");
  await inView(40_000);
  await server.append("long", [user("Message 40001.")]);
  await inView(40_001);
  await list.press("Home");
  await inView(1);

  await page.goto(`${server.url}/#/runs/long?seq=20001`);
  await inView(20_001);
  // Pages above are loaded and measured on the way up. What is in view moves only by the scroll.
  const loaded = async () => {
    await page.locator(".loading").first().waitFor({ state: "detached" });
    // A page is measured after a frame's callbacks, so only the next frame shows what was painted.
    await frames(page);
  };
  const topMessage = () =>
    list.evaluateHandle((box) => {
      const { top } = box.getBoundingClientRect();
      return [...box.querySelectorAll(".message")].find(
        (each) => each.getBoundingClientRect().bottom > top,
      );
    });
  const y = (message) => message.evaluate((each) => each.getBoundingClientRect().top);
  const scrollUp = async (pixels) => {
    await list.evaluate((box, by) => (box.scrollTop -= by), pixels);
    await frames(page);
  };
  await loaded();
  for (let step = 0; step < 12; step++) {
    const seen = await topMessage();
    const before = await y(seen);
    await scrollUp(500);
    await loaded();
    const moved = (await y(seen)) - before;
    assert.ok(Math.abs(moved - 500) <= 2, `step ${step} moved it by ${moved}`);
  }

  // The same holds for a reader who outruns the server, and has a page's gap in view.
  let release;
  const held = new Promise((resolve) => (release = resolve));
  await page.route("**/transcript?*", (route) => held.then(() => route.continue()));
  await scrollUp(
    await list.evaluate((box) => {
      const first = box.querySelector(".page").getBoundingClientRect().top;
      return box.getBoundingClientRect().top - first + 100;
    }),
  );
  await page.locator(".loading").first().waitFor();
  const seen = await topMessage();
  const before = await y(seen);
  release();
  await loaded();
  const moved = (await y(seen)) - before;
  assert.ok(Math.abs(moved) <= 2, `the page above moved it by ${moved}`);

  await button(page, "verify the chain").click();
  await sees(page, "chain verifies");
});
