// Approval by rule.
import assert from "node:assert/strict";
import { after, test } from "node:test";

import { AwaitingApproval, Client } from "oncelog";
import { z } from "zod";

import { fresh, Server } from "./harness.js";
import { counted } from "./programs.js";
import { response } from "./providers.js";

const server = await new Server().start();
const log = new Client({ url: server.url });
after(() => server.kill());

const input = z.object({ cents: z.int() });
const STEPS = {
  "a program's": (refund, sums) => async (run) => {
    for (const cents of sums) await run.call(`refund-${cents}`, refund, { cents });
  },
  "a model's": (refund, sums) => (run) => {
    const calls = [...sums, "many"].map((cents) => ["refund", { cents }]);
    const model = ({ messages }) => response("anthropic", "So.", messages.length > 1 ? [] : calls);
    return run.agent("a", { prompt: "Go.", format: "anthropic", model, tools: [refund] });
  },
};

for (const [whose, steps] of Object.entries(STEPS)) {
  test(`a rule is asked once about ${whose} call`, async () => {
    const [id, asked] = [fresh(), []];
    const approval = async ({ cents }) => (asked.push(cents), cents > 100);
    const refund = counted("refund", { input, approval });
    const program = () => log.run(id, steps(refund, [100, 101]));
    for (const _ of [1, 2]) await assert.rejects(program(), AwaitingApproval, `replay ${_}`);
    assert.deepEqual(refund.effects, [{ cents: 100 }]);
    await log.approve(id, (await log.getRun(id)).calls[0].call);
    await program();
    assert.deepEqual([asked.sort(), refund.effects.length], [[100, 101], 2]);
  });

  test(`a rule that cannot answer runs none of ${whose} calls`, async () => {
    for (const approval of [() => undefined, () => "no", () => 0, ({ sum }) => sum.cents > 1]) {
      const refund = counted("refund", { input, approval });
      await assert.rejects(log.run(fresh(), steps(refund, [1])), TypeError);
      assert.deepEqual(refund.effects, []);
    }
  });
}
