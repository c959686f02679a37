// What needs a person: doubts, approvals and alerts, and who may decide.
import assert from "node:assert/strict";
import { test } from "node:test";
import { button, event, follow, oncelog, reads, sees, serve, used, user } from "./harness.js";

const server = await serve();
const cardOf = (page, run) =>
  page.getByRole("article").filter({ has: page.getByRole("link", { name: run, exact: true }) });

async function decide(card, label, fields = {}) {
  await button(card, label).click();
  for (const [name, text] of Object.entries(fields)) await card.getByLabel(name).fill(text);
  await button(card, `Confirm: ${label.toLowerCase()}`).click();
  await card.waitFor({ state: "detached" });
}

test("an empty store says how to begin, and its command works", async (t) => {
  const page = await server.open(t);
  await sees(page, "There are no runs yet");
  await follow(page, "Runs");
  await page.getByRole("heading", { name: "Runs", exact: true }).waitFor();
  const command = await page.getByText("oncelog append").textContent();
  oncelog(...command.replaceAll("'", "").split(" ").slice(1));
  await follow(page, "Needs a person");
  await sees(page, "Nothing needs a person");
});

test("a doubt shows its evidence, and each button settles it its own way", async (t) => {
  const ways = [
    ["It happened", "done", "done"],
    ["It failed", "failed", "failed"],
    ["It did not happen", "not_done", "intended"],
    ["Go on without knowing", "abandoned", "abandoned"],
  ];
  for (const [, run] of ways) {
    await server.leave(run, { id: "mail", tool: "send_email", input: { to: "ada" } }, "mailer");
  }
  const page = await server.open(t);
  const { key } = await server.ask("done", "/calls/mail");
  for (const text of ['"ada"', key, "attempted by mailer, epoch 1", "released, with no result"]) {
    await sees(cardOf(page, "done"), text);
  }
  await sees(cardOf(page, "done"), "No new attempt: a repeat is unsafe");
  assert.equal(await button(cardOf(page, "done"), "Probe again").count(), 0);
  for (const [label, outcome, state] of ways) {
    await decide(cardOf(page, outcome), label, { Reason: "I looked." });
    const { data } = await server.last(outcome);
    assert.deepEqual(data, { call: "mail", attempt: 1, outcome, reason: "I looked." });
    assert.equal((await server.ask(outcome, "/calls/mail")).state, state);
  }
});

test("a card gives the error, the probe's answer and the retry", async (t) => {
  const command = JSON.stringify(["echo", '{"answer":"absent"}']);
  const own = await serve(`[tools.probed]\nprobe_command = ${command}`);
  const ends = {
    probed: ["unsafe", { outcome: "unknown" }],
    later: ["keyed", { outcome: "unknown", retry_after_ms: 3_600_000 }],
    spent: ["keyed", { outcome: "not_done", retry: {}, retry_after_ms: 3_600_000 }],
  };
  for (const [run, [repeat, result]] of Object.entries(ends)) {
    const { epoch } = await own.ask(run, "/resume", { worker: "w" });
    await own.ask(run, "/calls", { epoch, id: "c", attempt_id: "a", tool: run, input: {}, repeat });
    const data = { call: "c", attempt: 1, content: "<b>busy</b>", ...result };
    await own.append(run, [{ id: "r", type: "tool.result", data }], { epoch });
    await own.ask(run, "/recover", {});
  }
  const page = await own.open(t);
  for (const run of Object.keys(ends)) await sees(cardOf(page, run), "Last error: <b>busy</b>");
  await sees(cardOf(page, "later"), "Its next attempt is due at");
  await sees(cardOf(page, "spent"), "Its retries have run out");
  await sees(cardOf(page, "probed"), "The probe answered absent: the request may still be on");
  await button(cardOf(page, "probed"), "Probe again").click();
  await sees(page, "Still in doubt");
});

test("a doubt of imported history is settled from its run", async (t) => {
  const events = [user("Go."), ...used("c", "shell", "ls", undefined, "unknown")];
  await server.append("old", events, { imported: true });
  const page = await server.open(t, "#/runs/old");
  await follow(page, "To decide");
  await decide(cardOf(page, "old"), "It happened", { Result: "a.txt" });
  await follow(page, "Transcript");
  await reads(page.locator(".result"), ["a.txt"]);
});

