// An agent that may be killed, and run again on any host: node claude-agent-sdk.js UUID PROMPT
// It needs ONCELOG_URL, and whatever Claude Code needs to reach a model.
import { Client, InDoubt } from "oncelog";
import { openSession } from "oncelog-adapters/claude-agent-sdk";

const [id, prompt] = process.argv.slice(2);
const options = { allowedTools: ["Bash"] };

const session = await openSession(new Client(), id, { takeOver: true });
try {
  for await (const message of await session.query({ prompt, options })) {
    if (message.type === "result") console.log(message.result);
  }
} catch (error) {
  if (!(error instanceof InDoubt)) throw error;
  console.error(error.message);
  process.exitCode = 1;
} finally {
  await session.close();
}
