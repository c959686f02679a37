// A job with no model: node dist/job.js [RUN]. Its "mails" are lines of ./outbox.txt.
import { randomInt } from "node:crypto";
import { appendFile, readFile } from "node:fs/promises";

import { absent, Client, done, tool } from "oncelog";

const sendMail = tool({
  name: "send_mail",
  repeat: "unsafe",
  async run({ to, text }: { to: string; text: string }, { key }) {
    await appendFile("outbox.txt", `${key} ${to} ${text}\n`, { flush: true });
  },
  // A file cannot refuse a worker that only slept, so "absent" is not sealed: a person decides.
  async probe(_, { key }) {
    const outbox = await readFile("outbox.txt", { encoding: "utf8", flag: "a+" });
    return outbox.includes(key) ? done() : absent();
  },
});

await new Client().run(process.argv[2] ?? "order-42", { takeOver: true }, async (run) => {
  const text = await run.memo("draft", () => `Your pick-up code is ${randomInt(1e6)}.`);
  await run.call("notify", sendMail, { to: "customer@example.com", text });
  await run.call("copy", sendMail, { to: "shop@example.com", text });
  await run.end();
  console.log(text);
});
