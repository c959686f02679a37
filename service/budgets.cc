#include "service/budgets.h"

#include "base/json_writer.h"
#include "projector/cursor.h"

namespace oncelog::service {
namespace {

using projector::Limits;
using projector::State;

// The lives from the root down to the run's own.
std::vector<std::string> LineOf(const State& state) {
  std::vector<std::string> lives = state.family->ancestors;
  lives.push_back(state.life());
  return lives;
}

// The tree under that life. The run's own share comes from its state, which may be ahead of the
// log.
Result<Descendants> AddUp(const History& history, const State& state, const std::string& life) {
  Descendants tree{SpendingOf(state), {}};
  const std::string table = Key(index::kShares, life);
  const auto scanned =
      history.log().Scan(table, "", [&](std::string_view key, std::string_view value) {
        const std::string_view run = index::RunOf(key, table);
        if (run == history.run()) return true;
        const json::Object share{json::Value(value)};
        const auto count = [&](auto name) -> std::uint64_t {
          return share[name].Integer().value_or(0);
        };
        tree.total += {{count("input"), count("output"), count("cache_read"), count("cache_write"),
                        share["cost_usd"].Number().value_or(0)},
                       count("steps")};
        if (const Seq at = count("child_at")) tree.children[at] = run;
        return true;
      });
  if (!scanned) return Fail(scanned);
  return tree;
}

Result<std::vector<std::pair<std::string, Limits>>> BudgetsOver(const History& history,
                                                                const State& state) {
  std::vector<std::pair<std::string, Limits>> budgets;
  if (const Limits own = LimitsOf(state); own.any()) budgets.emplace_back(state.life(), own);
  for (const std::string& life : state.family->ancestors) {
    const auto entry = history.log().GetEntry(Key(index::kLimits, life));
    if (!entry) return Fail(entry);
    if (const std::optional<std::string>& text = *entry) {
      const json::Object limits{json::Value(*text)};
      const auto limit = [&](auto name) { return limits[name].Number().value_or(-1); };
      budgets.emplace_back(life, Limits{limit("cost_usd"), limit("tokens"), limit("steps")});
    }
  }
  return budgets;
}

}  // namespace

void AddBudgetEntries(std::string_view run, const State& state,
                      std::map<std::string, std::string>& entries) {
  const fb::FamilyT& family = *state.family;
  if (!family.has_children && family.ancestors.empty()) return;
  const projector::Usage& usage = state.usage;
  for (const std::string& life : LineOf(state)) {
    const bool parent = !family.ancestors.empty() && life == family.ancestors.back();
    entries[Key(index::kShares, life, run)] =
        json::ObjectOf("input", usage.input, "output", usage.output, "cache_read", usage.cache_read,
                       "cache_write", usage.cache_write, "cost_usd", usage.cost_usd, "steps",
                       state.attempted, "child_at", parent ? family.spawned_at : 0);
  }
  if (const Limits limits = LimitsOf(state); family.has_children && limits.any()) {
    entries[Key(index::kLimits, state.life())] =
        json::ObjectOf("cost_usd", limits.cost_usd, "tokens", limits.tokens, "steps", limits.steps);
  }
}

Result<Descendants> DescendantsOf(const History& history, const State& state) {
  if (!state.family->has_children) return Descendants{SpendingOf(state), {}};
  return AddUp(history, state, state.life());
}

Result<std::string> SpentBudget(const History& history, const State& state) {
  const auto budgets = BudgetsOver(history, state);
  if (!budgets) return Fail(budgets);
  for (const auto& [life, limits] : *budgets) {
    const bool own = life == state.life();
    const Result<Descendants> tree =
        own ? DescendantsOf(history, state) : AddUp(history, state, life);
    if (!tree) return Fail(tree);
    const std::string_view spent = WhatIsSpent(limits, tree->total);
    if (!spent.empty())
      return fmt::format("{} budget of {} is spent", own ? "the run's" : "an ancestor's", spent);
  }
  return "";
}

Result<void> CheckBudgets(Transaction& transaction, const projector::Draft& draft) {
  const fb::EventT& event = draft.event;
  const State& state = transaction.state();
  const projector::Call* call =
      event.kind == fb::Kind::tool_call ? state.OpenCall(event.call) : nullptr;
  const bool starts = call != nullptr ? MayCall(state, *call, transaction.now())
                                      : event.kind == fb::Kind::model_request;
  if (!starts || event.epoch == 0) return {};
  const auto budgets = BudgetsOver(transaction.history(), state);
  if (!budgets || budgets->empty()) return StatusOf(budgets);
  const bool counted =
      std::ranges::any_of(*budgets, [](const auto& budget) { return budget.second.steps >= 0; });
  if (call != nullptr && counted &&
      (state.family->has_children || !state.family->ancestors.empty())) {
    // Read before the shares are, so that a step which they lack has this batch decided again.
    const std::string key = Key(index::kTickets, LineOf(state).front());
    const auto ticket = transaction.history().Entry(key);
    if (!ticket) return Fail(ticket);
    transaction.staged().Claim(key, *ticket, ShortHex(state.hash));
  }
  const Result<std::string> spent = SpentBudget(transaction.history(), state);
  if (!spent || spent->empty()) return StatusOf(spent);
  return Fail(Code::kOverBudget, "{}; a run.configured with a higher policy raises it", *spent);
}

Result<void> CheckPolicy(Transaction& transaction, const projector::Draft& draft) {
  if (!draft.event.sets_policy) return {};
  Fields data(json::Value(draft.event.data), "data");
  if (!projector::Loosens(*transaction.state().policy,
                          projector::ReadPolicy(data).value_or(fb::PolicyT())))
    return {};
  const Result<void> may = transaction.caller().NeedAnyOf(kApprove);
  return may ? may : Fail("it raises or drops a budget", may);
}

}  // namespace oncelog::service
