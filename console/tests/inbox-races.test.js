// Cards while the lists change under them: other people, probes, time limits and lost replies.
import assert from "node:assert/strict";
import { test } from "node:test";
import { cardOf, decide, fillIn, layoutOf, shows, signIn, watch } from "./cards.js";
import { button, event, follow, oncelog, reads, sees, serve } from "./harness.js";

const server = await serve();
const settle = (run, outcome, call = "c") =>
  server.append(run, [event("tool.settled", { call, attempt: 1, outcome })]);
const verdictOf = (card) => card.locator(".outcome");
const focused = (locator) => locator.evaluate((each) => each === document.activeElement);

test("of two people at one card, the second keeps it and is told who decided what", async (t) => {
  const [ada, bob] = ["ada", "bob"].map((name) =>
    JSON.parse(oncelog("token", "--json", name, "--scopes", "read,write,approve")),
  );
  const own = await serve(`${ada.config}\n${bob.config}`);
  own.token = ada.token;
  for (const run of ["early", "late"]) await own.leave(run, { id: "c", tool: "charge" });
  const [first, second] = [await own.open(t), await own.open(t)];
  await signIn(first, ada.token);
  await signIn(second, bob.token);
  const typed = { Reason: "Not in the ledger." };

  // The news comes while the form is open.
  await fillIn(cardOf(second, "early"), "It did not happen", typed);
  await decide(cardOf(first, "early"), "It happened", { Reason: "Receipt 7." });
  await sees(cardOf(second, "early"), "Your decision was not recorded");

  // It comes only as the refusal of the decision.
  await second.route("**/v1/waiting", () => {});
  const confirm = await fillIn(cardOf(second, "late"), "It did not happen", typed);
  await decide(cardOf(first, "late"), "It happened", { Reason: "Receipt 7." });
  await confirm.click();

  for (const run of ["late", "early"]) {
    const card = cardOf(second, run);
    await shows(card, "Your decision was not recorded");
    await shows(verdictOf(card), "ada said that it happened: Receipt 7.");
    assert.equal(await card.getByLabel("Reason").inputValue(), typed.Reason);
    assert.equal((await own.last(run)).actor, "ada");
  }
});

test("an approval that expires while its form is open stays, and says so", async (t) => {
  const page = await watch(server, t, "#/?tool=brief");
  await sees(page, /no runs yet|Nothing/);
  // The lists stand still from the first that has the call, however long the form takes to open.
  let still;
  await page.route("**/v1/waiting", (route) => (still ? route.fulfill(still) : route.continue()));
  await page.route("**/v1/approvals*", (route) => route.fulfill({ json: approvals }));
  const call = { id: "c", tool: "brief", input: {}, approval: true, approval_ttl_ms: 500 };
  const epoch = await server.resume("brief");
  const view = await server.ask("brief", "/calls", { epoch, ...call });
  const approvals = { calls: [{ ...view, run: "brief", version: 2 }], cursor: null };
  still = { json: { doubts: [], approvals: [{ tool: "brief", count: 1 }], alerts: [], mark: "" } };
  await page.poll();
  const card = cardOf(page, "brief");
  await sees(card, "With no decision, it is refused at");
  await fillIn(card, "Approve", { Reason: "Fine by me." });
  await server.ask("brief", "/events?type=tool.approval&wait_ms=60000");
  await page.unrouteAll();
  await page.poll();
  await shows(verdictOf(card), "Nobody approved it in time, so it was refused");
  await sees(card, "Your decision was not recorded");
  assert.equal(await card.getByLabel("Reason").inputValue(), "Fine by me.");
});

test("a doubt that a probe settles meanwhile stays, also in its run's tab", async (t) => {
  await server.leave("probed", { id: "c", tool: "probed" });
  const page = await server.open(t, "#/runs/probed?tab=decide", {
    viewport: { width: 390, height: 1400 },
  });
  const card = cardOf(page, "probed");
  await fillIn(card, "It did not happen", { Reason: "I found none." });
  const before = await layoutOf(page);
  await server.ask("probed", "/recover", { answers: [{ call: "c", attempt: 1, answer: "done" }] });
  await shows(verdictOf(card), "The probe said that it happened");
  await sees(card, "Your decision was not recorded");
  assert.deepEqual(await layoutOf(page), before);
  await server.leave("probed", { id: "d", tool: "other" });
  await sees(page, "Show 1 new");
  assert.deepEqual(await layoutOf(page), before);
  await button(page, "Show 1 new").click();
  await reads(page.locator("article h3"), ["other", "probed"]);
});

