// The lists of runs and of calls, and search.
import assert from "node:assert/strict";
import { test } from "node:test";
import { answer, button, event, follow, reads, sees, serve, used, user } from "./harness.js";

const server = await serve();
const labelled = (labels) => event("run.configured", { labels });
const history = (run, at, events) =>
  server.append(
    run,
    events.map((each) => ({ ...each, meta: { at } })),
    { imported: true },
  );
await history("march", "2026-03-31T23:30:00Z", [
  labelled({ project: "/home/ada/shop" }),
  user("Fix the cart."),
  ...used(
    "c1",
    "Bash",
    { command: "make cart", cwd: "/tmp" },
    "\u001b[31mNo cart.\u001b[0m",
    "failed",
  ),
  ...used("c2", "Bash", { command: `curl -d '{"a":"b","c":"d"}' till` }, "Sent."),
]);
await history("april", "2026-04-10T12:00:00Z", [
  labelled({ project: "/home/ada/shop", team: "web" }),
  user("Add a coupon."),
  ...used("c1", "bash", { command: "make coupon" }, "Made."),
  ...answer("Added.", { cost_usd: 2 }),
]);
await history("blog", "2026-04-11T12:00:00Z", [
  labelled({ project: "/home/ada/blog" }),
  user("Write a post."),
  ...answer("Written.", { cost_usd: 5 }),
]);
await server.append("broken", [user("Deploy."), event("run.ended", { outcome: "failed" })]);

const titles = (page) => page.locator(".sheet .title");
const tally = (page) => page.locator(".found");
const choose = (page, name, label) =>
  page.getByRole("combobox", { name, exact: true }).selectOption({ label });
const fill = (page, name, text) => page.getByLabel(name, { exact: true }).fill(text);

test("a session is found by project and month, and the failed runs by outcome", async (t) => {
  const page = await server.open(t, "#/runs");
  await reads(titles(page), ["Deploy.", "Write a post.", "Add a coupon.", "Fix the cart."]);
  await reads(tally(page), ["4 runs"]);
  await choose(page, "Project", "…/ada/shop");
  await reads(tally(page), ["2 runs"]);
  await choose(page, "Month", "April 2026");
  await reads(tally(page), ["1 run"]);
  const at = "2026-04-10 12:00:00";
  await reads(page.locator("tbody td"), ["idle", "…/ada/shop", at, at, "1", "0", "$2.00+"]);
  assert.equal(await page.getByLabel("To", { exact: true }).inputValue(), "2026-04-30");

  await follow(page, "Clear the filters");
  await reads(tally(page), ["4 runs"]);
  await choose(page, "Outcome", "failed");
  await reads(titles(page), ["Deploy."]);
  await reads(page.locator("tbody .badge"), ["failed"]);
  await choose(page, "Status", "running");
  await sees(page, "No run matches.");
  await page.goto(`${server.url}/#/runs`);
  await follow(page, "team:web");
  await reads(titles(page), ["Add a coupon."]);
});

test("runs are sorted by a column, and a run's figure leads to the calls it counts", async (t) => {
  const page = await server.open(t, "#/runs?since=2026-01-01&until=2026-05-01");
  const sort = (name) => follow(page.locator("thead"), name);
  await sort("Cost");
  await reads(titles(page), ["Write a post.", "Add a coupon.", "Fix the cart."]);
  await reads(page.locator("[data-label=cost]"), ["$5.00", "$2.00+", "unknown"]);
  await sort("Calls");
  await reads(titles(page), ["Fix the cart.", "Add a coupon.", "Write a post."]);
  await reads(page.locator("[aria-sort]"), ["Calls"]);
  await page.locator(".failures a").click();
  await reads(titles(page), ["Bash make cart"]);
  await reads(tally(page), ["1 call"]);
  assert.equal(await titles(page).getAttribute("href"), "#/runs/march?call=c1");
  await follow(page, "× run: march");
  await page.waitForURL(/calls\?state=failed$/);
});

