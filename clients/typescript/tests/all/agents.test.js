import { after, test } from "node:test";

import { testAgent } from "../examples.js";
import { Server } from "../harness.js";

const server = await new Server().start();
after(() => server.kill());

test("the agent on OpenAI's SDK pays once", (t) =>
  testAgent(t, server, "agent-openai.js", "openai-responses"));
test("the agent on Google's SDK pays once", (t) =>
  testAgent(t, server, "agent-gemini.js", "gemini"));
