import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { launch, ROOT, scratch, Server } from "../../../typescript/tests/harness.js";

test("the makers' suite passes, also with the saver reopened for each request", async (t) => {
  const server = await new Server().start();
  t.after(() => server.kill());
  const root = join(ROOT, "clients/typescript-adapters");
  const dir = scratch();
  const [config, report] = [join(dir, "vitest.config.mjs"), join(dir, "report.json")];
  const settings = {
    root,
    cacheDir: dir,
    test: {
      include: ["tests/langgraph/validation.spec.js"],
      globals: true,
      pool: "threads",
      testTimeout: 60_000,
      hookTimeout: 60_000,
      experimental: { viteModuleRunner: false },
    },
  };
  writeFileSync(config, `export default ${JSON.stringify(settings)}`);
  const vitest = join(root, "node_modules/vitest/vitest.mjs");
  const words = [vitest, "run", "--config", config, "--reporter=json", `--outputFile=${report}`];
  const { code, err } = await launch(process.execPath, words, { env: { ONCELOG_URL: server.url } })
    .ended;

  const [{ assertionResults: cases, message }] = JSON.parse(readFileSync(report)).testResults;
  assert.deepEqual(cases.filter(({ status }) => status !== "passed").slice(0, 3), []);
  assert.equal(code, 0, message + err);
  const count = (name) => cases.filter(({ fullName }) => fullName.startsWith(name)).length;
  const counts = ["plain", "reopened", "delta plain", "delta reopened"].map(count);
  assert.deepEqual(counts, [718, 718, 8, 8]);
});
