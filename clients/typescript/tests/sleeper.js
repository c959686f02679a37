// A worker that stops itself, as a frozen machine would, "before" or "after" its guarded effect.
import { Client, tool } from "oncelog";

import { connect } from "./databases.js";

const [id, address, when] = process.argv.slice(2);
const database = await connect(address);

function sleepIf(now) {
  if (when !== now) return;
  console.log("asleep");
  process.kill(process.pid, "SIGSTOP");
}

const pay = tool({
  name: "pay",
  async run() {
    sleepIf("before");
    const receipt = await database.once(undefined, () => "the sleeper's");
    sleepIf("after");
    return receipt;
  },
});

const run = await new Client().open(id, { ttlMs: 3000 });
try {
  await run.call("first", pay);
  await run.call("second", pay);
} catch (error) {
  console.log(error.name);
} finally {
  await database.close();
}
