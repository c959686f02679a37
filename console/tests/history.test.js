// A run's history: every message, each call with its true state, and what the model was sent.
import assert from "node:assert/strict";
import { test } from "node:test";
import { answer, event, follow, oncelog, reads, sees, serve, used, user } from "./harness.js";
import { assertInView, card, list, scroll, settled, texts } from "./reader.js";

const server = await serve();
await server.append("parcel", [
  event("run.configured", { agent: { system: "Be brief." } }),
  user("Where is it?"),
  ...used("c1", "track", { order: 7 }, "Held in Zürich."), // 3 to 7
  ...answer("At customs."), // 8 to 10
  event("compaction", { through: 8, summary: "It is delayed." }),
  user("Refund it."),
  ...used("c2", "refund", { order: 7 }, "Too late.", "failed"), // 13 to 17
]);
const PARCEL = [
  ...["Where is it?", "Held in Zürich.", "At customs."],
  ...["It is delayed.", "Refund it.", "Too late."],
];
const badges = (within) => within.locator(".message > header .badge");

test("a compacted history is read from end to end, and has every message once", async (t) => {
  const [events, expected] = [[], []];
  for (let n = 1; n <= 30; n++) {
    const through = events.length + 1;
    events.push(
      user(`Ask ${n}`),
      ...used(`c${n}`, "look", {}, `Found ${n}`),
      ...answer(`Say ${n}`),
    );
    expected.push(`Ask ${n}`, `Found ${n}`, `Say ${n}`);
    if (n % 7) continue;
    // It covers the question, and leaves the turns that lie between that and itself.
    events.push(event("compaction", { through, summary: `Summary ${n}` }));
    expected.push(`Summary ${n}`);
  }
  await server.append("compacted", events);
  const page = await server.open(t, "#/runs/compacted");
  await settled(page);
  const seen = new Map();
  for (let last = -1, top = 0; top > last;) {
    const cards = await page
      .locator(".message")
      .evaluateAll((all) =>
        all.map((each) => [
          each.dataset.key,
          each.querySelector(":scope > .prose, .result > .mono").textContent,
          each.matches(".compaction"),
        ]),
      );
    assert.equal(new Set(cards.map(([key]) => key)).size, cards.length);
    for (const [key, text, marked] of cards) {
      assert.equal(marked, text.startsWith("Summary"));
      seen.set(key, text);
    }
    await scroll(page, 1000);
    [last, top] = [top, await list(page).evaluate((box) => box.scrollTop)];
  }
  assert.deepEqual([...seen.values()], expected);
});

test("a changed input is shown as it ran, and a decision with who, when and why", async (t) => {
  const grant = JSON.parse(oncelog("token", "--json", "ana", "--scopes", "read,write,approve"));
  const guarded = await serve(`search = false\n${grant.config}`);
  guarded.token = grant.token;
  const epoch = await guarded.resume("r");
  const append = (...events) => guarded.append("r", events, { epoch });
  await append(
    event("model.request", {}),
    event("tool.intent", { tool: "refund", input: { cents: 9900 }, approval: true }, "pay"),
    event("tool.intent", { tool: "close", input: {}, approval: true }, "shut"),
    event("model.done", { stop: "tools" }),
  );
  await guarded.append("r", [
    event("tool.approval", {
      call: "pay",
      decision: "change",
      input: { cents: 990 },
      reason: "A typo.",
    }),
    event("tool.approval", { call: "shut", decision: "refuse", reason: "Still in use." }),
  ]);
  const decided = await guarded.last("r");
  await append(...used("pay", "refund", {}, "Paid.").slice(3));

  const page = await guarded.open(t, "#/runs/r");
  await page.getByLabel("Token").fill(grant.token);
  await Promise.all([page.waitForEvent("load"), page.keyboard.press("Enter")]);
  await reads(badges(page), ["done", "input changed", "cancelled"]);
  await reads(card(page, "refund").locator(".given dd"), ["990"]);
  await reads(page.locator(".original dd"), ["9900"]);
  for (const [title, reason] of [
    ["Input changed", "A typo."],
    ["Refused", "Still in use."],
  ]) {
    const step = page.locator(".step", { hasText: title });
    await sees(step, "by ana");
    await sees(step, reason);
    assert.equal(
      Date.parse(await step.locator("time").getAttribute("datetime")),
      Date.parse(decided.at),
    );
  }
});

