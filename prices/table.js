// Writes the prices of @pydantic/genai-prices in the form that prices.cc reads, and its credit.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { calcPrice, waitForUpdate } from "@pydantic/genai-prices";

// The package's own data: it fetches none unless updatePrices is called.
const all = await waitForUpdate();

/** A number, or a list of prices that each hold for prompts of more than `start` tokens. */
function tiers(price) {
  if (typeof price !== "object") return price;
  return [{ start: -1, price: price.base }, ...[...price.tiers].sort((a, b) => a.start - b.start)];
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
  return {
    ...when(constraint),
    input: tiers(input),
    output: tiers(output),
    cache_read: tiers(prices.cache_read_mtok ?? input),
    cache_write: tiers(prices.cache_write_mtok ?? input),
    cache_write_1h: tiers(prices.cache_write_1h_mtok),
    input_audio: tiers(prices.input_audio_mtok),
    cache_read_audio: tiers(
      prices.cache_audio_read_mtok ?? prices.cache_read_mtok ?? prices.input_audio_mtok,
    ),
    output_audio: tiers(prices.output_audio_mtok),
    output_image: tiers(prices.output_image_mtok),
    web_searches: prices.web_searches_kcount && prices.web_searches_kcount * 1000,
    request: requests_kcount / 1000 || undefined,
  };
}

const listed = ({ prices }) => (Array.isArray(prices) ? prices : [{ prices }]);

/** The periods of each service tier for which the model has prices of its own. */
function specialTiers(provider, model) {
  const variants = (model.price_variants ?? []).filter(
    ({ when }) => when.processing || when.service_tier,
  );
  const starts = [...listed(model), ...variants].map(({ constraint }) => constraint?.start_date);
  const alone = { ...provider, models: [{ ...model, match: { contains: "" } }] };
  const periods = (priceContext) =>
    [...new Set(starts.map((start) => start ?? "1970-01-01"))].sort().map((start_date) => {
      const options = { provider: alone, priceContext, timestamp: new Date(start_date) };
      const prices = calcPrice({}, model.id, options).model_price;
      return period({ constraint: { type: "start_date", start_date }, prices });
    });
  return Object.fromEntries(
    variants.map(({ when }) => [when.processing ?? when.service_tier, periods(when)]),
  );
}

function provider(one) {
  const { id, model_match, models, fallback_model_providers = [] } = one;
  const borrowed = fallback_model_providers.flatMap((id) => all.find((p) => p.id === id).models);
  const entry = (model, special = {}) => ({
    match: model.match,
    prices: { standard: listed(model).map(period), ...special },
  });
  const own = models.map((model) => entry(model, specialTiers(one, model)));
  return { id, match: model_match, models: [...own, ...borrowed.map((model) => entry(model))] };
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
