// What needs a person: doubts, approvals and alerts, and who may decide.
import assert from "node:assert/strict";
import { test } from "node:test";
import { cardOf, decide, shows, signIn } from "./cards.js";
import { button, event, oncelog, reads, sees, serve, used, user } from "./harness.js";

const server = await serve();

test("a store with no runs says how to begin, and then that nothing waits", async (t) => {
  const page = await server.open(t);
  await sees(page, "There are no runs yet");
  await server.append("hello", [user("Hello.")]);
  await sees(page, "Nothing needs a person");
});

test("a doubt says what happened, what to check and what each choice does", async (t) => {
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
  await shows(
    cardOf(page, "done"),
    '"ada"',
    "It was left unknown whether this took effect",
    `Look for it in the service behind the tool, by its input or by its idempotency key ${key}`,
    "The worker mailer began an attempt",
    "The worker left the run, with no result",
    "A repeat is not safe",
    "It counts as done, and is not run again",
    "It may be run again",
  );
  assert.doesNotMatch(await page.locator("main").innerText(), /maybe_done|epoch|lease|tool\.\w/);
  assert.equal(await button(cardOf(page, "done"), "Probe again").count(), 0);
  for (const [label, outcome, state] of ways) {
    await decide(cardOf(page, outcome), label, { Reason: "I looked." });
    const { data } = await server.last(outcome);
    const { key, state: now } = await server.ask(outcome, "/calls/mail");
    assert.deepEqual(data, { call: "mail", attempt: 1, key, outcome, reason: "I looked." });
    assert.equal(now, state);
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
  await sees(cardOf(page, "probed"), "The probe found no trace of it: the request may still be on");
  await shows(cardOf(page, "later"), "Attempt 1 ended with no clear answer, and was told to wait");
  await button(cardOf(page, "probed"), "Probe again").click();
  await sees(page, "Still in doubt");
});

test("a doubt of imported history is settled from its run", async (t) => {
  const events = [user("Go."), ...used("c", "shell", "ls", undefined, "unknown")];
  await server.append("old", events, { imported: true });
  const page = await server.open(t, "#/runs/old");
  await page.getByRole("link", { name: /^To decide/ }).click();
  await decide(cardOf(page, "old"), "It happened", { Result: "a.txt" });
  assert.equal((await server.ask("old", "/calls/c")).content, "a.txt");
  await sees(cardOf(page, "old"), "You decided: It happened");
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
  await sees(cardOf(page, "moved"), "Your decision was not recorded");
  await sees(cardOf(page, "moved").locator(".outcome"), 'changed its input to {"cents":500}');
  assert.deepEqual(sent, { call: "pay", key, hold: 1, decision: "approve" });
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
  await shows(
    cardOf(page, "twice"),
    "The call to charge is now done",
    "said that it did not happen",
  );
  const focused = () => page.evaluate(() => document.activeElement.textContent);
  for (let i = 0; i < 40 && (await focused()) !== "Acknowledge"; i++) {
    await page.keyboard.press("Tab");
  }
  await page.keyboard.press("Enter");
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await sees(cardOf(page, "twice"), "Recorded: Acknowledge.");
  assert.equal(await focused(), "Confirm: acknowledge");
  assert.deepEqual((await server.last("twice")).data, { kind: "contradiction", call: "c" });
});

test("a token gets only the buttons that it may use, and signs its decisions", async (t) => {
  const grants = [
    "worker read,write",
    "reader read",
    "approver read,approve --runs a-",
    "blind approve",
  ];
  const tokens = grants.map((grant) =>
    JSON.parse(oncelog("token", "--json", ...grant.replace(" ", " --scopes ").split(" "))),
  );
  const [worker, reader, approver, blind] = tokens;
  const probe = `[tools.mail]\nprobe_command = ["echo", '{"answer":"unknown"}']`;
  const guarded = await serve([...tokens.map(({ config }) => config), probe].join("\n"));
  guarded.token = worker.token;
  for (const run of ["a-1", "b-1"]) {
    await guarded.leave(run, { id: "c", tool: "pay", approval: true });
  }
  for (const run of ["b-2", "b-3"]) await guarded.leave(run, { id: "c", tool: "mail" });
  await guarded.append("b-4", [user("Go.")]);
  const epoch = await guarded.resume("b-4");
  await guarded.ask("b-4", "/lease", { epoch, release: true, park: true });
  const page = await guarded.open(t);
  const offers = (titles, buttons) =>
    reads(page.locator("h3"), titles).then(() => reads(page.locator(".pile button"), buttons));
  const all = ["mail", "mail", "pay", "pay", "A run is parked"];

  await signIn(page, "wrong");
  await sees(page, "does not know that token");
  await signIn(page, reader.token);
  await offers(all, []);
  await sees(cardOf(page, "a-1"), "To decide this takes a token with the scope approve");
  await button(page, "Sign out").click();

  await signIn(page, worker.token);
  await offers(all, ["Probe again", "Probe again", "Acknowledge"]);
  await button(page, "Sign out").click();

  await signIn(page, approver.token);
  await offers(["pay"], ["Approve", "Change", "Refuse"]);
  await sees(page, "Approvals 1");
  await decide(cardOf(page, "a-1"), "Approve");
  assert.equal((await guarded.last("a-1")).actor, "approver");
  await button(page, "Sign out").click();

  const forbidden = [];
  page.on("response", (reply) => reply.status() === 403 && forbidden.push(reply.url()));
  await signIn(page, blind.token);
  await reads(page.locator("h3"), ["mail", "mail", "pay"]);
  await decide(cardOf(page, "b-1"), "Refuse");
  await decide(cardOf(page, "b-2"), "It failed");
  assert.equal((await guarded.last("b-1")).actor, "blind");
  await page.getByRole("link", { name: "Alerts 1" }).click();
  await sees(page, "To see the alerts takes a token with the scope read");
  assert.deepEqual(forbidden, []);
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
  await shows(card, "Its last 100 attempts were turned away", "Its earlier events are in its run");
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
  await signIn(page, b.token);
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

test("an approval says that its step was skipped, or that its input no longer fits", async (t) => {
  const mail = { tool: "send", input: "ada", passed: 0 };
  let epoch = await server.resume("renamed");
  await server.ask("renamed", "/calls", { epoch, id: "mail", attempt_id: "a1", ...mail });
  const result = event("tool.result", { call: "mail", attempt: 1, outcome: "done" });
  await server.append("renamed", [result], { epoch });
  await server.leave("renamed", { id: "notify", ...mail });

  await server.leave("unfit", { id: "pay", tool: "refund", approval: true });
  await server.append("unfit", [event("tool.approval", { call: "pay", decision: "approve" })]);
  epoch = await server.resume("unfit");
  const unfit = event("tool.unfit", { call: "pay", content: "currency is required" });
  await server.append("unfit", [unfit], { epoch });

  const page = await server.open(t, "#/?list=approvals");
  await sees(cardOf(page, "renamed"), "The program has skipped that earlier step");
  await sees(cardOf(page, "unfit"), "Its tool does not take this input");
  await sees(cardOf(page, "unfit"), "currency is required");
});

test("an input that was redacted is marked", async (t) => {
  const input = { password: "[redacted by oncelog]" };
  await server.leave("masked", { id: "c", tool: "log_in", input });
  const card = cardOf(await server.open(t, "#/?tool=log_in"), "masked");
  await shows(
    card,
    "Part of this input was redacted. If it runs, the tool gets [redacted by oncelog]",
  );
});
