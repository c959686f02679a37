// An outage: 150 doubts, 40 approvals, and one effect that may have happened twice.
import assert from "node:assert/strict";
import { test } from "node:test";
import { cardOf, layoutOf, shows, watch } from "./cards.js";
import { button, event, follow, reads, sees, serve } from "./harness.js";

const server = await serve("[tools.send_email]\noverdue_ms = 1");

/** Leaves `count` calls of a tool waiting, in runs of ten. */
async function flood(tool, count, more = {}) {
  for (let first = 0; first < count; first += 10) {
    const run = `${tool}-${first}`;
    const epoch = await server.resume(run);
    const events = Array.from({ length: 10 }, (_, i) => [
      event("tool.intent", { tool, input: { order: first + i }, ...more }, `c${i}`),
      ...(more.approval ? [] : [event("tool.call", { call: `c${i}` })]),
    ]);
    await server.append(run, events.flat(), { epoch });
    await server.ask(run, "/lease", { epoch, release: true });
  }
}

async function contradict(run) {
  await server.leave(run, { id: "c", tool: "charge" });
  const attempt = { call: "c", attempt: 1 };
  await server.append(run, [event("tool.settled", { ...attempt, outcome: "not_done" })]);
  await server.append(run, [event("tool.result", { ...attempt, outcome: "done" })], { epoch: 1 });
}

await flood("send_email", 120);
await flood("charge", 30);
await flood("refund", 40, { approval: true });
await contradict("twice");

const counts = (page) => page.getByRole("list", { name: "Counts" }).getByRole("link");
const rowOf = (page, call, run) =>
  page
    .getByRole("listitem")
    .filter({ has: page.getByLabel(`Select ${call} in ${run}`, { exact: true }) });
const settledIn = async (run) => (await server.ask(run, "/events?type=tool.settled")).events;

test("the true counts are at the top, and each leads to what it counts", async (t) => {
  const page = await server.open(t);
  await reads(counts(page), [
    ...["Calls in doubt 150", "send_email 120", "charge 30", "Approvals 40", "refund 40"],
    ...["Alerts 121", "may have happened twice 1", "overdue 120"],
  ]);
  await follow(page, "refund 40");
  await reads(page.locator("h2"), ["Approvals: refund"]);
  assert.ok(page.url().endsWith("#/?list=approvals&tool=refund"));
  assert.ok((await page.getByRole("article").first().boundingBox()).y < 400);
  await sees(page, "Show more (30 left)");
  await follow(page, "overdue 120");
  await reads(page.locator("h2"), ["Calls in doubt: send_email"]);
  await sees(page, "Show more (110 left)");
  await follow(page, "Calls in doubt 150");
  await reads(page.locator("h2"), ["Calls in doubt: charge", "Calls in doubt: send_email"]);
});

test("what may have happened twice comes first, and overdue is a mark on the card", async (t) => {
  const page = await watch(server, t);
  await reads(page.locator("h2"), [
    "Alerts: may have happened twice",
    ...["Calls in doubt: charge", "Calls in doubt: send_email", "Approvals: refund"],
  ]);
  const mark = (run) => cardOf(page, run).first().locator("header").getByText("overdue");
  assert.ok(await mark("send_email-0").isVisible());
  assert.ok(await mark("charge-0").isHidden());

  await button(cardOf(page, "send_email-0").first(), "Acknowledge that it is overdue").click();
  await mark("send_email-0").waitFor({ state: "hidden" });
  const before = await layoutOf(page);
  await contradict("twice-more");
  await page.poll();
  await sees(page, "New: an effect may have happened twice");
  assert.deepEqual(await layoutOf(page), before);
});

test("an idle page asks only for the counts, and reads evidence only in view", async (t) => {
  const page = await watch(server, t, "#/none");
  const asked = [];
  page.on("request", (request) => asked.push(request.url().split("/v1/")[1]));
  const stories = () => asked.filter((url) => /call=/.test(url));
  await page.goto(`${server.url}/#/?tool=charge`);
  const cards = page.getByRole("article");
  await sees(cards.first(), "The worker left the run");
  await reads(page.locator(".loading"), []);
  const inView = await cards.evaluateAll(
    (all) => all.filter((card) => card.getBoundingClientRect().top < innerHeight).length,
  );
  assert.ok(stories().length <= inView && inView < 10, stories().join());

  asked.length = 0;
  for (let i = 0; i < 10; i++) await page.poll();
  assert.deepEqual([...new Set(asked)], ["waiting"]);

  // Another run's news brings the list, and this run's the evidence too.
  await server.append("charge-20", [event("x.note", {})]);
  await Promise.all([page.waitForResponse("**/v1/doubts*"), page.poll()]);
  await page.poll();
  assert.deepEqual(stories(), []);
  const late = { call: "c0", attempt: 1, outcome: "unknown", content: "504" };
  await server.append("charge-0", [event("tool.result", late)], { epoch: 1 });
  await page.poll();
  await sees(cards.first(), "Attempt 1 ended with no clear answer: 504");
  assert.ok(stories().length <= inView);
  await shows(cards.last(), "The worker left the run");
});

