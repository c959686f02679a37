// A run's heading, its family, following it live, and taking it away.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import {
  answer,
  button,
  event,
  follow,
  oncelog,
  reads,
  sees,
  serve,
  used,
  user,
} from "./harness.js";

const server = await serve();

const heading = (page) => page.locator(".run > header");
const figures = (page) => page.getByRole("list", { name: "Summary" }).getByRole("link");
const rows = (page) => page.locator(".span:not(.part) > a");
const tab = (page, name) => follow(page.getByRole("navigation", { name: "Run" }), name);

test("the heading has the title, the project, and why a run failed or was cancelled", async (t) => {
  await server.append("failed", [
    event("run.configured", { labels: { project: "/srv/shop" } }),
    event("user.message", { content: "<environment>", author: "codex" }),
    user("Refund order 7."),
    event("run.ended", { outcome: "failed", reason: "The bank is closed", content: "Try Monday." }),
  ]);
  const page = await server.open(t, "#/runs/failed");
  await reads(page.getByRole("heading", { level: 1 }), ["Refund order 7."]);
  await sees(heading(page), "Failed: The bank is closed · Try Monday.");
  const project = heading(page).getByRole("link", { name: "/srv/shop" });
  assert.equal(await project.getAttribute("href"), "#/runs?project=%2Fsrv%2Fshop");
  await page.getByRole("slider").fill("3");
  await page.getByText("Failed: ").waitFor({ state: "detached" });

  await server.append("dropped", [event("run.ended", { outcome: "cancelled", reason: "Twice" })]);
  await page.goto(`${server.url}/#/runs/dropped`);
  await sees(heading(page), "Cancelled: Twice");
});

test("the heading has a worker's error, and a budget's stop", async (t) => {
  await server.append("spent", [event("run.configured", { policy: { max_tokens: 10 } })]);
  await server.append("spent", [user("Go."), ...answer("Gone.", { usage: { input: 99 } })]);
  const epoch = await server.resume("spent");
  await server.ask("spent", "/lease", { epoch, release: true, error: "TypeError: x is null" });
  const page = await server.open(t, "#/runs/spent");
  await sees(heading(page), "Its last worker gave it up: TypeError: x is null");
  await sees(heading(page), `Stopped by a budget: ${(await server.ask("spent", "")).over_budget}`);
});

test("an unknown cost is not $0.00, and estimated and unpriced turns lead to their rows", async (t) => {
  const usage = { input: 100_000, output: 10_000 };
  await server.append("priced", [user("One."), ...answer("A.", { model: "home-made", usage })]);
  const page = await server.open(t, "#/runs/priced");
  const money = figures(page).filter({ hasText: /\$|cost|priced|estimated/ });
  await reads(money, ["cost unknown", "1 unpriced turn"]);
  await server.append("priced", [
    ...[user("Two."), ...answer("B.", { model: "claude-sonnet-4-20250514", usage })],
    ...[user("Three."), ...answer("C.", { cost_usd: 2 })],
  ]);
  await reads(money, ["$2.45+", "1 estimated turn", "1 unpriced turn"]);
  const estimated = "turn claude-sonnet-4-20250514 $0.45 estimated · 100K in, 10K out";
  const unpriced = "turn home-made unpriced · 100K in, 10K out";
  await follow(page, "1 estimated turn");
  await reads(rows(page), [estimated]);
  await follow(page, "1 unpriced turn");
  await reads(rows(page), [unpriced]);
  await follow(page, "$2.45+");
  await reads(rows(page), ["turn small $2.00 reported", estimated, unpriced]);
});

