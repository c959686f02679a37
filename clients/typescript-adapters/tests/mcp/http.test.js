// `oncelog mcp --upstream` between the real SDKs. tests/tools/test_mcp_http.py has its rules one by
// one.
import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { after, test } from "node:test";
import {
  BINARY,
  Server,
  fresh,
  launch,
  scratch,
  until,
} from "../../../typescript/tests/harness.js";
import { MODERN, MOMENTS, connectTo, linesOf, serverFor, settle } from "./client.js";

process.env.NODE_COMPILE_CACHE = scratch();
const server = await new Server().start();
after(() => server.kill());

const textOf = (result) => result.content[0].text;

async function remote(t, revision) {
  const directory = scratch();
  let [child, port] = [undefined, 0];
  async function start() {
    child = launch(process.execPath, [...serverFor(revision, directory), String(port)]);
    port = Number(await once(child.stdout, "data"));
  }
  const kill = () => (child.kill("SIGKILL"), child.ended);
  t.after(kill);
  await start();
  const url = new URL(`http://127.0.0.1:${port}/mcp`);
  const proxy = [BINARY, "mcp", "--url", server.url, "--run", fresh(), "--upstream", url.href];
  return {
    directory,
    effects: () => linesOf(`${directory}/effects`).sort(),
    restart: () => kill().then(start),
    async connect(guarded = true) {
      const session = await connectTo(revision, guarded ? proxy : url);
      t.after(() => session.client.close());
      return session;
    },
  };
}

async function underKills(t, revision, victim, guarded) {
  const mail = await remote(t, revision);
  let session = await mail.connect(guarded);
  const cut = Promise.allSettled(MOMENTS.map((to) => session.call("stall", to)));
  await until(() => MOMENTS.every((to) => existsSync(`${mail.directory}/stalled ${to}`)));
  if (victim === "server") await mail.restart();
  if (victim === "proxy" && guarded) process.kill(session.client.transport.pid, "SIGKILL");
  // The proxy makes up for a server's restart, which a client of its own would notice.
  if (victim === "proxy" || !guarded) {
    await session.client.close();
    session = await mail.connect(guarded);
  }
  await cut;
  let doubts = 0;
  for (const to of MOMENTS) {
    const result = await session.call("stall", to);
    if (!result.isError) continue;
    doubts++;
    settle(BINARY, textOf(result), mail.effects().includes(to) ? "done" : "not_done");
    assert.ok(!(await session.call("stall", to)).isError);
  }
  assert.deepEqual(new Set(mail.effects()), new Set(MOMENTS));
  return { repeats: mail.effects().length - MOMENTS.length, doubts };
}

for (const revision of ["2025-11-25", MODERN]) {
  test(`questions, tasks and the transport's own features in revision ${revision}`, async (t) => {
    const mail = await remote(t, revision);
    const session = await mail.connect();
    assert.equal(session.agreed, revision);
    assert.equal(textOf(await session.call("confirm", "a")), "sent to a");
    assert.equal(textOf(await session.task("b")), "sent to b");
    const own = revision === MODERN ? "mirrored" : "resumed";
    assert.equal(textOf(await session.call(own, "é")), "sent to é");
    assert.deepEqual(mail.effects(), ["a", "b", "é"]);
  });

  for (const victim of ["server", "proxy"]) {
    test(`a killed ${victim} in revision ${revision}`, async (t) => {
      assert.deepEqual(await underKills(t, revision, victim, false), { repeats: 2, doubts: 0 });
      assert.deepEqual(await underKills(t, revision, victim, true), { repeats: 0, doubts: 3 });
    });
  }
}
