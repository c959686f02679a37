// The README's job, with an installed client and server. It is killed after each effect.
import { randomUUID } from "node:crypto";
import { appendFileSync, readFileSync } from "node:fs";

import { done, local, tool } from "oncelog";

const sendMail = tool({
  name: "send_mail",
  run({ to, text }, { key }) {
    appendFileSync("outbox.txt", `${key} ${to} ${text}\n`);
    process.kill(process.pid, "SIGKILL");
  },
  probe: (_, { key }) => (readFileSync("outbox.txt", "utf8").includes(key) ? done() : undefined),
});

const log = await local("data");
await log.run("order-42", { takeOver: true }, async (run) => {
  const text = await run.memo("draft", randomUUID);
  for (const to of "abc") await run.call(`notify-${to}`, sendMail, { to, text });
  console.log(text);
});