test("many are decided at once, each for the key that was shown, with its own outcome", async (t) => {
  const page = await watch(server, t, "#/?tool=refund");
  await button(page, "Decide many").click();
  await reads(
    page.locator(".many dd"),
    Array.from({ length: 40 }, (_, i) => String(i)),
  );
  await button(page, "Select all").click();
  await page.getByLabel("Select c9 in refund-30").uncheck();
  await server.leave("refund-new", { id: "c", tool: "refund", approval: true });
  await page.poll();
  await sees(page, "Show 1 new");

  // One is changed under the decision, and the reply to another is lost.
  await page.route("**/runs/refund-0/events", async (route) => {
    const { call } = route.request().postDataJSON().events[0].data;
    if (call === "c1") {
      const change = { call, decision: "change", input: { order: 99 } };
      await server.append("refund-0", [event("tool.approval", change)]);
    }
    await (call === "c2" ? route.fetch().then(() => route.abort()) : route.continue());
  });
  await button(page, "Approve").click();
  await button(page, "Confirm for 39 calls").click();
  const report = page.locator(".confirm .badge");
  await reads(report, ["37 recorded", "1 not recorded", "1 with no answer", "Send those again"]);
  await button(page, "1 not recorded").click();
  await sees(rowOf(page, "c1", "refund-0"), 'Someone changed its input to {"order":99}');

  await page.unroute("**/runs/refund-0/events");
  await button(page, "Send those again").click();
  await reads(report, ["38 recorded", "1 not recorded"]);
  await sees(page, "Approvals 2");
  const { events } = await server.ask("refund-0", "/events?type=tool.approval");
  assert.equal(events.length, 10);
  for (const { data } of events.filter(({ data }) => data.call !== "c1")) {
    assert.equal(data.key, (await server.ask("refund-0", `/calls/${data.call}`)).key);
  }
  assert.equal((await server.ask("refund-30", "/calls/c9")).state, "awaiting_approval");
});

test("that many did not happen takes a reason and their number", async (t) => {
  const answers = [{ call: "c5", attempt: 1, answer: "running" }];
  await server.ask("charge-10", "/recover", { answers });
  const page = await server.open(t, "#/?tool=charge");
  await button(page, "Decide many").click();
  await button(page, "Select all").click();
  await sees(page, "29 of 30 selected. Select all leaves out 1 with a warning.");
  await sees(rowOf(page, "c5", "charge-10"), "The probe found it still under way");
  await button(page, "It did not happen").click();
  await sees(page, "the effect happens twice");
  const [reason, number] = [page.getByLabel("Reason"), page.getByLabel("Type how many")];
  const tryWith = async (why, many) => {
    await reason.fill(why);
    await number.fill(many);
    await number.press("Enter");
  };
  await tryWith("", "29");
  await tryWith("The ledger has none.", "30");
  await sees(page, "29 of 30 selected");
  assert.deepEqual(await settledIn("charge-0"), []);

  await number.fill("29");
  await page.getByLabel("Select c0 in charge-0").uncheck();
  assert.equal(await number.inputValue(), "");
  await tryWith("The ledger has none.", "28");
  await sees(page, "28 recorded");
  const settled = await settledIn("charge-10");
  assert.equal(settled.length, 9);
  for (const { data } of settled) {
    const { key } = await server.ask("charge-10", `/calls/${data.call}`);
    const reason = "The ledger has none.";
    assert.deepEqual(data, { call: data.call, attempt: 1, key, outcome: "not_done", reason });
  }
  assert.equal((await server.ask("charge-0", "/calls/c0")).state, "maybe_done");
});

test("a list that is cut short says so, and a card past its end is not called decided", async (t) => {
  await flood("ship", 20);
  const page = await watch(server, t, "#/none");
  let limit = 15;
  await page.route("**/v1/doubts*", (route) =>
    route.continue({
      url: route
        .request()
        .url()
        .replace(/limit=\d+/, `limit=${limit}`),
    }),
  );
  await page.goto(`${server.url}/#/?tool=ship`);
  for (const text of ["ship 20", "15 listed", "Not all are listed"]) await sees(page, text);
  limit = 5;
  await server.append("ship-0", [
    event("tool.settled", { call: "c0", attempt: 1, outcome: "done" }),
  ]);
  await page.poll();
  await sees(page, "Clear 1 decided");
});
