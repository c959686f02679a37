#include "projector/state.h"

namespace oncelog::projector {

Usage& Usage::operator+=(const Usage& more) {
  input += more.input;
  output += more.output;
  cache_read += more.cache_read;
  cache_write += more.cache_write;
  cost_usd += more.cost_usd;
  estimated_turns += more.estimated_turns;
  unpriced_turns += more.unpriced_turns;
  return *this;
}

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
    if (policy->repeat() >= kept.repeat)
      kept = {policy->repeat(), policy->key_ttl_ms(), kept.approval, kept.approval_ttl_ms};
    if (policy->approval()) kept.approval = true;
    if (policy->approval_ttl_ms() > 0) kept.approval_ttl_ms = policy->approval_ttl_ms();
  }
  return policies;
}

void SetListed(CallRefs& list, const Call& call, std::uint64_t action, bool listed) {
  const auto place = std::ranges::lower_bound(*list, call.step, {}, &fb::CallRefT::step);
  if (listed == (place != list->end() && place->step == call.step)) return;
  const auto index = place - list->begin();
  std::vector<fb::CallRefT>& refs = list.Edit();
  if (listed) {
    refs.insert(refs.begin() + index, {{}, call.step, action, call.id});
  } else {
    refs.erase(refs.begin() + index);
  }
}

void Raise(State& state, fb::AlertT alert) {
  const auto same = [&](const fb::AlertT& other) {
    return other.kind == alert.kind && other.call == alert.call;
  };
  if (std::ranges::none_of(*state.alerts, same)) state.alerts.Edit().push_back(std::move(alert));
}

void Clear(State& state, fb::AlertKind kind, std::string_view call) {
  const auto meant = [&](const fb::AlertT& alert) {
    return alert.kind == kind && (call.empty() || alert.call == call);
  };
  if (std::ranges::any_of(*state.alerts, meant)) std::erase_if(state.alerts.Edit(), meant);
}

bool HasAlert(const State& state, fb::AlertKind kind) {
  return std::ranges::count(*state.alerts, kind, &fb::AlertT::kind) > 0;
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
