// What holds on every page: waiting and retry, narrow screens, tokens, no index, and an empty store.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { BINARY, button, follow, oncelog, reads, sees, serve, used, user } from "./harness.js";

const parcel = [user("Where is it?"), ...used("c1", "track", { order: 7 }, "Held.")];
const server = await serve();
await server.append("parcel", parcel);
const PAGES = [
  ["runs", "**/v1/runs?*", "1 run"],
  ["calls", "**/v1/calls?*", "1 call"],
  ["search?q=held", "**/v1/search?*", "1 hit"],
  ["stats", "**/v1/stats?*by=day%2Cmodel*", "1 day with activity"],
];
const tally = (page) => page.locator(".found");

const grant = (name, scopes, ...more) =>
  JSON.parse(oncelog("token", "--json", name, "--scopes", scopes, ...more));
async function signIn(page, { token }) {
  await page.getByLabel("Token").fill(token);
  await Promise.all([page.waitForEvent("load"), page.keyboard.press("Enter")]);
}

test("a slow request shows that it waits, and a failed one can be tried again", async (t) => {
  const page = await server.open(t);
  for (const [hash, pattern, summary] of [...PAGES, ["runs", "**/v1/caller", "1 run"]]) {
    await page.goto(`${server.url}/#/${hash}`);
    await reads(tally(page), [summary]);
    const asked = new Promise((held) => page.route(pattern, held, { times: 1 }));
    await page.reload();
    const request = await asked;
    await reads(page.getByRole("status"), ["Loading…"]);
    await request.abort();
    await sees(page.getByRole("alert"), "No reply came");
    await button(page, "Try again").click();
    await reads(tally(page), [summary]);
    await reads(page.getByRole("alert"), []);
  }

  const asked = new Promise((held) => page.route("**/v1/stats?by=tool*", held, { times: 1 }));
  await follow(page.getByRole("navigation"), "Calls");
  await sees(page, "Loading the choices…");
  await (await asked).fulfill({ status: 502 });
  await sees(page.getByRole("alert"), "status 502");
  await button(page, "Try again").click();
  await reads(page.getByRole("combobox", { name: "Tool" }).locator("option"), ["any", "track"]);
});

test("at 390 px the heading leaves most of the screen, and nothing runs off it", async (t) => {
  const page = await server.open(t, "", { viewport: { width: 390, height: 720 } });
  for (const [hash, , summary] of PAGES) {
    await page.goto(`${server.url}/#/${hash}`);
    await reads(tally(page), [summary]);
    const { y } = await page.locator(".results").boundingBox();
    assert.ok(y < 720 / 3, `${hash} begins at ${y}`);
    await button(page, "Filters").click();
    await button(page, "Apply").waitFor();
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 390);
  }
});

test("the frame says who is signed in, and a token's prefix bounds every list", async (t) => {
  const [worker, ada] = [grant("worker", "write"), grant("ada", "read,approve", "--runs", "a-")];
  const guarded = await serve(`${worker.config}\n${ada.config}`);
  guarded.token = worker.token;
  await guarded.append("a-1", parcel);
  await guarded.append("b-1", used("c1", "secret", {}, "Held."));
  const page = await guarded.open(t, "#/runs");
  await signIn(page, worker);
  await reads(page.locator("h1"), ["This token cannot read"]);
  await follow(page, "Needs a person");
  await sees(page, "worker has only write");
  await reads(page.getByRole("alert"), []);

  await button(page, "Use another token").click();
  await signIn(page, ada);
  await reads(page.locator(".who"), ["ada · read, approve · runs a-…"]);
  for (const [hash, , summary] of PAGES) {
    await page.goto(`${guarded.url}/#/${hash}`);
    await reads(tally(page), [summary]);
    assert.doesNotMatch(await page.locator("main").textContent(), /secret|b-1/);
  }
  await button(page, "Sign out").click();
  await reads(page.locator("h1"), ["This server needs a token"]);
});

