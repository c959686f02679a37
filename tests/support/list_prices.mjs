// Prints cases for the server's prices, each with what the package's own calcPrice says.
import { createRequire } from "node:module";

const require = createRequire(new URL("../../prices/", import.meta.url));
const { calcPrice, waitForUpdate } = require("@pydantic/genai-prices");

let seed = 19;
const below = (n) => (seed = (seed * 48271) % 2147483647) % n;
const any = (...choices) => choices[below(choices.length)];

function names(rule) {
  if (rule.or ?? rule.and) return (rule.or ?? rule.and).flatMap(names);
  const start = rule.starts_with ?? rule.contains;
  return start ? [start, `${start}-20260102`] : rule.equals ? [rule.equals] : [];
}

function moments({ prices, price_variants = [] }) {
  const starts = [...(Array.isArray(prices) ? prices : []), ...price_variants]
    .map(({ constraint }) => Date.parse(constraint?.start_date))
    .filter(Boolean);
  const some = Date.UTC(2025, 0) + below(800 * 24) * 3_600_000;
  return [some, ...new Set(starts.flatMap((start) => [start - 1, start, start + 2 * 3_600_000]))];
}

function usage() {
  const prompt = any(below(9000), 200_000, 200_001, 272_001, 900_000);
  const cache_read = any(0, below(prompt + 1));
  const cache_write = any(0, below(prompt - cache_read + 1));
  const [input, output] = [prompt - cache_read - cache_write, 1 + below(50_000)];
  const more = any(
    {},
    { cache_write_1h: below(cache_write + 1) },
    { web_searches: below(9) },
    { input_audio: below(input + 1), cache_read_audio: below(cache_read + 1) },
    { output_audio: below(output) },
    { output_image: below(output) },
    { service_tier: any("batch", "flex", "priority", "standard") },
  );
  return { input, output, cache_read, cache_write, ...more };
}

function priced(model, at, providerId) {
  const used = usage();
  const { cache_read_audio = 0, service_tier } = used;
  const theirs = {
    input_tokens: used.input + used.cache_read + used.cache_write,
    output_tokens: used.output,
    cache_read_tokens: used.cache_read,
    cache_write_tokens: used.cache_write,
    cache_write_1h_tokens: used.cache_write_1h ?? 0,
    input_audio_tokens: (used.input_audio ?? 0) + cache_read_audio,
    cache_audio_read_tokens: cache_read_audio,
    input_image_tokens: 0,
    cache_image_read_tokens: 0,
    output_audio_tokens: used.output_audio ?? 0,
    output_image_tokens: used.output_image ?? 0,
    web_searches: used.web_searches ?? 0,
  };
  const tier = service_tier === "batch" ? { processing: "batch" } : { service_tier };
  const priceContext = service_tier && tier;
  const found = calcPrice(theirs, model, { providerId, priceContext, timestamp: new Date(at) });
  const prices = found?.model_price ?? {};
  // It gives 0 for the tokens of a model that is sold by the hour or the page.
  const other = !prices.input_mtok && !prices.output_mtok && Object.values(prices).some(Boolean);
  return { model, at, usage: used, cost_usd: found && !other ? found.total_price : null };
}

const cases = [];
for (const { id, model_match, models } of await waitForUpdate()) {
  for (const model of models) {
    for (const name of new Set([model.id, ...names(model.match)])) {
      const routed =
        (id === "openrouter" && name.includes("/")) || (id === "aws" && /^\w+\./.test(name));
      const own = calcPrice({}, name);
      if (routed && !own && calcPrice({}, name, { providerId: id }) && below(4) === 0)
        cases.push(priced(name, any(...moments(model)), id));
      if (model_match && (own || !/[./]/.test(name))) {
        const times = name === model.id ? moments(model) : [any(...moments(model))];
        cases.push(...times.map((at) => priced(any(name, name.toUpperCase()), at)));
      }
    }
  }
}
console.log(JSON.stringify(cases));