test("a call is approved, refused, or changed with its numbers as spelled", async (t) => {
  for (const run of ["yes", "no", "less"]) {
    const input = '{"account":9007199254740993,"to":"a\\u200bb"}';
    const data = `{"tool":"refund","approval":true,"input":${input}}`;
    await server.ask(
      run,
      "/events",
      `{"events":[{"id":"pay","type":"tool.intent","data":${data}}]}`,
    );
  }
  const page = await server.open(t);
  await reads(cardOf(page, "yes").locator("dd"), ["9007199254740993", '"aU+200Bb"']);
  await decide(cardOf(page, "yes"), "Approve");
  assert.equal((await server.ask("yes", "/calls/pay")).may_call, true);
  await decide(cardOf(page, "no"), "Refuse", { Reason: "Too much." });
  assert.equal((await server.ask("no", "/calls/pay")).state, "cancelled");

  const card = cardOf(page, "less");
  await button(card, "Change").click();
  await card.getByLabel("Input").fill("{");
  await sees(card, "This is not JSON");
  await page.keyboard.press("Escape");
  await decide(card, "Change", { Input: '{"account": 9007199254740995}' });
  const stored = await fetch(`${server.url}/v1/runs/less/calls/pay`);
  assert.match(await stored.text(), /"input":\{"account":9007199254740995\}/);
});

test("a decision is for the input that was shown, and a refusal of it is said", async (t) => {
  await server.leave("moved", { id: "pay", tool: "refund", input: { cents: 5 }, approval: true });
  const { key } = await server.ask("moved", "/calls/pay");
  const page = await server.open(t);
  await button(cardOf(page, "moved"), "Approve").click();
  let sent;
  await page.route("**/runs/moved/events", async (route) => {
    sent = route.request().postDataJSON().events[0].data;
    const change = { call: "pay", decision: "change", input: { cents: 500 } };
    await server.append("moved", [event("tool.approval", change)]);
    await route.continue();
  });
  await button(page, "Confirm: approve").click();
  await cardOf(page, "moved").waitFor({ state: "detached" });
  await sees(page, "Not recorded in moved: Approve. It has changed since it was shown");
  assert.deepEqual(sent, { call: "pay", key, decision: "approve" });
  assert.equal((await server.last("moved")).data.decision, "change");
});

test("a parked run says so, and is offered again once that is acknowledged", async (t) => {
  await server.append("loops", [user("Go.")]);
  const epoch = await server.resume("loops");
  await server.ask("loops", "/lease", { epoch, release: true, park: true, error: "TooManyTurns" });
  const page = await server.open(t);
  await sees(cardOf(page, "loops"), "A run is parked");
  await sees(cardOf(page, "loops"), "No worker gets it until this is acknowledged");
  await decide(cardOf(page, "loops"), "Acknowledge");
  assert.deepEqual((await server.last("loops")).data, { kind: "parked" });
});

test("an alert is acknowledged by keyboard alone", async (t) => {
  await server.leave("twice", { id: "c", tool: "charge" });
  const attempt = { call: "c", attempt: 1 };
  await server.append("twice", [event("tool.settled", { ...attempt, outcome: "not_done" })]);
  const late = event("tool.result", { ...attempt, outcome: "done" });
  await server.append("twice", [late], { epoch: 1 });
  const page = await server.open(t);
  await sees(page, "An effect may have happened twice");
  await sees(page, "tool.settled");
  const focused = () => page.evaluate(() => document.activeElement.textContent);
  for (let i = 0; i < 30 && (await focused()) !== "Acknowledge"; i++) {
    await page.keyboard.press("Tab");
  }
  await page.keyboard.press("Enter");
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await cardOf(page, "twice").waitFor({ state: "detached" });
  assert.equal(await focused(), "Recorded in twice: Acknowledge.");
  assert.deepEqual((await server.last("twice")).data, { kind: "contradiction", call: "c" });
});

