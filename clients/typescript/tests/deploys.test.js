// A run in flight meets new code: in a pool, and in a check beforehand.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";

import { checkReplay, Client, ReplayFailed, TimedOut } from "oncelog";
import { z } from "zod";

import { BINARY, fresh, proxy, scratch, Server, until } from "./harness.js";
import { all, counted, leftAt, poolOn } from "./programs.js";
import { response } from "./providers.js";

process.env.ONCELOG = BINARY;
const server = await new Server().start();
const log = new Client({ url: server.url });
after(() => server.kill());
const pool = poolOn(log);
const ADA = { to: "ada", text: "Hello." };

/** Leaves a run at `next` under `old`. `deploy` then gives the pool another handler. */
async function inFlight(t, old, next = "wait_signal") {
  let handler = old;
  const working = pool(t, (run) => handler(run));
  const id = await working.start();
  const call = await leftAt(log, id, next);
  await checkReplay(log, id, old);
  return { ...working, id, call, deploy: (code) => (handler = code) };
}

const thenWait = (steps) => async (run) => {
  await steps(run);
  await run.waitFor("wait", "go");
  await run.end();
};
const refused = (id, handler, message) =>
  assert.rejects(checkReplay(log, id, handler), { name: "ReplayFailed", message });
const runCommandIn = (message) =>
  execFileSync(BINARY, [
    ...message.match(/`oncelog (settle .*?)`/)[1].split(" "),
    "--url",
    server.url,
  ]);

test("a renamed step is held, unless the program means the repeat", async (t) => {
  const mail = counted("mail");
  const old = thenWait((run) => run.call("mail", mail, ADA));
  const { id, deploy, start } = await inFlight(t, old);
  const meant = await start();
  await leftAt(log, meant, "wait_signal");
  const renamed = deploy(
    thenWait((run) =>
      run.call("notify", mail, { text: "Hello.", to: "ada" }, { again: run.id === meant }),
    ),
  );
  await refused(
    id,
    renamed,
    /"mail" \(mail\) is done, and the call "notify" has the same tool and input/,
  );
  await log.signal(id, "go");
  assert.equal((await leftAt(log, id, "approve")).skipped_twin, true);
  await assert.rejects(log.run(id, renamed), /done step "mail".*old name back.*again: true/);
  assert.equal(mail.effects.length, 2);

  await log.signal(meant, "go");
  await log.result(meant);
  deploy(old);
  await log.refuse(id, "notify");
  await log.result(id);
  assert.equal(mail.effects.length, 3);
});

test("equal steps of an unchanged program are never held", async (t) => {
  const mail = counted("mail");
  const { start, errors } = pool(t, async (run) => {
    await Promise.all(["a", "b"].map((name) => run.call(name, mail, ADA)));
    await run.call("outer", { name: "outer", run: () => run.call("inner", mail, ADA) });
    for (const round of [1, 2]) {
      await run.waitFor(`wait-${round}`, "go", { timeoutMs: 20 }).catch((error) => {
        if (!(error instanceof TimedOut)) throw error;
      });
      await run.call(`reminder-${round}`, mail, ADA);
    }
    await run.end();
  });
  await log.result(await start(), { timeoutMs: 60_000 });
  assert.deepEqual([mail.effects.length, errors], [5, []]);
});

test("edited arguments show old and new, and the way on works", async (t) => {
  const [mail, edited] = [counted("mail"), { ...ADA, text: "Hi." }];
  const { id, deploy, errors, start } = await inFlight(
    t,
    thenWait((run) => run.call("mail", mail, ADA)),
  );
  const shown = /old: mail {.*"Hello."}\n {2}new: mail {.*"Hi."}\n.*run\.patched/;
  await refused(id, deploy(thenWait((run) => run.call("mail", mail, edited))), shown);
  await log.signal(id, "go");
  assert.match((await until(() => errors[0]))[0], shown);

  const patched = thenWait(async (run) =>
    run.call("mail", mail, (await run.patched("hi")) ? edited : ADA),
  );
  await checkReplay(log, id, deploy(patched));
  await log.result(id);
  await leftAt(log, await start(), "wait_signal");
  assert.deepEqual(mail.effects, [ADA, edited]);
});

test("a step that is inserted before a wait is made only by runs that had not passed it", async (t) => {
  const [mail, audit] = [counted("mail"), counted("audit")];
  const { id, deploy, start } = await inFlight(
    t,
    thenWait((run) => run.call("mail", mail, ADA)),
  );
  const inserted = (asks) =>
    thenWait(async (run) => {
      await run.call("mail", mail, ADA);
      if (!asks || ((await run.patched("audit")) && (await run.patched("audit"))))
        await run.call("audit", audit, run.id);
    });
  await refused(
    id,
    inserted(false),
    /"wait".*stopped before it, at the call "audit".*run\.patched/,
  );
  await checkReplay(log, id, deploy(inserted(true)));
  const young = await start();
  await leftAt(log, young, "wait_signal");
  for (const each of [id, young]) {
    await log.signal(each, "go");
    await log.result(each);
    const { version } = await log.getRun(each);
    assert.equal(await log.run(each, (run) => run.patched("audit")), each === young);
    assert.equal(
      await log.run(each, async (run) => (await inserted(true)(run), run.patched("later"))),
      false,
    );
    assert.equal((await log.getRun(each)).version, version);
  }
  assert.deepEqual(audit.effects, [young]);
});

const model = ({ messages }) =>
  response("anthropic", "So.", messages.length > 1 ? [] : [["refund", { cents: 500 }]]);
