// Writes the prices of @pydantic/genai-prices in the form that prices.cc reads, and its credit.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { waitForUpdate } from "@pydantic/genai-prices";

// The package's own data: it fetches none unless updatePrices is called.
const all = await waitForUpdate();

/** A price for a million tokens as [[the prompt's tokens above which it holds, dollars], …]. */
function tiers(price) {
  if (typeof price === "number") return [[-1, price]];
  const above = price.tiers.map((tier) => [tier.start, tier.price]);
  return [[-1, price.base], ...above.sort((a, b) => a[0] - b[0])];
}

function when(constraint) {
  if (!constraint) return {};
  if (constraint.type === "start_date") return { from: Date.parse(constraint.start_date) };
  if (constraint.type !== "time_of_date") throw new Error(`a new constraint: ${constraint.type}`);
  const day = 86_400_000;
  const time = (text) => Date.parse(`1970-01-02T${text}`) % day;
  return { opens: time(constraint.start_time), closes: time(constraint.end_time) };
}

function period({ constraint, prices }) {
  // One with no prices is free. One that is sold by the page or the hour has none for tokens.
  const { input_mtok: input = 0, output_mtok: output = 0, requests_kcount = 0 } = prices;
  if (!input && !output && Object.values(prices).some(Boolean)) return when(constraint);
  const cacheWrite = prices.cache_write_mtok ?? input;
  return {
    ...when(constraint),
    input: tiers(input),
    output: tiers(output),
    cache_read: tiers(prices.cache_read_mtok ?? input),
    cache_write: tiers(cacheWrite),
    cache_write_1h: tiers(prices.cache_write_1h_mtok ?? cacheWrite),
    request: requests_kcount / 1000,
  };
}

function provider({ id, model_match, models, fallback_model_providers = [] }) {
  const borrowed = fallback_model_providers.flatMap((id) => all.find((p) => p.id === id).models);
  return {
    id,
    match: model_match,
    models: [...models, ...borrowed].map(({ match, prices }) => ({
      match,
      periods: (Array.isArray(prices) ? prices : [{ prices }]).map(period),
    })),
  };
}

// Those that a model's name alone can point to.
const named = all.filter((p) => p.model_match || p.id === "openrouter" || p.id === "aws");
writeFileSync(join(process.argv[2], "table.json"), JSON.stringify(named.map(provider)));

const source = (name) =>
  readFileSync(new URL(`node_modules/@pydantic/genai-prices/${name}`, import.meta.url), "utf8");
const { name, version, homepage } = JSON.parse(source("package.json"));
writeFileSync(
  join(process.argv[2], "NOTICE"),
  `oncelog's list prices come from ${name} ${version}\n${homepage}\n\n${source("LICENSE")}`,
);