test("a finished call opens with its result, also from a hit and across a page's edge", async (t) => {
  const page = await server.open(t, "#/runs/parcel?call=c1");
  await sees(page.locator(".chosen"), "Held in Zürich.");
  await page.goto(`${server.url}/#/runs/parcel?seq=14&q=order`);
  await reads(page.locator(".chosen mark"), ["order"]);
  await sees(page.locator(".chosen"), "Too late.");
  await reads(texts(page), PARCEL);

  const call = used("far", "wait", {}, "At last.");
  const between = Array.from({ length: 200 }, (_, i) => user(`Hurry ${i}.`));
  await server.append("edge", [...call.slice(0, 4), ...between, call[4]]);
  await page.goto(`${server.url}/#/runs/edge?seq=205&q=last`);
  await assertInView(page, page.locator(".chosen mark"));
  await reads(badges(page), ["done"]);
  await page.goto(`${server.url}/#/runs/edge?seq=2&at=204`);
  await reads(badges(page), ["running"]);
  assert.doesNotMatch(await page.locator(".chosen").textContent(), /At last/);

  await page.goto(`${server.url}/#/runs/edge?seq=205&at=204`);
  await sees(page, "Event #205 came later than this.");
  await page.goto(`${server.url}/#/runs/edge?call=none`);
  await sees(page, "This run has no such call.");
});

test("Sent to the model has the request that led to a picked call", async (t) => {
  const page = await server.open(t, "#/runs/parcel?tab=sent&call=c1");
  await sees(page, "Request #3");
  await reads(texts(page), PARCEL.slice(0, 1));
  await follow(page, "Next request");
  await sees(page, "Request #8");
  await reads(texts(page), PARCEL.slice(0, 2));
  await follow(page, "Previous request");
  await sees(page, "Request #3");

  await page.goto(`${server.url}/#/runs/parcel?tab=events&seq=7`);
  await follow(page, "Sent to the model");
  await sees(page, "the call of track at #4");

  // Its result comes after a later request.
  const call = used("slow", "wait", {}, "Done.");
  const epoch = await server.resume("late");
  const past = [event("model.request", { proceed: true }), event("model.done", { stop: "end" })];
  await server.append("late", [user("Go."), ...call.slice(0, 4), ...past, call[4]], { epoch });
  await page.goto(`${server.url}/#/runs/late?tab=sent&seq=9`);
  await sees(page, "the call of wait at #4");
  await sees(page, "Request #3");
});

test("the slider shows the run as it stood and what was sent, and a link keeps it", async (t) => {
  const page = await server.open(t, "#/runs/parcel");
  await reads(texts(page), PARCEL);
  await page.getByRole("slider").fill("10");
  await reads(texts(page), PARCEL.slice(0, 3));
  for (let i = 0; i < 4; i++) await page.getByRole("slider").press("ArrowLeft");
  await reads(badges(page), ["running"]);

  await follow(page, "Sent to the model");
  await page.getByRole("slider").fill("13");
  await reads(texts(page), PARCEL.slice(3, 5));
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
  await reads(texts(other), PARCEL);
});

test("a hit on a phrase, or in a summary, opens at the match", async (t) => {
  const filler = "Some other line.\n".repeat(400);
  const result = `the lock is free\n${filler}could not take the\n\x1b[1mwrite\x1b[0m lock\n${filler}`;
  await server.append("hits", [
    user("Go."),
    ...used("c", "run", {}, result), // 2 to 6
    event("compaction", {
      through: 2,
      summary: `${filler}\nIt **was** in getApiKey at 3f9a1c7be0.`,
    }),
    user(`${"x ".repeat(150_000)}needle`),
  ]);
  const page = await server.open(t);
  for (const [seq, q, marks] of [
    [6, '"the write lock"', ["the\n", "write", " lock"]],
    [7, "apikey 3f9a1c7", ["ApiKey", "3f9a1c7"]],
    [7, '"it was in"', ["It **was** in"]],
    [8, "needle", ["needle"]],
  ]) {
    await page.goto(`${server.url}/#/runs/hits?seq=${seq}&q=${encodeURIComponent(q)}`);
    await reads(page.locator("mark"), marks);
    await assertInView(page, page.locator(".chosen mark").first());
  }
});

