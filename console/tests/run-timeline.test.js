// A run's summary and Timeline. They need no index, so the server has none.
import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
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

const server = await serve("search = false");

const figures = (page) => page.getByRole("list", { name: "Summary" }).getByRole("link");
const column = (page, name) => page.locator(`.span:not(.part) ${name}`);
const lines = (page) => page.locator(".span .kind");

const START = Date.parse("2020-02-03T04:05:06Z");
const at = (seconds, events, more) =>
  events.map((each) => ({
    ...each,
    meta: { at: new Date(START + seconds * 1000).toISOString(), ...more },
  }));

/** A call that is asked for at `from`, and has its result at `to`. */
function timed(id, tool, from, to, outcome, more) {
  const events = used(id, tool, { path: id }, "So.", outcome);
  return [...at(from, events.slice(0, 4)), ...at(to, events.slice(4), more)];
}

// More than one page of events, with the slowest call across the edge of the first.
const session = [
  ...at(0, [user("Build it."), user("Now."), user("Please.")]),
  ...Array.from({ length: 199 }, (_, i) => timed(`r${i}`, "Read", i, i + 0.5)).flat(),
  ...timed("make", "Bash", 200, 392, "failed"),
  ...timed("test", "Bash", 400, 581),
  ...timed("lint", "Bash", 600, 3000, "failed", { at_guessed: true }),
  ...timed("fmt", "Bash", 3100, 0).map(({ meta, ...rest }, i) =>
    i < 4 ? { ...rest, meta } : rest,
  ),
  ...at(3720, answer("Built.")),
];
for (const part of [session.slice(0, 998), session.slice(998)]) {
  await server.append("session", part, { imported: true });
}

test("the summary leads to the duration, the slowest call and the failures", async (t) => {
  const page = await server.open(t, "#/runs/session?tab=details");
  await reads(figures(page), [
    ...["lasted 1 h 2 min", "203 calls", "2 failed", "slowest 3 min 12 s: Bash", "204 turns"],
    ...["cost unknown", "204 unpriced turns"],
  ]);
  await follow(page, "2 failed");
  await reads(column(page, "a"), ["call Bash make · So.", "call Bash lint · So."]);
  await reads(column(page, ".when"), ["2020-02-03 04:08:26", "2020-02-03 04:15:06"]);
  await follow(page, "slowest 3 min 12 s: Bash");
  await sees(page, "203 rows");
  await page.getByLabel("Tool").selectOption("Bash");
  // A guessed time and a missing one measure nothing.
  await reads(column(page, ".length"), ["3 min 12 s", "3 min 1 s", "", ""]);
  await reads(column(page, ".state"), ["failed", "done", "failed", "done"]);
  await follow(page, "204 turns");
  await sees(page, "204 rows");
  await sees(page.locator(".span"), "turn small");
  assert.equal((await column(page, ".length").allTextContents()).join(""), "");

  await follow(page, "lasted 1 h 2 min");
  await sees(page, "410 rows");
  await sees(page.locator(".span"), "Build it.");
  await page.getByRole("region", { name: "Timeline" }).press("End");
  await sees(page.locator(".span"), "2020-02-03 05:07:06");
});

test("a history with only guessed times has no duration", async (t) => {
  const events = [user("When?"), ...used("c", "Read", {}, "So.")];
  await server.append("undated", at(0, events, { at_guessed: true }), { imported: true });
  const page = await server.open(t, "#/runs/undated?tab=timeline");
  await reads(figures(page).filter({ hasText: /duration|slowest|lasted/ }), ["duration unknown"]);
  await reads(column(page, ".length"), ["", "", ""]);
  await reads(column(page, ".when"), Array(3).fill("~2020-02-03 04:05:06"));
});

test("the timeline has leases, attempts, probes, retries and waits", async (t) => {
  await server.leave("crash", { id: "mail", tool: "send" });
  const epoch = await server.resume("crash", "w2");
  await server.ask("crash", "/recover", {
    answers: [{ call: "mail", attempt: 1, answer: "done" }],
  });
  const pay = { epoch, id: "pay", tool: "refund", input: {}, repeat: "keyed" };
  const turnAway = async (attempt, retry_after_ms) => {
    await server.ask("crash", "/calls", { ...pay, attempt_id: `pay-${attempt}` });
    const data = { call: "pay", attempt, outcome: "not_done", content: "429", retry_after_ms };
    await server.append("crash", [event("tool.result", data)], { epoch });
  };
  await turnAway(1, 0);
  await turnAway(2, 600_000);
  const wait = { signal: "reply", until: "2099-01-02T03:04:05Z" };
  const step = { epoch, id: "answer", tool: "oncelog:wait", input: {}, repeat: "safe", wait };
  await server.ask("crash", "/calls", step);

  const page = await server.open(t, "#/runs/crash?tab=timeline");
  const kinds = "lease call attempt probe settled lease call attempt retry attempt retry wait";
  await reads(lines(page), kinds.split(" "));
  await reads(column(page, ".state"), ["released", "done", "running", "waiting to run", "waiting"]);
  await sees(page.locator(".span"), /retry\s+due at 20/);
  await sees(page.locator(".span"), 'for the signal "reply" until 2099-01-02 03:04:05');
  await follow(page, "probe");
  await sees(page.locator(".chosen"), '"type": "tool.probe"');
});