for (const [whose, step] of Object.entries({
  "a model's": (run, refund) =>
    run.agent("a", { prompt: "Go.", format: "anthropic", model, tools: [refund] }),
  "a program's": (run, refund) => run.call("refund", refund, { cents: 500 }),
})) {
  test(`${whose} approved call waits for a person if its tool gains a parameter`, async (t) => {
    const refund = counted("refund", { approval: true, input: z.object({ cents: z.int() }) });
    const gained = { ...refund, input: refund.input.extend({ currency: z.string() }) };
    const handler = (tool) => thenWait((run) => step(run, tool));
    const { id, call, deploy, errors } = await inFlight(t, handler(refund), "approve");
    await refused(id, deploy(handler(gained)), /currency/);
    await log.approve(id, call.call);
    const held = await leftAt(log, id, "approve");
    assert.deepEqual([held.unfit, refund.effects], [true, []]);
    assert.match(held.error, /currency/);
    await assert.rejects(
      log.run(id, handler(gained)),
      /awaits approval, since its tool does not take/,
    );
    await log.approve(id, call.call, { input: { cents: 500, currency: "EUR" } });
    await log.signal(id, "go");
    await log.result(id);
    assert.deepEqual([refund.effects, errors], [[{ cents: 500, currency: "EUR" }], []]);
  });
}

test("a removed step is named at the end, with the command that drops it", async (t) => {
  const both = async (run) => {
    const [, wait] = await Promise.allSettled([
      run.sleep("nap", 86_400_000),
      run.waitFor("wait", "go"),
    ]);
    if (wait.reason) throw wait.reason;
  };
  const { id, deploy, errors } = await inFlight(t, both);
  await refused(
    id,
    deploy(thenWait(() => {})),
    /"nap" \(oncelog:sleep\) is intended, and the program no longer has it.*oncelog settle/,
  );
  await log.signal(id, "go");
  const [message] = await until(() => errors[0]);
  assert.match(message, /'nap'/);
  runCommandIn(message);
  assert.equal(await log.result(id), null);
});

test("a check reads a store or an export, and runs and writes nothing", async (t) => {
  const [id, front, mail] = [fresh(), await proxy(server), counted("mail")];
  t.after(front.stop);
  const program =
    (work, names = ["draft", "a", "b"]) =>
    async (run) => {
      await run.configure({ labels: { code: String(work === assert.fail) } });
      await run.patched("p");
      await run.memo(names[0], work);
      await run.say("hello", "Hello.");
      await run.call("outer", { name: "outer", run: () => (work(), run.memo("inner", work)) });
      for (const name of names.slice(1))
        await run.call(name, { ...mail, run: work }, name + names.length);
      await run.call("lost", {
        name: "lost",
        run: () => Promise.reject(new Error("x")),
        probe: () => void work(),
      });
    };
  await assert.rejects(
    log.run(
      id,
      program(() => 1),
    ),
    { name: "InDoubt" },
  );
  const file = join(scratch(), "run.jsonl");
  writeFileSync(file, `${(await all(log.exportLines(id))).join("\n")}\n`);
  const never = t.mock.fn();
  for (const source of [new Client({ url: front.url }), file])
    await checkReplay(source, id, program(never));
  assert.deepEqual(
    [never.mock.callCount(), new Set(front.requests.map(({ method }) => method))],
    [0, new Set(["GET"])],
  );

  await assert.rejects(checkReplay(file, id, program(never, ["draft", "a"])), (error) => {
    assert.ok(error instanceof ReplayFailed);
    assert.equal(error.problems.length, 2);
    assert.match(error.problems[0], /old: mail "a3"\n {2}new: mail "a2"/);
    assert.match(error.problems[1], /"b" \(mail\) is done, and the replay has skipped it/);
    return true;
  });
  await refused(id, program(never, ["sketch", "a", "b"]), /"memo:draft" is stored/);
  await refused(id, (run) => run.input.order, /the handler threw TypeError/);
});

test("an edited message is a changed step, and one inside a tool replays without its mark", async () => {
  const id = fresh();
  const says = (words) => (run) => run.say("hello", words);
  await log.run(id, says("Hello."));
  await log.run(id, (run) => run.call("c", { name: "c", run: () => says("Hello.")(run) }));
  await assert.rejects(log.run(id, says("Hi.")), { name: "StepChanged", message: /run\.patched/ });
  await refused(id, says("Hi."), /message "hello" is in the log with other words/);
});

test("a step may have any name", async () => {
  const id = fresh();
  await log.start(id);
  await log.append(id, [{ id: "note", type: "x.note", data: {} }]);
  const hashed = "step:e3b0c44298fc1c149afbf4c8996fb924";
  const names = [
    "",
    hashed,
    "note",
    "run:started",
    "run:ended",
    "memo:m",
    "oncelog:x",
    "é".repeat(200),
    "a\n\u0085",
    "task:old",
  ];
  await log.run(id, async (run) => {
    // As a release stored it.
    await log.ask(id, { epoch: run.epoch, id: "task:old", tool: "echo", input: "task:old" });
  });
  const echo = counted("echo", { approval: () => false });
  const program = async (run) => {
    const values = [];
    for (const name of names) values.push(await run.call(name, echo, name));
    for (const name of ["m", "\n", "x".repeat(300)]) {
      await run.say(name, "Hello.");
      values.push(await run.memo(name, () => name), await run.patched(name));
    }
    await run.end();
    return values;
  };
  const first = await log.run(id, program);
  assert.deepEqual([await log.run(id, program), echo.effects], [first, names]);
  await checkReplay(log, id, program);
  assert.deepEqual((await log.getEvent(id, hashed)).meta, { name: "" });
  assert.equal((await log.getCall(id, "task:old")).state, "done");
});
