// What the log is told of a tool's HTTP request.
import assert from "node:assert/strict";
import { after, test } from "node:test";

import { absent, Client, http, InDoubt } from "oncelog";

import { fresh, Guarded, serve, Server } from "./harness.js";

const server = await new Server().start();
const log = new Client({ url: server.url });
const seen = [];
// The path's first part is the status to answer with, and the query has the headers.
const service = await serve((request, reply) => {
  seen.push(request);
  const { pathname, searchParams } = new URL(request.url, service.url);
  const status = pathname.split("/")[1];
  if (status === "broken") reply.destroy();
  else if (status !== "silent") {
    const body = request.headers["x-key"]
      ? `bad ${request.headers["x-key"]} at ${request.url}`
      : request.body;
    reply.writeHead(Number(status), Object.fromEntries(searchParams)).end(body);
  }
});
const closed = await serve(() => undefined);
closed.stop();
after(() => (service.stop(), server.kill()));

const OWN_KEY = { headers: { "Idempotency-Key": "own" } };
const post = (path, options) => http.post(`${service.url}/${path}`, { n: 1 }, options);

/** Makes an attempt with each function in turn. Gives the last result's data, and the call. */
async function attempt(...attempts) {
  return log.run(fresh(), async (run) => {
    for (const each of attempts) {
      await run.call("c", { name: "t", repeat: "keyed", run: each }).catch(() => undefined);
    }
    const { value } = await log.events(run.id, { type: "tool.result", order: "desc" }).next();
    assert.equal(value.data.attempt, attempts.length);
    return { ...value.data, call: await log.getCall(run.id, "c") };
  });
}
const outcomeOf = async (...attempts) => (await attempt(...attempts)).outcome;

test("a request has the key and the attempt, and a reply's JSON is the value", async () => {
  const { value, call } = await attempt(() => post("201"));
  const { headers } = seen.at(-1);
  assert.deepEqual(
    [value, headers["idempotency-key"], headers["oncelog-attempt"], headers["content-type"]],
    [{ n: 1 }, call.key, "1", "application/json"],
  );
  assert.equal((await attempt(() => post("204"))).value, null);
  const request = new Request(`${service.url}/200`, { method: "PUT", body: "text" });
  assert.equal((await attempt(async () => (await http.fetch(request)).text())).value, "text");
});

test("each reply is sorted", async () => {
  const sorted = {
    not_done: ["425", "429", "400?stripe-should-retry=true"],
    failed: ["400", "401", "402", "404", "422", "409?idempotent-replayed=true"],
    unknown: ["408", "409", "500", "503", "500?idempotent-replayed=true", "broken"],
  };
  for (const [outcome, paths] of Object.entries(sorted)) {
    for (const path of paths) assert.equal(await outcomeOf(() => post(path)), outcome, path);
  }
  const late = await attempt(() => post("silent", { timeoutMs: 50 }));
  assert.match(`${late.outcome} ${late.content}`, /^unknown .*TimeoutError/);
});

test("a request that never left is not done", async (t) => {
  const untrusted = await new Guarded({}).start();
  t.after(() => untrusted.kill());
  for (const url of [closed.url, untrusted.url, "no URL"]) {
    assert.equal(await outcomeOf(() => http.post(url, {})), "not_done", url);
  }
  assert.equal(await outcomeOf(() => post("200", { signal: AbortSignal.abort() })), "not_done");
});

test("Retry-After is seconds, or a date by the service's clock", async () => {
  const waits = [
    ["429", 0],
    ["429?retry-after=7", 7000],
    ["429?retry-after=-1", 0],
    ["503?retry-after=2", 2000],
    ["503", undefined],
    ["429?retry-after=Sun, 06 Nov 1994 08:49:37 GMT&date=Sun, 06 Nov 1994 08:49:30 GMT", 7000],
    ["429?retry-after=Sun, 06 Nov 1994 08:49:37 GMT", 0],
  ];
  for (const [path, ms] of waits) {
    assert.equal((await attempt(() => post(path))).retry_after_ms, ms, path);
  }
});

