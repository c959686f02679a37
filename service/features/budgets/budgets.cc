#include "service/features/budgets/budgets.h"

#include "projector/cursor.h"
#include "projector/snapshot.h"

namespace oncelog::service {
namespace {

constexpr char kLimits = 'h';
// Swapped by each new step under a max_steps, so that two runs cannot both take the last.
constexpr char kTickets = 'j';

using projector::Limits;

// The lives from the root down to the run's own.
std::vector<std::string> LineOf(const State& state) {
  std::vector<std::string> lives = state.family->ancestors;
  lives.push_back(state.life());
  return lives;
}

// The lives of the other runs whose budgets bind it, the outermost first.
std::vector<std::string> Above(const State& state) {
  std::vector<std::string> lives = state.family->payers;
  lives.insert(lives.end(), state.family->ancestors.begin(), state.family->ancestors.end());
  return lives;
}

Result<std::vector<std::pair<std::string, Limits>>> BudgetsOver(const History& history,
                                                                const State& state) {
  std::vector<std::pair<std::string, Limits>> budgets;
  if (const Limits own = LimitsOf(state); own.any()) budgets.emplace_back(state.life(), own);
  for (const std::string& life : Above(state)) {
    const auto entry = history.log().GetEntry(Key(kLimits, life));
    if (!entry) return Fail(entry);
    const std::optional<std::string>& bytes = *entry;
    const std::optional<Limits> limits = bytes ? projector::UnpackLimits(*bytes) : std::nullopt;
    if (bytes && !limits)
      return Fail(Code::kCorrupt, "a budget's entry is damaged, which --reindex mends");
    if (limits) budgets.emplace_back(life, *limits);
  }
  return budgets;
}

bool HasBudgetsAbove(const State& state) {
  return !state.family->ancestors.empty() || !state.family->payers.empty();
}
bool MayBeBound(const State& state) {
  return HasBudgetsAbove(state) || (state.policy->seq != 0 && LimitsOf(state).any());
}
bool HasShare(const State& state) { return state.family->has_children || MayBeBound(state); }

index::Entries BudgetEntries(std::string_view run, const State& state) {
  index::Entries entries;
  if (!HasShare(state)) return entries;
  const fb::FamilyT& family = *state.family;
  const Limits limits = LimitsOf(state);
  const auto share = [&](Seq child_at) {
    return projector::PackShare({SpendingOf(state), child_at, state.has_ended()});
  };
  for (const std::string& life : LineOf(state)) {
    const bool parent = !family.ancestors.empty() && life == family.ancestors.back();
    entries[Key(kShares, life, run)] = share(parent ? family.spawned_at : 0);
  }
  for (const std::string& life : family.payers) entries[Key(kForkShares, life, run)] = share(0);
  if (limits.any()) entries[Key(kLimits, state.life())] = projector::PackLimits(limits);
  return entries;
}

// Which budget is spent, the run's or another's, and how to go on, in words; empty if none is.
Result<std::string> SpentBudget(const History& history, const State& state) {
  if (state.has_ended()) return "";
  const auto budgets = BudgetsOver(history, state);
  if (!budgets) return Fail(budgets);
  for (const auto& [life, limits] : *budgets) {
    const Result<projector::Spending> total = AddUp(history, state, life);
    if (!total) return Fail(total);
    const std::string_view spent = WhatIsSpent(limits, *total);
    if (spent.empty()) continue;
    const char* whose = life == state.life() ? "the run's" : "an ancestor's";
    if (std::ranges::count(state.family->payers, life) > 0) whose = "an origin's";
    if (spent == projector::kUnpricedTurns) {
      return fmt::format(
          "{0} budget in dollars cannot be kept, since the cost of {1} of its turns is unknown: "
          "they "
          "told no usage, or their model has no price. Add the model to [prices] in the server's "
          "configuration, or report usage or cost_usd with each turn. Then go on with a "
          "run.configured whose policy also has \"max_unpriced_turns\":{1}",
          whose, total->unbudgeted_turns);
    }
    return fmt::format("{} budget of {} is spent; a run.configured with a higher policy raises it",
                       whose, spent);
  }
  return "";
}

// Only who may approve may raise a budget.
Result<void> CheckPolicy(Transaction& transaction, const Draft& draft) {
  Fields data(json::Value(draft.event.data), "data");
  if (!projector::Loosens(*transaction.state().policy,
                          projector::ReadPolicy(data).value_or(fb::PolicyT())))
    return {};
  const Result<void> may = transaction.caller().NeedAnyOf(kApprove);
  return may ? may : Fail("it raises or drops a budget", may);
}

Result<void> RefuseIfSpent(const Transaction& transaction) {
  const Result<std::string> spent = SpentBudget(transaction.history(), transaction.state());
  if (!spent || spent->empty()) return StatusOf(spent);
  return Fail(Code::kOverBudget, "{}", *spent);
}

Result<void> CheckBudgets(Transaction& transaction, Draft& draft) {
  const fb::EventT& event = draft.event;
  if ((event.kind == fb::Kind::run_configured || event.kind == fb::Kind::run_started) &&
      event.sets_policy)
    return CheckPolicy(transaction, draft);
  const State& state = transaction.state();
  if (!MayBeBound(state)) return {};
  const Call* call = event.kind == fb::Kind::tool_call ? state.OpenCall(event.call) : nullptr;
  const bool starts = call != nullptr ? MayCall(state, *call, transaction.now())
                                      : event.kind == fb::Kind::model_request;
  if (!starts || event.epoch == 0) return {};
  const auto budgets = BudgetsOver(transaction.history(), state);
  if (!budgets || budgets->empty()) return StatusOf(budgets);
  const bool counted =
      std::ranges::any_of(*budgets, [](const auto& budget) { return budget.second.steps >= 0; });
  if (call != nullptr && counted) {
    const std::vector<std::string> above = Above(state);
    // Read before the shares are, so that a step which they lack has this batch decided again.
    const std::string key = Key(kTickets, above.empty() ? state.life() : above.front());
    const auto ticket = transaction.history().Entry(key);
    if (!ticket) return Fail(ticket);
    transaction.staged().Swap(key, *ticket, ShortHex(state.hash));
  }
  return RefuseIfSpent(transaction);
}

// With no lease, a whole turn is a record of the past. One that is left open is about to be paid
// for.
Result<void> CheckOpenedTurn(Transaction& transaction, Epoch epoch) {
  const projector::Turn& turn = transaction.state().turn;
  const auto& added = transaction.staged().batch.extensions;
  if (epoch != 0 || !turn.open() || added.empty() || turn.seq <= added.front().expect.version)
    return {};
  const Result<Event> request = transaction.history().Read(turn.seq);
  return request && !(*request)->imported() ? RefuseIfSpent(transaction) : StatusOf(request);
}

Result<void> FindSpent(const History& history, const State& state, std::string_view /*prefix*/,
                       projector::Outside& outside) {
  if (!MayBeBound(state)) return {};
  const Result<std::string> spent = SpentBudget(history, state);
  outside.over_budget = !spent.value_or("").empty();
  return StatusOf(spent);
}

Result<void> WriteWhySpent(json::Writer& out, const History& history, const Viewpoint& view,
                           std::string_view /*prefix*/) {
  if (!view.outside.over_budget) return {};
  const Result<std::string> spent = SpentBudget(history, view.state);
  if (spent) out.Optional("over_budget", *spent);
  return StatusOf(spent);
}

}  // namespace

void WritePayers(json::Writer& out, const State& state, bool for_fork) {
  std::vector<std::string> payers = for_fork ? Above(state) : state.family->payers;
  if (for_fork) payers.push_back(state.life());
  if (!payers.empty()) out.Field("payers", payers);
}

const Feature& BudgetsFeature() {
  static const Feature kFeature{
      .tables = {{kShares, Table::kScrub}, {kForkShares, Table::kScrub}, {kLimits}, {kTickets}},
      .start = StartShares,
      .before = CheckBudgets,
      .after_batch = CheckOpenedTurn,
      .changes = index::Changes<BudgetEntries, HasShare>,
      .look_outside = FindSpent,
      .write_view = WriteWhySpent,
  };
  return kFeature;
}

}  // namespace oncelog::service
