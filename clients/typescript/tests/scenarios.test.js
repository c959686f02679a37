import { readdirSync } from "node:fs";
import { after, test } from "node:test";

import { connect } from "./databases.js";
import { Server } from "./harness.js";
import { DIRECTORY, load, play } from "./scenarios.js";

const server = await new Server().start();
after(() => server.kill());

for (const file of readdirSync(DIRECTORY).filter((name) => name.endsWith(".json"))) {
  for (const [name, steps] of load(file)) {
    test(`${file}: ${name}`, async (t) => play(t, server, await connect(":memory:"), steps));
  }
}