test("calls are filtered by tool, kind and a part of the command", async (t) => {
  const page = await server.open(t, "#/calls");
  await reads(tally(page), ["3 calls"]);
  await choose(page, "Tool", "bash");
  await reads(titles(page), ["bash make coupon"]);
  await choose(page, "Tool", "any");
  await reads(tally(page), ["3 calls"]);
  await fill(page, "Command, file", "make");
  await choose(page, "Order", "earliest");
  await reads(titles(page), ["Bash make cart", "bash make coupon"]);
  await reads(tally(page), ["2 calls"]);
  await choose(page, "Kind", "edit");
  await sees(page, "No call matches.");
});

test("search offers the tools that there are, and those that differ in case as one", async (t) => {
  const page = await server.open(t, "#/search?q=make");
  const options = page.getByRole("combobox", { name: "Tool" }).locator("option");
  await reads(options, ["any", "bash or Bash", "bash", "Bash"]);
  await choose(page, "Tool", "Bash");
  await reads(tally(page), ["1 hit"]);
  await choose(page, "Tool", "bash or Bash");
  await reads(tally(page), ["2 hits"]);
});

test("the same day in both dates is that day, in the reader's zone", async (t) => {
  for (const [timezoneId, day, other] of [
    ["UTC", "2026-03-31", "2026-04-01"],
    ["Asia/Tokyo", "2026-04-01", "2026-03-31"],
  ]) {
    const page = await server.open(t, "", { timezoneId });
    for (const [hash, one, none] of [
      ["search?q=fix", "1 hit", "0 hits"],
      ["runs", "1 run", "0 runs"],
      ["calls", "2 calls", "0 calls"],
      ["stats", "1 day with activity", "0 rows"],
    ]) {
      await page.goto(`${server.url}/#/${hash}`);
      for (const [date, expected] of [
        [day, one],
        [other, none],
      ]) {
        await fill(page, "From", date);
        await fill(page, "To", date);
        await button(page, "Apply").click();
        await reads(tally(page), [expected]);
      }
    }
  }
});

test("a list holds still while runs come, and Apply asks again", async (t) => {
  const own = await serve();
  await own.append("one", [user("Hello, one.")]);
  const page = await own.open(t, "#/search?q=hello");
  await page.clock.install();
  await reads(tally(page), ["1 hit"]);
  await own.append("two", [user("Hello, two.")]);
  await button(page, "Apply").click();
  await reads(tally(page), ["2 hits"]);

  await follow(page, "Runs");
  await reads(tally(page), ["2 runs"]);
  await reads(page.getByText("Loading the choices…"), []);
  await own.append("three", [user("Hello, three.")]);
  const asked = [];
  page.on("request", (request) => asked.push(request.url()));
  await page.clock.runFor(60_000);
  await button(page, "Apply").click();
  await reads(tally(page), ["3 runs"]);
  assert.equal(asked.length, 1);
});

test("a hit reads as text, marks the match, and links to it in the whole history", async (t) => {
  const page = await server.open(t, "#/runs");
  await page.getByLabel("Search all runs").fill("cart");
  await page.keyboard.press("Enter");
  await reads(page.locator(".hit"), ["No cart.", " command: make cart cwd: /tmp", "Fix the cart."]);
  await fill(page, "Words", '"make cart"');
  await page.keyboard.press("Enter");
  await reads(page.locator("mark"), ["make cart"]);
  const href = await page.locator(".hit").getAttribute("href");
  assert.equal(href, "#/runs/march?seq=4&q=%22make%20cart%22");
  // A command's own quotes are not taken for those of the JSON round it.
  await page.goto(`${server.url}/#/search?q=till`);
  await reads(page.locator(".hit"), [`{"command":"curl -d '{"a":"b","c":"d"}' till"}`]);
});

test("a snippet that is cut inside a member's name still reads as members", async (t) => {
  const own = await serve();
  const input = { ["a".repeat(70)]: "x", path: "needle", ["b".repeat(200)]: 1 };
  await own.append("r", used("c", "read", input, "Read."));
  const page = await own.open(t, "#/search?q=needle");
  await reads(page.locator(".hit"), ["…x path: needle…"]);
});

