#pragma once

#include "prices/prices.h"
#include "projector/usage.h"
#include "projector/views.h"

// What a price depends on: which model answered, when, and with how many tokens. The write path and
// the rows both ask here, so that they agree.
namespace oncelog::formats {

// The time that an imported event's source gave it, if it gave one.
std::optional<Millis> SourceTime(json::Value meta);

// The seq of the last run.configured with an agent before this one, or 0.
using AgentBefore = std::function<Result<Seq>(Seq)>;

// Each is empty if nothing names a model.
struct ModelFinder {
  Result<std::string> OfAgent(Seq configured) const;
  // The model that answered, if `latest` is that turn and says so. Or else the one that was asked.
  Result<std::string> OfTurn(Seq request, const projector::Turn& latest) const;
  // For the data of a model.done or model.usage. `latest` is the turn as that event found it.
  Result<std::string> OfCharge(json::Value data, const projector::Turn& latest) const;

  const projector::Viewpoint& view;
  AgentBefore agent_before;
};

// `data` is that of the event which told the usage.
prices::Use UseOf(const projector::Usage& usage, json::Value data, std::uint64_t earlier_prompt);

}  // namespace oncelog::formats
