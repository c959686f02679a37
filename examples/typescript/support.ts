// A support agent whose tickets last for days: SHOP_URL=… MODEL=… node dist/support.js.
// The shop takes refunds and mails, and drops a request whose Idempotency-Key it has seen.
import Anthropic from "@anthropic-ai/sdk";
import { CancelRequested, Client, emit, http, type Run, TimedOut, tool } from "oncelog";
import { z } from "zod";

type Body = Pick<Anthropic.MessageCreateParams, "system" | "messages" | "tools">;

const { SHOP_URL: shop, MODEL: model } = process.env;
if (!shop || !model) throw new Error("set SHOP_URL and MODEL");
const anthropic = new Anthropic();
const DAY_MS = 86_400_000;

const refund = tool({
  name: "refund",
  description: "Refunds an order.",
  input: z.object({ order: z.int(), cents: z.int().positive() }),
  repeat: "keyed",
  approval: ({ cents }) => cents > 10_000,
  run: (asked) => http.post(`${shop}/refunds`, asked),
});

const sendMail = tool({
  name: "send_mail",
  repeat: "keyed",
  run: (mail: { to: string; text: string }) => http.post(`${shop}/mails`, mail),
});

const answer = (run: Run, name: string, prompt: string): Promise<string> =>
  run.agent<Body>(name, {
    prompt,
    format: "anthropic",
    system: "You answer a shop's customers.",
    tools: [refund],
    model: (body, options) =>
      anthropic.messages
        .stream({ ...body, model, max_tokens: 4096, cache_control: { type: "ephemeral" } }, options)
        .on("text", emit)
        .finalMessage(),
  });

async function handle(run: Run): Promise<void> {
  const { to, text } = z.object({ to: z.email(), text: z.string() }).parse(run.input);
  const mail = (name: string, text: string): Promise<unknown> =>
    run.call(name, sendMail, { to, text });
  try {
    await mail("answer", await answer(run, "question", text));
    const reply = await run.waitFor<string>("reply", "reply", { timeoutMs: 3 * DAY_MS });
    await mail("follow-up", await answer(run, "reply", reply));
    await run.end({ value: "answered" });
  } catch (error) {
    if (error instanceof CancelRequested) await mail("apology", "We have closed your ticket.");
    if (!(error instanceof TimedOut)) throw error;
    await mail("reminder", "We have not heard from you, and hope that all is well.");
    await run.end({ value: "no reply" });
  }
}

await new Client().work(handle, { labels: { pool: "support" }, concurrency: 8 });
