// How logged content is drawn, and that it can be taken away unaltered.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { answer, button, event, reads, sees, serve, used, user } from "./harness.js";
import { card, CLIPBOARD, clipboard, list, scroll, settled, texts } from "./reader.js";

const server = await serve("search = false");
const TYPED = "rm src/**/tmp/**/*.log; echo `date`";
const WORDS =
  "# Plan\n\nRun `ls`, **then** see [it](http://a.example).\n\n3. one\n7. two\n\n|a|b|\n|-|-|\n|1|2|";

test("a message is shown as typed, and only the model's words as Markdown", async (t) => {
  await server.append("typed", [user(TYPED), ...used("c", "sh", {}, TYPED), ...answer(WORDS)]);
  const page = await server.open(t, "#/runs/typed");
  await reads(page.locator(".user > .prose, .result > .mono"), [TYPED, TYPED]);
  const said = page.locator(".assistant");
  await reads(said.locator(".prose :is(.heading, code, strong, td)"), [
    "Plan",
    "ls",
    "then",
    "1",
    "2",
  ]);
  await sees(said, "[it](http://a.example)");
  assert.deepEqual(
    await said.locator("li").evaluateAll((all) => all.map((li) => li.value)),
    [3, 7],
  );
  await button(said, "Raw").click();
  await reads(said.locator(".prose"), [WORDS]);
});

/** Selects from the start of one element to the end of another, and copies that. */
async function copySelected(page, from, to = from) {
  if (from) await from.evaluate((node) => getSelection().collapse(node, 0));
  await to.evaluate((node) => getSelection().extend(node, node.childNodes.length));
  await page.keyboard.press("ControlOrMeta+c");
  return clipboard(page);
}

test("a message or a result is copied exactly, by its button or by selecting it", async (t) => {
  const typed = `  ${TYPED}\t\u202e end \n\n`;
  const result = `\x1b[31mred\x1b[0m\n${"A line.\n".repeat(100)}The end.`;
  const packed = '{"output":"a\\nb","id":9007199254740993}';
  await server.append("copy", [
    user(typed),
    ...used("c1", "sh", { n: 1 }, result),
    ...used("c2", "packer", {}, packed),
    ...answer(WORDS),
  ]);
  const page = await server.open(t, "#/runs/copy", CLIPBOARD);
  for (const [within, label, body, expected] of [
    [".user", "Copy", ".prose", typed],
    ['[data-key="3"]', "Copy result", ".result > .mono", result],
    ['[data-key="8"]', "Copy result", ".result > div", packed],
    [".assistant", "Copy", ".prose", WORDS],
  ]) {
    assert.equal(await copySelected(page, page.locator(`${within} ${body}`)), expected);
    await page.evaluate(() => navigator.clipboard.writeText(""));
    await button(page.locator(within), label).click();
    await button(page.locator(within), "Copied").waitFor();
    assert.equal(await clipboard(page), expected);
  }
  const part = await copySelected(
    page,
    page.locator(".markdown code"),
    page.locator(".markdown strong"),
  );
  assert.equal(part, "`ls`, **then**");
  assert.equal(await copySelected(page, page.locator(".markdown code")), "ls");
});

test("a selection loses nothing when the reader scrolls far to its end", async (t) => {
  const all = Array.from({ length: 200 }, (_, i) => `Message ${i}.`);
  await server.append("far", all.map(user));
  const page = await server.open(t, "#/runs/far", CLIPBOARD);
  await copySelected(page, texts(page).first());
  await scroll(page, 100_000);
  await list(page).press("End");
  await settled(page);
  const copied = await copySelected(page, null, card(page, all.at(-1)).locator(".prose"));
  assert.deepEqual(copied.match(/^Message .*$/gm), all);
});

