#include "projector/usage.h"

#include <cmath>

namespace oncelog::projector {

using fb::Pricing;

Charge ChargeAsTold(fb::Kind kind, fb::Stop stop, const fb::Usage* used, json::Value data) {
  if (used == nullptr) return {};
  const Usage usage{used->input(), used->output(), used->cache_read(), used->cache_write(),
                    used->cost_usd()};
  if (usage.cost_usd > 0 || data["cost_usd"]) return {usage, Pricing::reported};
  if (usage.tokens() > 0) return {usage, Pricing::unpriced};
  const bool answered =
      kind == fb::Kind::model_done && stop != fb::Stop::error && stop != fb::Stop::pause;
  return {usage, answered ? Pricing::untold : Pricing::none};
}

Charge ChargeOf(const Event& event) {
  if (IsCopy(event)) return {};
  Charge charge = ChargeAsTold(event->kind(), event->stop(), event->usage(), event.data());
  if (const std::optional<double> listed = event.decided()["cost_usd"].Number()) {
    charge.usage.cost_usd = *listed;
    charge.pricing = Pricing::estimated;
  }
  return charge;
}

void CountUsage(State& state, const Event& event) {
  auto [usage, pricing] = ChargeOf(event);
  // The server notes a null where it finds no price. It looked for none in format 1.
  const bool looked_up = !event.decided()["cost_usd"].missing();
  if (pricing == Pricing::untold && !looked_up) pricing = Pricing::none;
  // A record of the past may tell its tokens in a later piece.
  if (looked_up && (pricing == Pricing::unpriced ||
                    (pricing == Pricing::untold && event.author() == Author::kWorker)))
    ++state.unbudgeted_turns;

  Usage& sums = state.usage;
  sums += usage;
  if (event->kind() == fb::Kind::model_done) {
    Turn& turn = state.turn;
    sums.estimated_turns -= turn.pricing == Pricing::estimated ? 1 : 0;
    sums.unpriced_turns -= LacksPrice(turn.pricing) ? 1 : 0;
    turn.pricing = pricing = std::max(turn.pricing, pricing);
    turn.prompt += usage.prompt();
    turn.done = event->seq();
  }
  sums.estimated_turns += pricing == Pricing::estimated ? 1 : 0;
  sums.unpriced_turns += LacksPrice(pricing) ? 1 : 0;
}

void WriteUsage(json::Writer& out, const Usage& usage, bool unknown) {
  out.Field("input", usage.input, "output", usage.output);
  out.Field("cache_read", usage.cache_read, "cache_write", usage.cache_write);
  // Rounded, so that 0.1 and 0.2 make 0.3.
  const double cost_usd = std::round(usage.cost_usd * 1e10) / 1e10;
  const bool known = cost_usd > 0 || (usage.unpriced_turns == 0 && !unknown);
  out.Field("cost_usd", known ? std::optional(cost_usd) : std::nullopt);
  out.Field("estimated_turns", usage.estimated_turns, "unpriced_turns", usage.unpriced_turns);
}

}  // namespace oncelog::projector
