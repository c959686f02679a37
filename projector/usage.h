#pragma once

#include "base/json_writer.h"
#include "projector/state.h"

// What models have used, and what that cost. See docs/reference/cost.md.
namespace oncelog::projector {

// Whether another run has counted this imported response or call.
inline bool IsCopy(const Event& event) { return event.decided()["copy"].is_true(); }

// What one model.done or model.usage adds. Its counts of turns are 0.
struct Charge {
  Usage usage = {};
  fb::Pricing pricing = fb::Pricing::none;
};
// As its sender told it, before the server has looked for a price.
Charge ChargeAsTold(fb::Kind kind, fb::Stop stop, const fb::Usage* used, json::Value data);
// With the price that was stored with it. Nothing for a copy.
Charge ChargeOf(const Event& event);

inline bool LacksPrice(fb::Pricing pricing) {
  return pricing == fb::Pricing::untold || pricing == fb::Pricing::unpriced;
}

// For a model.usage, or the model.done of the open turn.
void CountUsage(State& state, const Event& event);

// The members of a sum. Its cost is null if nothing in it has a price and something lacks one, or
// if it is `unknown` for another reason.
void WriteUsage(json::Writer& out, const Usage& usage, bool unknown = false);

}  // namespace oncelog::projector
