#include "projector/state.h"

namespace oncelog::projector {

Labels ToLabels(const flatbuffers::Vector<flatbuffers::Offset<fb::Label>>* stored) {
  Labels labels;
  if (stored == nullptr) return labels;
  for (const fb::Label* label : *stored) labels[label->name()->str()] = label->value()->str();
  return labels;
}

Policies ToPolicies(const flatbuffers::Vector<flatbuffers::Offset<fb::ToolPolicy>>* stored) {
  Policies policies;
  if (stored == nullptr) return policies;
  for (const fb::ToolPolicy* policy : *stored) {
    // Of two tools with one name, the stricter word counts.
    RepeatPolicy& kept = policies[policy->tool()->str()];
    if (policy->repeat() >= kept.repeat) kept = {policy->repeat(), policy->key_ttl_ms()};
  }
  return policies;
}

Failure Erased(std::string_view run) {
  return Fail(Code::kErased,
              "run '{}' was erased; only an append with expect_version 0 uses its id again", run);
}

std::uint64_t HighestNumber(const State& state) {
  std::uint64_t highest = state.epoch;
  for (const Call& call : state.calls) highest = std::max(highest, call.attempt());
  return highest;
}

}  // namespace oncelog::projector