for (const width of [1280, 390]) {
  test(`nothing moves when doubts come and go, or at a decision: ${width} pixels`, async (t) => {
    const tool = `pay${width}`;
    const [a, b, c, d] = ["a", "b", "c", "0"].map((name) => `${tool}-${name}`);
    const leave = (run) => server.leave(run, { id: "c", tool, input: { cents: 9900 } });
    for (const run of [a, b, c]) await leave(run);
    const page = await watch(server, t, `#/?tool=${tool}`, { viewport: { width, height: 1400 } });
    const card = cardOf(page, b);
    const confirm = await fillIn(card, "It happened", { Reason: "Seen." });
    await sees(card.locator("form"), `It happened: ${tool} in ${b}`);
    await reads(card.locator("form dd"), ["9900"]);
    const before = await layoutOf(page);

    await leave(d);
    await settle(a, "failed");
    await page.poll();
    await sees(verdictOf(cardOf(page, a)), "Someone said that it failed");
    await sees(page, "Show 1 new");
    assert.deepEqual(await layoutOf(page), before);
    assert.ok(await focused(card.getByLabel("Reason")));

    await confirm.press("Enter");
    await sees(card, "Recorded: It happened.");
    await sees(page, "Clear 2 decided");
    assert.deepEqual(await layoutOf(page), before);
    assert.ok(await focused(confirm));
    const receipt = await card.getByText("Recorded:").boundingBox();
    assert.ok(receipt.y > 0 && receipt.y + receipt.height <= 1400);

    await button(page, "Show 1 new").click();
    await reads(page.locator("article > header .id"), [a, b, c, d]);
    assert.ok(await focused(cardOf(page, d)));
    await button(page, "Clear 2 decided").click();
    await reads(page.locator("article > header .id"), [c, d]);
  });
}

test("Back returns to the same cards, the typed text and the same place", async (t) => {
  for (let i = 0; i < 12; i++) await server.leave(`back-${i}`, { id: "c", tool: "back" });
  const page = await server.open(t, "#/?tool=back");
  await button(page, "Show more (2 left)").click();
  await decide(cardOf(page, "back-10"), "It failed");
  const card = cardOf(page, "back-11");
  await fillIn(card, "It happened", { Reason: "Half typ" });
  await card.getByRole("link", { name: "back-11" }).click({ trial: true });
  const before = await layoutOf(page);
  await follow(card, "back-11");
  await page.getByRole("heading", { name: "back-11" }).waitFor();
  await page.goBack();
  assert.equal(await card.getByLabel("Reason").inputValue(), "Half typ");
  assert.deepEqual(await layoutOf(page), before);
});

test("a decision whose reply is lost is sent again as it was, and stored once", async (t) => {
  await server.leave("lost", { id: "c", tool: "lost" });
  const page = await server.open(t, "#/?tool=lost");
  const card = cardOf(page, "lost");
  const lose = (route) => route.fetch().then(() => route.abort());
  await page.route("**/runs/lost/events", lose, { times: 1 });
  await (await fillIn(card, "It did not happen")).click();
  await sees(card, "It is not known whether this was recorded");
  // A second attempt falls in doubt, and the resend must not settle that one.
  await server.leave("lost", { id: "c", tool: "lost" });
  await sees(page, "Show 1 new");
  await button(card, "Send again").click();
  await sees(card, "Recorded: It did not happen.");
  assert.equal((await server.ask("lost", "/events?type=tool.settled")).events.length, 1);
  await button(page, "Show 1 new").click();
  await sees(card.last(), "attempt 2");
});

test("a call that is held again at once after its approval gets a new card", async (t) => {
  await server.leave("again", { id: "c", tool: "again", approval: true });
  const epoch = await server.resume("again");
  const unfit = () =>
    server.append("again", [event("tool.unfit", { call: "c", content: "no" })], { epoch });
  await server.append("again", [event("tool.approval", { call: "c", decision: "approve" })]);
  await unfit();
  const page = await server.open(t, "#/?tool=again");
  await page.route("**/runs/again/events", async (route) => {
    const response = await route.fetch();
    await unfit();
    await route.fulfill({ response });
  });
  await decide(cardOf(page, "again"), "Approve");
  await sees(page, "Show 1 new");
});