test("a refusal fails a call only if no earlier attempt is in doubt", async () => {
  const stateAfter = async (...paths) =>
    (await attempt(...paths.map((path) => () => post(path)))).call.state;
  assert.equal(await stateAfter("broken", "401"), "maybe_done");
  assert.equal(await stateAfter("broken", "429", "404"), "maybe_done");
  assert.equal(await stateAfter("broken", "402?idempotent-replayed=true"), "failed");
  assert.equal(await stateAfter("429", "402"), "failed");
});

test("a safe tool's read fails also after a doubt", async () => {
  const get = (_, { attempt }) => http.fetch(`${service.url}/${attempt === 1 ? 500 : 404}`);
  const read = { name: "read", repeat: "safe", retry: { firstMs: 1 }, run: get };
  await assert.rejects(
    log.run(fresh(), (run) => run.call("c", read)),
    { name: "Failed", value: { status: 404 } },
  );
});

test("a refusal of a probe's own request settles nothing", async () => {
  const probing = (path) => ({
    name: "t",
    run: () => post("500"),
    probe: () =>
      http.fetch(`${service.url}/${path}`).catch((error) => {
        if (error.status === 404) return absent();
        throw error;
      }),
  });
  await log.run(fresh(), async (run) => {
    for (const [path, answer] of [
      ["401", "unknown"],
      ["404", "absent"],
    ]) {
      const error = await run.call(path, probing(path), { path }).catch((thrown) => thrown);
      assert.deepEqual([error instanceof InDoubt, error.call.probe.answer], [true, answer]);
    }
  });
});

test("only a read follows a redirect", async () => {
  const before = seen.length;
  assert.equal(await outcomeOf(() => post(`303?location=${closed.url}`)), "unknown");
  assert.equal(await outcomeOf(() => post("307?location=/400", { redirect: "follow" })), "unknown");
  assert.equal(seen.length, before + 2);
  const read = async () => (await http.fetch(`${service.url}/302?location=/200`)).status;
  assert.equal((await attempt(read)).value, 200);
});

test("after a request that may have taken effect, another's refusal leaves a doubt", async () => {
  for (const first of ["200", "broken"]) {
    for (const second of ["429", "400"]) {
      const both = () =>
        post(first)
          .catch(() => 0)
          .then(() => post(second, OWN_KEY));
      assert.equal(await outcomeOf(both), "unknown", `${first}, ${second}`);
    }
  }
  const read = () => http.fetch(`${service.url}/200`).then(() => post("429"));
  assert.equal(await outcomeOf(read), "not_done");
  assert.equal(await outcomeOf(() => post("400").catch(() => post("429"))), "not_done");
});

test("two different requests never share a key", async () => {
  const before = seen.length;
  const twice = await attempt(() => post("200").then(() => post("201")));
  assert.match(`${twice.outcome} ${twice.content}`, /^unknown .*same key/);
  assert.equal(seen.length, before + 1);
  assert.equal(await outcomeOf(() => post("200").then(() => post("200"))), "done");
  await attempt(() => post("200").then(() => post("201", OWN_KEY)));
  assert.equal(seen.at(-1).headers["idempotency-key"], "own");
});

test("a recorded error has none of the request's secrets", async () => {
  const headers = { "X-Key": "SECRET-header" };
  const requests = [
    () => post("401/SECRET-path?t=SECRET-query", { headers }),
    () => post("broken/SECRET-path"),
    () => post("200", { headers: { "X-Key": "SECRET\nheader" } }),
    () => http.post("SECRET-no-url", {}),
  ];
  for (const request of requests) {
    const result = await attempt(request);
    assert.notEqual(result.outcome, "done");
    assert.doesNotMatch(JSON.stringify(result), /SECRET/);
  }
});

test("an SDK's reply is sorted in the same way", async () => {
  const reply = { status: 429, headers: { "Retry-After": "3" }, text: "slow down" };
  const { outcome, retry_after_ms, content } = await attempt(() =>
    Promise.reject(http.errorFor(reply)),
  );
  assert.deepEqual(
    [outcome, retry_after_ms, content],
    ["not_done", 3000, "NotDone: HTTP 429: slow down"],
  );
});
