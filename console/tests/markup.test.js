// Every view, with markup in every field: on a wide light screen, and on a narrow dark one.
import assert from "node:assert/strict";
import { test } from "node:test";
import { event, reads, sees, serve, user } from "./harness.js";

const server = await serve();
const marked = (field) => `"'><img src=x onerror=alert(1) data-in><b data-in>${field}</b>&amp;`;
const [run, call, tool] = ["run/?#%", "call", "tool"].map(marked);
const links = `[a](javascript:alert(1)) ![b](/b.png) **${marked("bold")}** ${"w".repeat(300)}`;

const agent = {
  model: marked("model"),
  system: marked("system"),
  tools: [{ name: tool, description: marked("description") }],
};
const labels = { [marked("label")]: marked("labelled") };
await server.append(run, [
  event("run.configured", { agent, labels, env: { [marked("env")]: 1 } }),
  user(marked("user")),
  event("user.message", {
    author: marked("author"),
    content: [
      { type: "text", text: links },
      { type: "media", media_type: "image/svg+xml", data: btoa(`<svg>${marked("svg")}</svg>`) },
    ],
  }),
  { ...event(`x.${marked("type")}`, { x: marked("data") }), meta: { x: marked("meta") } },
]);
const epoch = await server.resume(run, marked("worker"));
const thought = { type: "opaque", format: "anthropic", block: { thinking: marked("thought") } };
await server.append(
  run,
  [
    event("model.request", { model: marked("model") }),
    event("model.output", { content: [thought, { type: "text", text: marked("output") }] }),
    event("tool.intent", { tool, input: { [marked("name")]: marked("input") } }, call),
    event("model.done", { stop: "tools", cost_usd: 1 }),
    event("tool.call", { call }),
    event("tool.result", { call, attempt: 1, outcome: "failed", content: marked("result") }),
    event("model.request", {}),
    event("model.done", { stop: "end" }),
    event("compaction", { through: 2, summary: marked("summary") }),
  ],
  { epoch },
);
await server.leave(run, { id: marked("doubt"), tool, once: marked("once") }, marked("worker"));
const late = { call: marked("doubt"), attempt: 1, outcome: "unknown", content: marked("reason") };
await server.append(run, [event("tool.result", late)], { epoch: epoch + 1 });
await server.leave(run, { id: marked("ask"), tool, input: marked("asked"), approval: true });

const at = `runs/${encodeURIComponent(run)}`;
const VIEWS = [
  ["", "run/?#% tool doubt once worker reason asked"],
  [
    at,
    "run/?#% model label labelled user author summary bold thought output tool name input result",
  ],
  [`${at}?tab=sent`, "model system description user result"],
  [`${at}?tab=timeline`, "user model tool input worker summary"],
  [`${at}?tab=events`, "author type data meta env call"],
  [`${at}?tab=details`, "env labelled"],
  [`${at}?tab=decide`, "doubt asked"],
  ["runs", "user run/?#% label"],
  ["calls", "tool run/?#%"],
  [`search?q=${encodeURIComponent(marked("result"))}`, "result tool run/?#%"],
  ["stats?by=model", "model"],
  ["stats?by=run", "run/?#%"],
  [`runs/${encodeURIComponent(marked("missing"))}`, "missing"],
];

/** Opens every fold, and gives the fields whose markup does not come to stand there as text. */
async function missing(page, fields) {
  for (let tries = 0; fields.length && tries < 400; tries++) {
    await page.waitForTimeout(50);
    const text = await page.evaluate(() => {
      for (const fold of document.querySelectorAll("details:not([open]) > summary")) fold.click();
      return document.body.textContent;
    });
    fields = fields.filter((field) => !text.includes(marked(field)));
  }
  return fields;
}

for (const [colorScheme, width, background] of [
  ["light", 1280, "rgb(245, 246, 248)"],
  ["dark", 360, "rgb(17, 20, 24)"],
]) {
  test(`logged text stays text, and fits: ${colorScheme}, ${width} pixels`, async (t) => {
    const page = await server.open(t, "", { colorScheme, viewport: { width, height: 800 } });
    for (const [view, fields] of VIEWS) {
      // By way of another page, so that no text of the last view can count for this one.
      await page.goto(`${server.url}/#/none`);
      await sees(page, "There is no such page");
      await page.goto(`${server.url}/#/${view}`);
      assert.deepEqual(await missing(page, fields.split(" ")), [], view);
      await reads(page.locator("[data-in], main img, a:not([href^='#/'])"), []);
      const overflowing = await page
        .locator("html, .scroller")
        .evaluateAll((all) => all.filter((each) => each.scrollWidth > each.clientWidth).length);
      assert.equal(overflowing, 0, view);
    }
    const style = () => getComputedStyle(document.documentElement).backgroundColor;
    assert.equal(await page.evaluate(style), background);
  });
}

test("the policy would stop markup that got through, and the tests would see it", async (t) => {
  const page = await server.open(t);
  await sees(page, "Calls in doubt");
  await assert.rejects(
    page.evaluate(() => void (document.body.innerHTML = "<b>in</b>")),
    /TrustedHTML/,
  );
  for (let i = 0; i < 400 && !page.faults.length; i++) await page.waitForTimeout(50);
  assert.match(page.faults.pop(), /^require-trusted-types-for/);
});