test("rewound parts are marked as the server has them, also after a rewind is undone", async (t) => {
  await server.append("rewound", [user("One."), ...answer("Two."), user("Three.")]);
  await server.append("rewound", [event("run.rewound", { to: 3 }), user("Four.")]); // Inside a turn.
  const page = await server.open(t, "#/runs/rewound");
  const agrees = async (expected, at = "") => {
    const { messages } = await server.ask("rewound", `/transcript?full=true${at}`);
    const gone = messages.filter((message) => message.gone === "rewound");
    assert.deepEqual(
      gone.map(({ content }) => content[0].text),
      expected,
    );
    await reads(page.locator(".message.rewound > .prose"), expected);
  };
  await reads(texts(page), ["One.", "Two.", "Three.", "Four."]);
  await sees(page, "Rewound to #3");
  await agrees(["Two.", "Three."]);
  await server.append("rewound", [event("run.rewound", { to: 5 })]);
  await agrees(["Four."]);
  await page.getByRole("slider").fill("7");
  await agrees(["Two.", "Three."], "&at=7");
});

test("a fork begins with what it inherited, and leads to its origin", async (t) => {
  await server.ask("parcel", "/fork", { run: "fork", at: 10 });
  await server.append("fork", [user("Try again.")]);
  const page = await server.open(t, "#/runs/fork?seq=2");
  await reads(texts(page), [...PARCEL.slice(0, 3), "Try again."]);
  await reads(page.locator(".message:not(.inherited).chosen > .prose"), ["Try again."]);
  await follow(list(page), "From parcel #10");
  await reads(texts(page), PARCEL);
});

test("a program's steps, waits, signals, retries, errors and redactions are shown", async (t) => {
  const epoch = await server.resume("program");
  const step = (call) => server.ask("program", "/calls", { epoch, input: {}, ...call });
  await step({ id: "pay", attempt_id: "a1", tool: "refund", repeat: "keyed" });
  const busy = {
    call: "pay",
    attempt: 1,
    outcome: "not_done",
    content: "429",
    retry_after_ms: 600_000,
  };
  await server.append("program", [event("tool.result", busy)], { epoch });
  await step({ id: "reply", tool: "oncelog:wait", repeat: "safe", wait: { signal: "mail" } });
  const page = await server.open(t, "#/runs/program");
  for (const words of ["program's step", "Not carried out", "429", "due to be tried again at"]) {
    await sees(card(page, "refund"), words);
  }
  await sees(card(page, "oncelog:wait"), "The signal has not come.");

  await server.append("program", [
    event("signal.sent", { signal: "mail", value: "Key marmalade" }),
  ]);
  await sees(page.locator(".bulletin"), 'The signal "mail" was sent');
  await sees(card(page, "The signal came"), "Key marmalade");
  const redacted = await fetch(`${server.url}/v1/redact`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ match: "marmalade", runs: ["program"], reason: "A password." }),
  });
  assert.equal(redacted.status, 200);
  await sees(page.locator(".bulletin", { hasText: "Text was redacted from #" }), "A password.");
  await sees(card(page, "The signal came").locator(".badge"), "redacted");
  assert.doesNotMatch(await list(page).textContent(), /marmalade/);

  await server.ask("program", "/lease", { epoch, release: true, error: "KeyError: order" });
  await server.append("program", [event("run.ended", { outcome: "failed", reason: "No stock." })]);
  await sees(page.locator(".bulletin.bad"), "KeyError: order");
  await sees(page.locator(".bulletin.bad", { hasText: "The run failed" }), "No stock.");
});

test("streamed text is shown as it comes, and says whether it stands", async (t) => {
  let epoch = await server.resume("stream");
  const append = (...events) => server.append("stream", events, { epoch });
  const piece = (text) => event("stream.text", { text });
  await append(event("model.request", {}), piece("Your "));
  const page = await server.open(t, "#/runs/stream");
  await append(piece("refund is"));
  await reads(texts(page), ["Your refund is"]);
  await reads(badges(page), ["streaming"]);
  epoch = await server.resume("stream", "w2");
  await reads(badges(page), ["taken back"]);
  await sees(page, "The model's turn was cut off.");
  const [request, ...rest] = answer("It is paid.");
  await append(request, piece("It is paid."), ...rest);
  await reads(texts(page), ["Your refund is", "It is paid."]);
  await reads(badges(page), ["taken back"]);
});

test("a part of the history that fails to load can be tried again", async (t) => {
  const page = await server.open(t);
  await page.route("**/runs/parcel/calls?*", (route) => route.abort());
  await page.goto(`${server.url}/#/runs/parcel`);
  await sees(list(page), "No reply came from the server");
  await page.unroute("**/runs/parcel/calls?*");
  await list(page).getByRole("button", { name: "Try again" }).click();
  await reads(texts(page), PARCEL);
});