test("a token is asked for, bounds what is shown and done, and signs the decision", async (t) => {
  const grants = ["worker read,write", "reader read", "approver read,approve --runs a-"];
  const [worker, reader, approver] = grants.map((grant) =>
    JSON.parse(oncelog("token", "--json", ...grant.replace(" ", " --scopes ").split(" "))),
  );
  const guarded = await serve([worker, reader, approver].map(({ config }) => config).join("\n"));
  guarded.token = worker.token;
  for (const run of ["a-1", "b-1"])
    await guarded.leave(run, { id: "c", tool: run, approval: true });
  const page = await guarded.open(t);
  const signIn = async (token) => {
    await page.getByLabel("Token").fill(token);
    await Promise.all([page.waitForEvent("load"), page.keyboard.press("Enter")]);
  };
  await signIn("wrong");
  await sees(page, "does not know that token");

  await signIn(reader.token);
  await reads(page.locator("h3"), ["a-1", "b-1"]);
  await button(cardOf(page, "a-1"), "Approve").click();
  await button(page, "Confirm: approve").click();
  await sees(page.getByRole("alert"), "forbidden");
  await button(page, "Sign out").click();

  await signIn(approver.token);
  await reads(page.locator("h3"), ["a-1"]);
  await decide(cardOf(page, "a-1"), "Approve");
  assert.equal((await guarded.last("a-1")).actor, "approver");
  await page.goto(`${guarded.url}/#/runs/a-1?tab=events`);
  await sees(page, "tool.approval");
  await guarded.append("a-1", [user("Still followed.")]);
  await sees(page, "Still followed.");
  await page.goto(`${guarded.url}/#/runs/b-1`);
  await sees(page.getByRole("alert"), "forbidden");
});

test("a call that was always turned away says so", async (t) => {
  const epoch = await server.resume("away");
  const events = [event("tool.intent", { tool: "mail", input: {} }, "c")];
  for (let attempt = 1; attempt <= 100; attempt++) {
    events.push(event("tool.call", { call: "c" }));
    events.push(event("tool.result", { call: "c", attempt, outcome: "not_done" }));
  }
  await server.append("away", events, { epoch });
  const card = cardOf(await server.open(t), "away");
  await sees(card, "Its last 100 attempts were turned away");
  await decide(card, "Approve");
  assert.equal((await server.ask("away", "/calls/c")).may_call, true);
});

test("a call whose once another tenant took says so", async (t) => {
  const [a, b] = ["a", "b"].map((name) =>
    JSON.parse(
      oncelog("token", "--json", name, "--scopes", "read,write,approve", "--runs", `${name}-`),
    ),
  );
  const guarded = await serve(`${a.config}\n${b.config}`);
  const call = { id: "c", tool: "pay", once: "invoice-7" };
  guarded.token = a.token;
  await guarded.leave("a-1", call);
  await guarded.append("a-1", [event("tool.settled", { call: "c", attempt: 1, outcome: "done" })]);
  guarded.token = b.token;
  await guarded.leave("b-1", call);
  const page = await guarded.open(t);
  await page.getByLabel("Token").fill(b.token);
  await page.keyboard.press("Enter");
  await sees(cardOf(page, "b-1"), /another tenant's call, or .* an approver changed/);
  await decide(cardOf(page, "b-1"), "Approve");
  assert.equal((await guarded.ask("b-1", "/calls/c")).may_call, true);
});

test("a trigger's alert names it, and cannot be acknowledged", async (t) => {
  await server.append("over", [user("Go.")]);
  const set = await fetch(`${server.url}/v1/triggers/wake`, {
    method: "PUT",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ run: "over", content: "Look.", on: { type: "x.ring" } }),
  });
  assert.equal(set.status, 200);
  await server.append("over", [event("run.ended", { outcome: "completed" })]);
  await server.append("bell", [event("x.ring", {})]);
  const card = cardOf(await server.open(t), "over");
  await sees(card, "A trigger could not send its message");
  await sees(card, "Trigger wake");
  assert.equal(await card.getByRole("button").count(), 0);
});

test("the clock's alert has no run, and cannot be acknowledged", async (t) => {
  const page = await server.open(t);
  // A test cannot set the machine's clock, so this reply stands in for the server's.
  const alerts = [{ kind: "clock", run: "", since: new Date().toISOString() }];
  await page.route("**/v1/alerts*", (route) => route.fulfill({ json: { alerts } }));
  await page.reload();
  const card = page.getByRole("article").filter({ hasText: "The server's clock jumped" });
  await sees(card, "Check the clock");
  assert.equal(await card.locator("a, button").count(), 0);
});
