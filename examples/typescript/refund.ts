// A refund through Stripe's SDK that outlasts kills and outages: node dist/refund.js CHARGE.
// It needs STRIPE_API_KEY. STRIPE_URL names a mock to use in place of Stripe.
import { Client, http, tool } from "oncelog";
import Stripe from "stripe";

const [charge, apiKey] = [process.argv[2], process.env.STRIPE_API_KEY];
if (!charge || !apiKey) throw new Error("give a charge's id, and set STRIPE_API_KEY");

const mock = process.env.STRIPE_URL ? new URL(process.env.STRIPE_URL) : undefined;
const stripe = new Stripe(apiKey, {
  maxNetworkRetries: 0, // The log keeps the retries, so that they outlast this process.
  httpClient: Stripe.createFetchHttpClient(), // The default one resends if a connection breaks.
  telemetry: false,
  ...(mock && { protocol: "http", host: mock.hostname, port: mock.port }),
});

const refund = tool({
  name: "refund",
  repeat: "keyed", // Stripe keeps a key for 24 hours, and oncelog counts on 23.
  retry: {},
  async run(asked: { charge: string; amount: number }, { key }) {
    try {
      return (await stripe.refunds.create(asked, { idempotencyKey: key })).id;
    } catch (error) {
      // With no reply, the outcome is unknown.
      if (!(error instanceof Stripe.errors.StripeError && error.statusCode)) throw error;
      throw http.errorFor({
        status: error.statusCode,
        headers: error.headers,
        text: error.message,
      });
    }
  },
});

await new Client().run(`refund-${charge}`, { takeOver: true }, async (run) => {
  const id = await run.call("refund", refund, { charge, amount: 500 });
  await run.end();
  console.log(`Refunded as ${id}.`);
});