test("with no index, runs are listed and filtered, and the rest says what it needs", async (t) => {
  const plain = await serve("search = false");
  await plain.append("parcel", parcel);
  await plain.append("other", [user("Hello.")]);
  const page = await plain.open(t, "#/runs?order=cost");
  await sees(page, "In order of id");
  await reads(page.locator(".title"), ["other", "parcel"]);
  await page.getByLabel("Id begins with").fill("par");
  await page.keyboard.press("Enter");
  await reads(tally(page), ["1 run"]);
  for (const hash of ["calls", "search?q=hello", "stats", "runs?outcome=failed"]) {
    await page.goto(`${plain.url}/#/${hash}`);
    await page.reload();
    await sees(page, "needs the search index");
    await reads(page.getByRole("alert"), []);
  }
});

test("a wrong link is explained", async (t) => {
  const page = await server.open(t);
  for (const [hash, words] of [
    ["runs/nothing", "no_such_run"],
    ["runs/%E0", "There is no such page"],
    ["runs/parcel?at=99&seq=x&tab=y", "Where is it?"],
    ["stats?by=colour", "by takes day"],
    ["calls?since=soon", "since"],
  ]) {
    await page.goto(`${server.url}/#/${hash}`);
    await sees(page, words);
  }
});

/** A home with one history of Claude Code, and the program at `program` within it. */
function home(t, program) {
  const dir = mkdtempSync(join(tmpdir(), "oncelog-home-"));
  t.after(() => rmSync(dir, { recursive: true }));
  mkdirSync(dirname(join(dir, program)));
  symlinkSync(resolve(BINARY), join(dir, program));
  mkdirSync(join(dir, ".claude/projects/p"), { recursive: true });
  const message = { role: "user", content: "An old question." };
  const line = { type: "user", uuid: "u1", parentUuid: null, sessionId: "s1", message };
  writeFileSync(join(dir, ".claude/projects/p/s1.jsonl"), `${JSON.stringify(line)}\n`);
  const path = join(dir, "bin");
  mkdirSync(path, { recursive: true });
  return { cwd: dir, env: { HOME: dir, SHELL: "/bin/bash", PATH: path } };
}

/** Runs commands in bash at a terminal, with `typed` as the answer to a prompt. */
async function terminal(place, commands, typed) {
  const words = ["-qec", `set -e\n${commands.join("\n")}`, "/dev/null"];
  const shell = spawn("/usr/bin/script", words, place);
  let output = "";
  shell.stdout.on("data", (text) => (output += text));
  if (typed) shell.stdout.once("data", () => shell.stdin.write(`${typed}\n`));
  assert.deepEqual(await once(shell, "close"), [0, null], output);
}

async function printed(page) {
  await sees(page, "There are no runs yet");
  return page.locator(".welcome pre").allTextContents();
}

test("the empty store's commands work as printed, in a checkout", async (t) => {
  const page = await (await serve()).open(t, "#/runs");
  const commands = await printed(page);
  const place = home(t, "build/oncelog");
  const [demo, serving] = commands.pop().split("\n");
  await terminal(place, [...commands, demo]);
  await reads(tally(page), ["2 runs"]);
  await sees(page, "An old question.");

  const second = spawn("/bin/bash", ["--norc", "-c", serving], place);
  try {
    const [line] = await once(createInterface({ input: second.stdout }), "line");
    const reply = await fetch(`${line.replace("listening on ", "")}/v1/runs/demo`);
    assert.equal((await reply.json()).outcome, "completed");
  } finally {
    second.kill("SIGKILL");
    await once(second, "exit");
  }
});

test("they work with tokens too, also under a prefix and with the program installed", async (t) => {
  const [all, some] = [grant("all", "read,write"), grant("some", "read,write", "--runs=-a'$ ")];
  const guarded = await serve(`${all.config}\n${some.config}`);
  const [first, second] = [await guarded.open(t, "#/runs"), await guarded.open(t, "#/runs")];
  await signIn(first, all);
  await signIn(second, some);
  const commands = [await printed(first), await printed(second)];
  assert.ok(!commands.join().includes("oncelog_"), "no token is printed");
  await terminal(home(t, "build/oncelog"), commands[0].slice(0, -1), all.token);
  await terminal(home(t, "bin/oncelog"), commands[1].slice(0, -1), some.token);
  await reads(second.locator(".sheet .id"), ["-a'$ hello"]);
  await first.reload();
  await reads(tally(first), ["3 runs"]);
});
