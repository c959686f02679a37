// Plays clients/scenarios, whose README gives the steps.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import * as oncelog from "oncelog";

import { fresh, proxy, ROOT } from "./harness.js";

export const DIRECTORY = join(ROOT, "clients/scenarios");
export const load = (file) =>
  Object.entries(oncelog.parseJson(readFileSync(join(DIRECTORY, file), "utf8")));

class Boom extends Error {}
class NeverLeft extends Error {}

const UNSTORABLE = {
  nan: () => NaN,
  function: () => () => 1,
  huge: () => "x".repeat(17 << 20),
  deep: () => JSON.parse("[".repeat(300) + "]".repeat(300)),
  cycle() {
    const list = [];
    list.push(list);
    return list;
  },
};

function assertHas(actual, wanted, where = "the reply") {
  if (wanted === null || typeof wanted !== "object")
    return assert.equal(actual, wanted, `${where} is ${actual}, not ${wanted}`);
  if (Array.isArray(wanted)) assert.equal(actual?.length, wanted.length, `the length of ${where}`);
  for (const [name, part] of Object.entries(wanted)) {
    assertHas(actual?.[name], part, `${where}.${name}`);
  }
}

function act(script) {
  if ("throws" in script) throw new { Boom, NeverLeft }[script.throws]("scripted");
  if ("fails" in script) throw new oncelog.Failed(script.fails, { value: script.value });
  return "unstorable" in script ? UNSTORABLE[script.unstorable]() : script.returns;
}

class Player {
  run = fresh();
  workers = new Map();
  // A client takes an error in a tool for a doubt, so failed checks are also kept here.
  faults = [];
  lose = [];
  beside = [];

  constructor(server, front, database) {
    Object.assign(this, { server, database });
    this.client = new oncelog.Client({ url: front.url });
    front.after = ({ method, url }) => {
      const [route] = url.split("?");
      if (method !== "POST" || !this.lose.length || !route.endsWith(this.lose[0])) return undefined;
      this.lose.shift();
      return "drop";
    };
  }

  // Returns what the last step threw.
  async play(steps = []) {
    let thrown;
    for (const step of steps) {
      const runs = { does: 0, probe: 0 };
      const result = await this.take(step, runs).then(
        (value) => ({ value }),
        (error) => ({ error }),
      );
      if (this.faults.length > 0) throw this.faults[0];
      const where = oncelog.stringifyJson(step);
      if ("raises" in step) {
        assert.equal(result.error?.constructor.name, step.raises, `${where}: ${result.error}`);
        assert.ok(result.error.message.includes(step.says ?? ""), result.error.message);
        if ("value" in step) assert.deepEqual(result.error.value, step.value);
      } else if ("error" in result) {
        throw new Error(where, { cause: result.error });
      }
      if ("returns" in step) assert.deepEqual(result.value, step.returns);
      assert.deepEqual(runs, { does: +("does" in step), probe: +("probe" in step) }, where);
      thrown = result.error;
    }
    return thrown;
  }

  scripted(step, runs, role) {
    return async (input) => {
      runs[role]++;
      const script = step[role] ?? {};
      let letOut;
      try {
        await this.play(script.during);
        if (script.lets_out) letOut = await this.play([script.lets_out]);
        if (script.sees) assertHas(oncelog.current(), script.sees, "current()");
        if ("call" in step) assert.deepEqual(input, step.input ?? {});
      } catch (fault) {
        this.faults.push(fault);
      }
      if (letOut) throw letOut;
      if (role === "does") return act(script);
      if ("absent" in script) return oncelog.absent({ sealed: script.absent });
      return script.cannot_tell ? undefined : oncelog.done(act(script));
    };
  }

  async http(path, body) {
    const response = await fetch(`${this.server.url}/v1/runs/${this.run}${path}`, {
      ...(body && { method: "POST", body: oncelog.stringifyJson(body) }),
      headers: { "content-type": "application/json" },
    });
    const text = await response.text();
    assert.equal(response.status, 200, text);
    return oncelog.parseJson(text);
  }

  async when({ when, then }) {
    const url = `${this.server.url}/v1/runs/${this.run}${when}`;
    while (!(await fetch(url)).ok) await sleep(10);
    await this.play(then);
  }

  async take(step, runs) {
    const { tool: name = "mail", input = {}, repeat, approval, attempt } = step;
    const worker = this.workers.get(step.by ?? step.close ?? step.end);
    if ("open" in step) {
      const { open, take_over: takeOver, env, labels } = step;
      const options = { worker: open, takeOver, env, labels, ttlMs: 3_600_000 };
      return this.workers.set(open, await this.client.open(this.run, options));
    }
    if ("close" in step) return worker.close();
    if ("end" in step) return worker.end();
    if ("memo" in step) return worker.memo(step.memo, this.scripted(step, runs, "does"));
    if ("call" in step) {
      const run = this.scripted(step, runs, "does");
      const probe = step.probe && this.scripted(step, runs, "probe");
      return worker.call(
        step.call,
        { name, repeat, approval, notDone: [NeverLeft], run, probe },
        input,
      );
    }
    if ("crash" in step) {
      const { epoch } = await this.http("/resume", { worker: "doomed", take_over: true });
      const ask = { epoch, id: step.crash, attempt_id: fresh(), tool: name, input, repeat };
      return assert.ok((await this.http("/calls", ask)).execute);
    }
    if ("get" in step || "post" in step) {
      return assertHas(await this.http(step.get ?? step.post, step.body), step.has ?? {});
    }
    if ("once" in step) {
      const effect = () => (runs.does++, act(step.does ?? {}));
      return this.database.once({ key: step.once, attempt }, effect);
    }
    if ("look" in step) return this.database.probe({ key: step.look, attempt });
    if ("effects" in step) return assert.equal(await this.database.effects(), step.effects);
    if ("when" in step) return this.beside.push(this.when(step));
    if ("lose" in step) return this.lose.push(step.lose);
    assert.ok(step.restart, "an unknown step");
    await this.server.kill();
    return this.server.start();
  }
}

export async function play(t, server, database, steps) {
  const front = await proxy(server);
  t.after(front.stop);
  const player = new Player(server, front, database);
  await player.play(steps);
  await Promise.all(player.beside);
  assert.deepEqual(player.lose, [], "a reply that was to be lost");
}