test("a coding session has its times, authors and failed turns, and readable results", async (t) => {
  const same = Array.from({ length: 30 }, (_, i) => `line ${i}\n`).join("");
  const [before, after] = [`${same}old\n${same}first`, `${same}new\n${same}second`];
  const context = same.replace(/^line/gm, " line");
  const edits = [
    { old_string: before, new_string: after },
    { edits: [{ old_string: before, new_string: after }] },
    { oldText: before, newText: after },
    { old_str: before, new_str: after },
    `*** Begin Patch\n*** Update File: a\n@@\n${context}-old\n+new\n${context}-first\n+second\n*** End Patch`,
    { diff: "------- SEARCH\nold\nfirst\n=======\nnew\nsecond\n+++++++ REPLACE" },
  ];
  const events = [
    event("user.message", { content: "Lint first.", author: "hook" }),
    event("model.request", { model: "small" }),
    event("x.error", { source: "Request was aborted." }),
    event("model.done", { stop: "error" }),
    ...used("json", "exec", {}, JSON.stringify({ output: "one\ntwo", metadata: { exit_code: 0 } })),
    ...used("ansi", "test", {}, "\x1b[31mFAIL\x1b[0m and \x1b[32mok\x1b[0m"),
    ...edits.flatMap((input, i) => used(`edit${i}`, `edit${i}`, input, "Edited.")),
  ].map((each) => ({ ...each, meta: { at: "2020-02-03T04:05:06Z" } }));
  await server.append("session", events, { imported: true });
  const page = await server.open(t, "#/runs/session", { timezoneId: "Asia/Tokyo" });
  await reads(page.locator(".user :is(strong, time)"), ["hook", "2020-02-03 13:05:06"]);
  await sees(page.locator(".bulletin"), "Request was aborted.");
  await sees(page.locator(".bulletin"), "The model's turn failed");
  await reads(card(page, "exec").locator(".result .mono"), ["one\ntwo", "0"]);

  await reads(card(page, "FAIL").locator(".result .mono"), ["FAIL and ok"]);
  const colours = await card(page, "FAIL")
    .locator(".result .mono > span")
    .evaluateAll((all) => all.map((each) => getComputedStyle(each).color));
  assert.equal(new Set(colours).size, 3);
  await button(card(page, "FAIL"), "Raw").click();
  await sees(card(page, "FAIL"), "U+001B[31mFAIL");

  const lines = async (within, kind) =>
    (await within.locator(kind).allTextContents()).map((line) => line.replace(/^[-+]/, "").trim());
  for (const i of edits.keys()) {
    await card(page, `edit${i}`).scrollIntoViewIfNeeded();
    assert.deepEqual(await lines(card(page, `edit${i}`), ".removed"), ["old", "first"], `${i}`);
    assert.deepEqual(await lines(card(page, `edit${i}`), ".added"), ["new", "second"], `${i}`);
  }
  assert.equal(await card(page, "edit0").locator(".same").count(), 6);
  await button(card(page, "edit0"), "Show all 64 lines").click();
  assert.equal(await card(page, "edit0").locator(".same").count(), 60);
});

test("an image is drawn, and other media can only be saved", async (t) => {
  const png =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
  const image = { type: "media", media_type: "image/png", data: png };
  const drawing = { type: "media", media_type: "image/svg+xml", data: btoa("<svg/>") };
  await server.append("media", [user([image, drawing]), ...used("c", "shot", {}, [image])]);
  const page = await server.open(t, "#/runs/media");
  await card(page, "shot").waitFor();
  const widths = await page
    .locator(".message img")
    .evaluateAll((all) => Promise.all(all.map((img) => img.decode().then(() => img.naturalWidth))));
  assert.deepEqual(widths, [1, 1]);
  const [saved] = await Promise.all([
    page.waitForEvent("download"),
    button(page.locator(".media", { hasText: "svg" }), "Save").click(),
  ]);
  assert.equal(readFileSync(await saved.path(), "utf8"), "<svg/>");
});

test("Markdown that would lose a word is shown as typed", async (t) => {
  const lossy = [
    "| to | cents |\n|---|---|\n| ada | 5 | 9900 |",
    "```sh and then drop the table\nls\n```",
  ];
  const sound =
    "3. **one**\n4. two\n\n- [x] done\n\n```sh\nls\n```\n\n| a |\n|---|\n| 1 |\n\n[a]: b\n[c]: d";
  await server.append(
    "lossy",
    [...lossy, sound].flatMap((text) => [user("Go."), ...answer(text)]),
  );
  const answers = (await server.open(t, "#/runs/lossy")).locator(".markdown");
  await reads(answers.last().locator("strong, pre, td, :scope > p"), [
    "one",
    "ls",
    "1",
    "[a]: b",
    "[c]: d",
  ]);
  assert.deepEqual((await answers.allTextContents()).slice(0, -1), lossy);
});

test("imported history that tells no time is not given that of its import", async (t) => {
  await server.append("timeless", [user("Go."), ...answer("Gone.")], { imported: true });
  const page = await server.open(t, "#/runs/timeless");
  await reads(page.locator(".stamp .when"), ["no time", "no time"]);
  await page.getByRole("link", { name: "Sent to the model" }).click();
  await reads(page.locator(".request .when"), ["no time"]);
});