test("a failed look is said, moves no card, and ends when the server answers", async (t) => {
  await server.leave("down", { id: "c", tool: "down" });
  const page = await watch(server, t, "#/?tool=down");
  await fillIn(cardOf(page, "down"), "It happened");
  const before = await layoutOf(page);
  await page.route("**/v1/waiting", (route) => route.abort());
  await page.clock.fastForward(3000);
  await button(page, "Try again").waitFor();
  assert.deepEqual(await layoutOf(page), before);
  await page.unroute("**/v1/waiting");
  await page.poll();
  await reads(page.getByRole("alert"), []);
});

test("neither a held Enter nor a double click confirms the form that it opens", async (t) => {
  await server.leave("hasty", { id: "c", tool: "hasty", approval: true });
  const page = await server.open(t, "#/?tool=hasty");
  const card = cardOf(page, "hasty");
  await button(card, "Approve").focus();
  await page.keyboard.down("Enter");
  await card.getByLabel("Reason").and(page.locator(":focus")).waitFor();
  await page.keyboard.down("Enter");
  await page.keyboard.up("Enter");
  await reads(card.locator(".receipt"), [""]);

  // The second half of a double click, with the form scrolled under the pointer.
  await button(card, "Confirm: approve").hover();
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
  await reads(card.locator(".receipt"), [""]);
  await decide(card, "Refuse");
});

test("a selected call leaves the selection when a probe finds it under way", async (t) => {
  for (const run of ["slow-1", "slow-2"]) await server.leave(run, { id: "c", tool: "slow" });
  const page = await watch(server, t, "#/?tool=slow");
  for (const name of ["Decide many", "Select all", "It did not happen"]) {
    await button(page, name).click();
  }
  await page.getByLabel("Type how many").fill("2");
  const answers = [{ call: "c", attempt: 1, answer: "running" }];
  await server.ask("slow-2", "/recover", { answers });
  await page.poll();
  await sees(page, "1 of 2 selected. Select all leaves out 1 with a warning.");
  assert.equal(await page.getByLabel("Type how many").inputValue(), "");
});

test("a card stops promising another attempt when the call's key has run out", async (t) => {
  await server.leave("keyed", { id: "c", tool: "keyed", repeat: "keyed", key_ttl_ms: 1 });
  const page = await watch(server, t, "#/none");
  // The first list is as it was while the key lasted.
  const lasting = async (route) => {
    const json = await (await route.fetch()).json();
    Object.assign(json.calls[0], { may_call: true, why: undefined });
    await route.fulfill({ json });
  };
  await page.route("**/v1/doubts*", lasting, { times: 1 });
  await page.goto(`${server.url}/#/?tool=keyed`);
  await sees(page, "A repeat does no harm while its key lasts");
  await page.clock.fastForward(60_000);
  await sees(page, "It is not tried again");
});

test("a resend does not approve a later hold of the call, which has the same key", async (t) => {
  await server.leave("later", { id: "c", tool: "later", approval: true });
  const page = await watch(server, t, "#/?tool=later");
  const card = cardOf(page, "later");
  await page.route("**/runs/later/events", (route) => route.abort(), { times: 1 });
  await (await fillIn(card, "Approve")).click();
  await sees(card, "It is not known whether this was recorded");
  await server.append("later", [event("tool.approval", { call: "c", decision: "approve" })]);
  const epoch = await server.resume("later");
  await server.append("later", [event("tool.unfit", { call: "c", content: "no" })], { epoch });
  await page.poll();
  await sees(page, "Show 1 new");
  await button(card, "Send again").click();
  await sees(card, "Your decision was not recorded");
  assert.equal((await server.ask("later", "/calls/c")).state, "awaiting_approval");
});

test("a card that has not heard of a later hold does not approve it", async (t) => {
  await server.leave("unheard", { id: "c", tool: "unheard", approval: true });
  const page = await server.open(t, "#/?tool=unheard");
  const card = cardOf(page, "unheard");
  const confirm = await fillIn(card, "Approve");
  await page.route("**/runs/unheard/events", async (route) => {
    if (route.request().method() === "POST") {
      await server.append("unheard", [event("tool.approval", { call: "c", decision: "approve" })]);
      const epoch = await server.resume("unheard");
      await server.append("unheard", [event("tool.unfit", { call: "c", content: "no" })], {
        epoch,
      });
    }
    await route.continue();
  });
  await confirm.click();
  await sees(card, "Your decision was not recorded");
  assert.equal((await server.ask("unheard", "/calls/c")).state, "awaiting_approval");
});