test("each call has the state that the server gives it, however it was closed", async (t) => {
  const result = (call, attempt, outcome) => event("tool.result", { call, attempt, outcome });
  const settled = (call, outcome) => event("tool.settled", { call, attempt: 1, outcome });
  const epoch = await server.resume("ways");
  const ask = (id, more) =>
    server.ask("ways", "/calls", { epoch, id, tool: id, input: {}, ...more });
  for (const id of ["late", "stale", "doubt", "again", "dropped"]) {
    await ask(id, { attempt_id: `${id}-1`, repeat: "safe" });
    await server.append("ways", [result(id, 1, "unknown")], { epoch });
  }
  await ask("again", { attempt_id: "again-2", repeat: "safe" });
  await ask("refused", { approval: true });
  await ask("unstarted");
  await server.append(
    "ways",
    [
      ...[settled("late", "abandoned"), result("late", 1, "done")],
      ...[settled("stale", "not_done"), result("stale", 1, "failed")],
      ...[result("again", 1, "failed"), result("again", 2, "done")],
      ...[settled("dropped", "abandoned"), result("dropped", 1, "failed")],
    ],
    { epoch },
  );
  await server.append("ways", [event("tool.approval", { call: "refused", decision: "refuse" })]);
  const { version } = await server.ask("ways", "");
  await server.append("ways", [event("run.ended", { outcome: "failed" })]);

  const page = await server.open(t);
  const words = {
    maybe_done: "in doubt",
    intended: "waiting to run",
    awaiting_approval: "awaiting approval",
  };
  for (let seq = version - 9; seq <= version + 1; seq++) {
    await page.goto(`${server.url}/#/runs/ways?tab=timeline&kind=call&at=${seq}`);
    const { calls } = await server.ask("ways", `/calls?at=${seq}`);
    await reads(
      column(page, ".state"),
      calls.map(({ state }) => words[state] ?? state),
    );
  }
});

test("after a restore, attempts have the server's numbers and calls their outcomes", async (t) => {
  const pay = { id: "pay", tool: "refund", input: {}, repeat: "keyed" };
  await server.ask("moved", "/calls", {
    epoch: await server.resume("moved"),
    attempt_id: "a",
    ...pay,
  });
  const dir = mkdtempSync(join(tmpdir(), "oncelog-export-"));
  t.after(() => rmSync(dir, { recursive: true }));
  writeFileSync(join(dir, "moved.jsonl"), oncelog("export", "--url", server.url, "moved"));
  const other = await serve("search = false");
  oncelog("import", "--url", other.url, join(dir, "moved.jsonl"));

  const epoch = await other.resume("moved");
  const numbers = [];
  for (const call of [pay, { ...pay, id: "look", tool: "find", repeat: "safe" }]) {
    const { attempt } = await other.ask("moved", "/calls", {
      epoch,
      attempt_id: `${call.id}-b`,
      ...call,
    });
    const result = event("tool.result", { call: call.id, attempt, outcome: "failed" });
    await other.append("moved", [result], { epoch });
    numbers.push(attempt);
  }
  assert.ok(numbers[0] > 2);
  const page = await other.open(t, "#/runs/moved?tab=timeline&kind=call");
  await sees(page, "It was restored from a copy");
  await reads(column(page, ".state"), ["failed", "failed"]);
  await reads(page.locator(".span.part strong"), ["1", `${numbers[0]}`]);
});

test("a sorted list stays as it is while the run goes on, until it is updated", async (t) => {
  await server.append("busy", timed("quick", "Read", 0, 1), { imported: true });
  const page = await server.open(t, "#/runs/busy?tab=timeline&order=slowest");
  await reads(column(page, ".length"), ["1.0 s"]);
  await server.append("busy", timed("slow", "Bash", 2, 9), { imported: true });
  await reads(column(page, ".length"), ["1.0 s", "7.0 s"]);
  await button(page, "Update the list").click();
  await reads(column(page, ".length"), ["7.0 s", "1.0 s"]);
});

test("a call that is picked in Timeline or Events is the one whose request is shown", async (t) => {
  const page = await server.open(t, "#/runs/session?tab=timeline&tool=Bash");
  await follow(page, "call Bash test");
  await page.waitForURL(/session\?call=test$/);
  await follow(page, "Sent to the model");
  await sees(page, "Request #1004");

  await follow(page, "Events");
  await sees(page.locator(".chosen"), '"id": "test"');
  const next = page.locator(".event > summary", { hasText: "#1010" });
  await next.scrollIntoViewIfNeeded();
  await next.click();
  await sees(page.locator(".chosen"), '"id": "lint"');
  await follow(page, "Sent to the model");
  await sees(page, "Request #1009");
});

test("Back returns to the same place in the Timeline", async (t) => {
  const page = await server.open(t, "#/runs/session?tab=timeline&kind=call");
  await sees(page.locator(".span"), "r0");
  await page.getByRole("region", { name: "Timeline" }).evaluate((box) => (box.scrollTop = 2600));
  const row = page.getByRole("link", { name: "call Read r105", exact: true });
  await row.hover();
  const { y } = await row.boundingBox();
  await row.click();
  await page.waitForURL(/call=r105/);
  await page.goBack();
  await row.waitFor();
  await page.locator(".loading").first().waitFor({ state: "detached" });
  assert.ok(Math.abs((await row.boundingBox()).y - y) <= 2);
});

test("a very long run is read whole only when the reader asks", async (t) => {
  await server.append("long", used("c", "Read", {}, "No.", "failed"));
  const filler = () => Array.from({ length: 1000 }, () => event("x.filler", {}));
  for (let i = 0; i < 20; i++) await server.append("long", filler());
  const page = await server.open(t);
  const asked = [];
  page.on("request", (request) => asked.push(request.url()));
  await page.goto(`${server.url}/#/runs/long?tab=details`);
  await sees(page, "It has none.");
  await button(page, "verify the chain").waitFor();
  assert.deepEqual(
    asked.filter((url) => /export|verify/.test(url)),
    [],
  );
  await button(page, "Sum up the run").click();
  await sees(page, "1 failed");
});
