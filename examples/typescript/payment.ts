// Two payments that survive a kill at any step: node dist/payment.js [RUN].
import { Client } from "oncelog";

import { pay } from "./bank.js";

await new Client().run(process.argv[2] ?? "invoices-17", { takeOver: true }, async (run) => {
  const first = await run.call("paper", pay, { payee: "paper", cents: 4000 });
  const second = await run.call("ink", pay, { payee: "ink", cents: 1250 });
  await run.end();
  console.log(`Receipts ${first.receipt} and ${second.receipt}.`);
});
