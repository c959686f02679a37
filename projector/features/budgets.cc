#include "projector/features/budgets.h"

namespace oncelog::projector {

std::optional<fb::PolicyT> ReadPolicy(Fields& data) {
  const json::Value value = data.Object("policy");
  if (!value) return std::nullopt;
  Fields fields(data, value, "policy");
  // A misspelt budget must not pass as none.
  fields.AllowOnly({"max_cost_usd", "max_tokens", "max_steps", "max_cost_per_task_usd",
                    "max_unpriced_turns", "similarity", "unhealthy_after", "on_unhealthy"});
  fb::PolicyT policy;
  policy.max_cost_usd = fields.Number("max_cost_usd").value_or(-1);
  policy.max_tokens = static_cast<double>(fields.Integer("max_tokens").value_or(-1));
  policy.max_steps = static_cast<double>(fields.Integer("max_steps").value_or(-1));
  policy.max_cost_per_task_usd = fields.Number("max_cost_per_task_usd").value_or(-1);
  policy.max_unpriced_turns = fields.Integer("max_unpriced_turns").value_or(0);
  policy.similarity = fields.Number("similarity", 0, 1).value_or(policy.similarity);
  policy.unhealthy_after =
      fields.Integer("unhealthy_after", Fields::kOptional, 1).value_or(policy.unhealthy_after);
  policy.rewind_if_unhealthy =
      fields.Word("on_unhealthy", Fields::kOptional, {"alert", "rewind"}) == 1;
  return policy;
}

void SetPolicy(State& state, const Event& configured) {
  Fields data(configured.data(), "data");
  state.policy = CopyOnWrite(ReadPolicy(data).value_or(fb::PolicyT()));
  state.policy.Edit().seq = configured->seq();
}

bool Loosens(const fb::PolicyT& policy, const fb::PolicyT& next) {
  using Policy = fb::PolicyT;
  const auto budgets = {&Policy::max_cost_usd, &Policy::max_tokens, &Policy::max_steps,
                        &Policy::max_cost_per_task_usd};
  const bool in_dollars = policy.max_cost_usd >= 0 || policy.max_cost_per_task_usd >= 0;
  if (in_dollars && next.max_unpriced_turns > policy.max_unpriced_turns) return true;
  return std::ranges::any_of(budgets, [&](auto budget) {
    return policy.*budget >= 0 && (next.*budget < 0 || next.*budget > policy.*budget);
  });
}

Spending& Spending::operator+=(const Spending& more) {
  usage += more.usage;
  unbudgeted_turns += more.unbudgeted_turns;
  steps += more.steps;
  return *this;
}

Limits LimitsOf(const State& state) {
  const fb::PolicyT& policy = *state.policy;
  Limits limits{policy.max_cost_usd, policy.max_tokens, policy.max_steps,
                policy.max_unpriced_turns};
  const double earned =
      policy.max_cost_per_task_usd * static_cast<double>(state.health.all_completed + 1);
  if (earned >= 0 && (limits.cost_usd < 0 || earned < limits.cost_usd)) limits.cost_usd = earned;
  return limits;
}

std::string_view WhatIsSpent(const Limits& limits, const Spending& spending) {
  const Usage& usage = spending.usage;
  // The margin is for sums such as 0.7 and 0.1, which fall just short of 0.8.
  if (limits.cost_usd >= 0 && usage.cost_usd + 1e-10 >= limits.cost_usd) return "cost";
  if (limits.cost_usd >= 0 && spending.unbudgeted_turns > limits.unpriced_turns)
    return kUnpricedTurns;
  if (limits.tokens >= 0 && static_cast<double>(usage.tokens()) >= limits.tokens) return "tokens";
  return limits.steps >= 0 && static_cast<double>(spending.steps) >= limits.steps ? "steps" : "";
}

}  // namespace oncelog::projector