test("the next page is a few Tabs away, and Back returns to the link that was followed", async (t) => {
  const own = await serve();
  const steps = Array.from({ length: 120 }, (_, i) => used(`c${i}`, `step${i}`, {}, "Done."));
  await own.append("many", steps.flat());
  for (let i = 0; i < 55; i++) await own.append(`run-${i}`, [user(`Task ${i}.`)]);
  const page = await own.open(t);
  const focused = () => page.evaluate(() => document.activeElement.textContent);
  for (const [hash, first, second] of [
    ["runs", "56 runs", "Task 4."],
    ["stats?by=tool", "120 tools", "step81"],
    ["calls", "120 calls", "step69"],
  ]) {
    await page.goto(`${own.url}/#/${hash}`);
    await reads(tally(page), [first]);
    for (let tabs = 0; tabs < 3; tabs++) await page.keyboard.press("Tab");
    assert.equal(await focused(), "Next page");
    await page.keyboard.press("Enter");
    await page.waitForURL(/cursor/);
    await sees(page.locator(".sheet"), second);
    assert.equal(await focused(), "Next page");
  }
  await page.keyboard.press("Enter");
  await sees(page.locator(".sheet"), "step19");
  await page.getByRole("link", { name: "Previous page" }).last().click();
  await reads(titles(page).first(), ["step69 c69"]);

  await follow(page, "Runs");
  const row = page.getByRole("link", { name: "Task 20." });
  await row.scrollIntoViewIfNeeded();
  const { y } = await row.boundingBox();
  await row.click();
  await page.waitForURL(/run-20/);
  await own.append("newer", [user("It pushes the rest down.")]);
  await page.goBack();
  await row.and(page.locator(":focus")).waitFor();
  assert.ok(Math.abs((await row.boundingBox()).y - y) <= 1);

  await page.keyboard.press("End");
  await page.waitForFunction(() => scrollY + innerHeight >= document.body.scrollHeight - 1);
  const bottom = await page.evaluate(() => scrollY);
  await page.reload();
  await page.waitForFunction((bottom) => scrollY > 0 && Math.abs(scrollY - bottom) <= 2, bottom);
});

test("a search from the list of runs marks what the index matches", async (t) => {
  const own = await serve();
  await own.append("r", [user("TypeError: error, errors; Orders in 東京都, café.")]);
  const page = await own.open(t, "#/runs");
  await page.getByLabel("Search all runs").fill("error order* 京都 CAFE (");
  await page.keyboard.press("Enter");
  await reads(page.locator("mark"), ["Error", "error", "Order", "京都", "café"]);
});

test("the menus' choices are asked for after the list, and kept for a while", async (t) => {
  const page = await server.open(t, "#/none");
  await page.clock.install();
  const asked = [];
  page.on("request", (request) => asked.push(/v1\/(\w+)/.exec(request.url())?.[1]));
  const sums = () => asked.filter((route) => route === "stats").length;
  const held = new Promise((resolve) => page.route("**/v1/calls?*", resolve, { times: 1 }));
  await follow(page, "Calls");
  const list = await held;
  await sees(page, "Loading the choices…");
  assert.equal(sums(), 0);
  await list.continue();
  await choose(page, "Tool", "bash");
  await reads(tally(page), ["1 call"]);
  await follow(page, "Runs");
  await choose(page, "Month", "April 2026");
  await reads(tally(page), ["2 runs"]);
  assert.equal(sums(), 4);
  await page.clock.fastForward("05:00");
  await Promise.all([page.waitForRequest("**/v1/stats?*"), follow(page.locator("nav"), "Calls")]);
});

test("a call's state is in plain words", async (t) => {
  const own = await serve();
  await own.leave("a", { id: "c", tool: "pay" });
  await own.leave("b", { id: "c", tool: "pay", approval: true });
  const page = await own.open(t, "#/calls");
  await reads(page.locator("tbody .badge"), ["awaiting approval", "in doubt"]);
});
