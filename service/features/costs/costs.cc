#include "service/features/costs/costs.h"

#include <cmath>

#include "formats/charges.h"
#include "service/engine/engine.h"

namespace oncelog::service {
namespace {

Result<std::optional<double>> ListPrice(Transaction& transaction, const fb::EventT& event,
                                        const projector::Usage& usage) {
  const History& history = transaction.history();
  const projector::Turn& turn = transaction.state().turn;
  const Viewpoint view = history.View(transaction.state(), transaction.now());
  const auto agent_before = [&](Seq seq) -> Result<Seq> {
    const Result<State> then = history.StateAt(seq);
    return then ? Result<Seq>(then->agent) : Fail(then);
  };
  const json::Value data(event.data);
  const Result<std::string> model = formats::ModelFinder{view, agent_before}.OfCharge(data, turn);
  if (!model) return Fail(model);
  const std::optional<Millis> own =
      event.imported ? formats::SourceTime(json::Value(event.meta)) : std::nullopt;
  const prices::Use use =
      formats::UseOf(usage, data, event.kind == fb::Kind::model_done ? turn.prompt : 0);
  return transaction.around().parts.Get<prices::LivePrices>().Get()->Cost(
      *model, use, own.value_or(transaction.now()));
}

Result<void> NotePrice(Transaction& transaction, Draft& draft) {
  const fb::EventT& event = draft.event;
  if (event.kind != fb::Kind::model_done && event.kind != fb::Kind::model_usage) return {};
  const auto [usage, pricing] =
      projector::ChargeAsTold(event.kind, event.stop, event.usage.get(), json::Value(event.data));
  const bool refused = event.kind == fb::Kind::model_done && !transaction.state().turn.open();
  if (!projector::LacksPrice(pricing) || refused) return {};
  const Result<std::optional<double>> found = pricing == fb::Pricing::unpriced
                                                  ? ListPrice(transaction, event, usage)
                                                  : std::optional<double>();
  if (!found) return Fail(found);
  const std::optional<double> cost = *found;
  NoteDecided(draft, "cost_usd", cost ? fmt::to_string(std::round(*cost * 1e12) / 1e12) : "null");
  return {};
}

}  // namespace

const Feature& CostsFeature() {
  static const Feature kFeature{
      .start = [](Engine& engine) { engine.parts().Make<prices::LivePrices>(); },
      .before = NotePrice,
  };
  return kFeature;
}

}  // namespace oncelog::service