test("children have their titles and the calls that began them, and lead back", async (t) => {
  const epoch = await server.resume("lead");
  await server.append("lead", used("sub", "delegate", { topic: "tides" }).slice(0, 3), { epoch });
  await server.ask("lead", "/calls/sub/child", { epoch, content: "Read up on tides." });
  const labels = { parent: "lead", parent_call: "sub" };
  const task = event("user.message", { content: "An imported task.", author: "agent" });
  await server.append("side", [event("run.configured", { labels }), task], { imported: true });

  const page = await server.open(t, "#/runs/lead");
  await follow(page, "2 children");
  const children = page.getByRole("region", { name: "Children" }).getByRole("link");
  const began = "begun by delegate tides";
  await reads(children, ["Read up on tides.", began, "An imported task.", began]);
  for (const title of ["Read up on tides.", "An imported task."]) {
    await page.goto(`${server.url}/#/runs/lead?tab=details`);
    await follow(page, title);
    await reads(page.getByRole("heading", { level: 1 }), [title]);
    await follow(page, "Its call in the parent");
    await page.waitForURL(/#\/runs\/lead\?call=sub$/);
  }
});

test("Back from a child returns to its place among many", async (t) => {
  await server.append("many", [user("Split it.")]);
  for (let n = 10; n < 35; n++) {
    const labels = { parent: "many" };
    await server.append(`part-${n}`, [event("run.configured", { labels }), user(`Part ${n}.`)]);
  }
  const page = await server.open(t, "#/runs/many?tab=details");
  await button(page, "Show more (5 left)").click();
  const child = page.getByRole("link", { name: "Part 33." });
  await child.hover();
  const { y } = await child.boundingBox();
  await child.click();
  await reads(page.getByRole("heading", { level: 1 }), ["Part 33."]);
  await page.goBack();
  await child.waitFor();
  assert.equal((await child.boundingBox()).y, y);
});

test("a chain that does not verify is said to, with the server's finding", async (t) => {
  await server.append("broken", [user("Hello.")]);
  const page = await server.open(t);
  const json = { ok: false, events: 17, findings: [{ detail: "seq 3 has another hash" }] };
  await page.route("**/verify", (route) => route.fulfill({ json }));
  await page.goto(`${server.url}/#/runs/broken`);
  await sees(page.getByRole("alert"), "The chain does not verify: seq 3 has another hash");
});

test("a redaction leaves the open page, and is marked on its events and the chain", async (t) => {
  await server.append("leak", [user("Use marmalade."), user("Thanks.")]);
  const page = await server.open(t, "#/runs/leak?tab=events");
  await button(page, "chain verifies").waitFor();
  await sees(page.locator(".event"), "Use marmalade.");
  oncelog("redact", "--url", server.url, "--match", "marmalade", "leak");
  await button(page, "chain verifies, but for 1 redacted event").waitFor();
  await reads(page.getByText("marmalade"), []);
  await follow(page, "1 redacted event");
  await reads(page.locator(".event .badge"), ["redacted"]);
  await reads(page.locator(".event strong"), ["user.message"]);
  await sees(page, "keeps the hash of its first text");
});

test("rewound events are marked, also after a rewind is undone", async (t) => {
  const rewind = (to) => event("run.rewound", { to });
  // Seq 3 lies in a turn, so the rewind goes to before that.
  await server.append("undone", [user("One."), ...answer("Two."), user("Three."), rewind(3)]);
  const page = await server.open(t, "#/runs/undone?tab=events");
  const marked = page.locator(".event:has(.badge) > summary > :first-child");
  await reads(marked, ["#2", "#3", "#4", "#5"]);
  await server.append("undone", [user("Four."), rewind(5)]);
  await reads(marked, ["#6", "#7"]);
});

test("the export, the events, the transcript and an event are taken away exactly", async (t) => {
  const { token, config } = JSON.parse(oncelog("token", "--json", "ada", "--scopes", "read,write"));
  const own = Object.assign(await serve(config), { token });
  const digest = createHash("sha256").update("key").digest("hex");
  const odd = String.raw`{"b":1.0,"a":9007199254740993,"2":"\ud800 \u00e9 é\/"}`;
  await own.append("r", [user("First."), ...answer("Second.")]);
  await own.ask("r", "/events", `{"events":[{"id":"odd","type":"x.odd","data":${odd}}]}`);
  await own.append("r", [event("compaction", { through: 2, summary: "Short." })]);
  await own.append(
    "r",
    Array.from({ length: 1000 }, () => event("x.filler", {})),
  );
  const headers = { Authorization: `Bearer ${token}` };
  const url = `${own.url}/v1/runs/r`;
  const blob = await fetch(`${url}/blobs/${digest}`, { method: "PUT", headers, body: "key" });
  assert.ok(blob.ok, await blob.text());
  const body = async (route) => (await fetch(url + route, { headers })).text();
  const lines = async (route) =>
    `${/^{"events":\[(.*)\],"version":\d+}$/s.exec(await body(route))[1]}\n`.replaceAll(
      ',{"run":"',
      '\n{"run":"',
    );

  const permissions = ["clipboard-read", "clipboard-write"];
  const page = await own.open(t, "#/runs/r", { permissions });
  await page.getByLabel("Token").fill(token);
  await page.keyboard.press("Enter");
  await follow(page, "Download");
  const saved = async (name) => {
    const [file] = await Promise.all([page.waitForEvent("download"), button(page, name).click()]);
    return readFileSync(await file.path(), "utf8");
  };
  const events = (await lines("/events?limit=1000")) + (await lines("/events?after=1000"));
  assert.ok(events.includes(odd));
  assert.equal(await saved("Events"), events);
  process.env.ONCELOG_TOKEN = token;
  const exported = oncelog("export", "--url", own.url, "r");
  delete process.env.ONCELOG_TOKEN;
  assert.ok(exported.includes("blob.stored"));
  assert.equal(await saved("Export"), exported);
  assert.equal(await saved("Full transcript"), await body("/transcript?full=true"));

  await page.goto(`${own.url}/#/runs/r?tab=events&seq=5`);
  await page.locator(".chosen").getByRole("button", { name: "Copy" }).click();
  await sees(page, "Copied");
  assert.equal(await page.evaluate(() => navigator.clipboard.readText()), events.split("\n")[4]);
});

test("through a restart it is not called live, the place holds, and errors clear", async (t) => {
  const own = await serve();
  await own.append(
    "live",
    Array.from({ length: 200 }, (_, i) => user(`Message ${i + 1}.`)),
  );
  const page = await own.open(t, "#/runs/live?tab=events&seq=100");
  const other = await own.open(t, "#/runs/live?tab=timeline&seq=100");
  const third = await own.open(t, "#/runs/live?tab=timeline");
  const state = (each) => each.locator(".following");
  const top = async (each) => {
    await sees(each.locator(".chosen"), "Message 100.");
    await each.locator(".loading").first().waitFor({ state: "detached" });
    return (await each.locator(".chosen").boundingBox()).y;
  };
  await sees(page, "chain verifies");
  await sees(page, "0 calls");
  await sees(third, "200 rows");
  const before = [await top(page), await top(other)];
  await reads(state(page), ["live"]);

  await own.stop();
  await reads(state(page), ["reconnecting…"]);
  await tab(third, "Events");
  await sees(third.getByRole("alert"), "No reply came from the server");
  await own.start();
  await own.append("live", [user("Message 201.")]);
  for (const each of [page, other, third]) {
    await sees(each, "#201 of 201");
    await reads(state(each), ["live"]);
    await reads(each.getByRole("alert"), []);
  }
  await sees(third, "Message 2.");
  await sees(other, "201 rows");
  assert.deepEqual([await top(page), await top(other)], before);
});

test("the past stays as it was while the run goes on, until the run is erased", async (t) => {
  await server.append("past", [user("One."), user("Two.")]);
  const page = await server.open(t, "#/runs/past?tab=timeline");
  await reads(rows(page), ["message  One.", "message  Two."]);
  await page.getByRole("slider").press("Home");
  await reads(rows(page), ["message  One."]);
  await server.append("past", [user("Three.")]);
  await sees(page, "#1 of 3");
  await reads(rows(page), ["message  One."]);
  await server.ask("past", "/erase", { reason: "Asked for." });
  await sees(page.getByRole("alert"), "erased");
  await reads(rows(page), []);

  await page.clock.install();
  await page.reload();
  await sees(page.getByRole("alert"), "erased");
  const asked = [];
  page.on("request", (request) => asked.push(request.url().split("/v1/")[1]));
  await page.clock.runFor(10_000);
  await follow(page, "Runs");
  await sees(page, "as of");
  assert.ok(!asked.includes("runs/past"), asked.join());
});

test("at 390 px the heading leaves most of the screen to the content", async (t) => {
  const run = `claude-code-${"5c0375b4-57a5-4f26-b12d-d022ee4e51b7-".repeat(2)}side`;
  const long = "A long sentence that goes on. ".repeat(30);
  const labels = { project: "/home/ada/src/".repeat(8), parent: run.slice(0, 48), team: "post" };
  await server.append(run, [
    event("run.configured", { labels, agent: { model: "claude-sonnet-4-20250514" } }),
    user(long),
    ...used("c1", "a_tool_with_a_very_long_name_indeed", {}, "No.", "failed"),
    ...answer("Sorry.", { usage: { input: 123_456 }, model: "claude-sonnet-4-20250514" }),
    event("run.ended", { outcome: "failed", reason: long }),
  ]);
  const viewport = { width: 390, height: 720 };
  const page = await server.open(t, `#/runs/${run}?tab=events`, { viewport });
  for (const words of ["1 failed", "Failed: A long", "chain verifies"]) await sees(page, words);
  const content = await page.getByRole("region", { name: "Events" }).boundingBox();
  assert.ok((await heading(page).boundingBox()).height <= 135);
  assert.ok(content.y <= 720 * 0.38, `the content begins at ${content.y}`);
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 390);

  await follow(page, "Timeline");
  const kinds = page.getByRole("combobox", { name: "Kind" });
  const { width } = await kinds.boundingBox();
  await kinds.evaluate((menu) => (menu.style.flex = "none"));
  assert.ok(width >= (await kinds.boundingBox()).width, "the menu's words are cut");
});
