#include "service/features/notify/matters.h"

#include "recovery/decision.h"
#include "service/features/approvals/approvals.h"
#include "service/runs/lists.h"

namespace oncelog::service {
namespace {

// Time for a result that comes just after its lease has ended.
constexpr Millis kLateResultMs = 2'000;

template <class... Parts>
std::string MatterId(const Parts&... parts) {
  return "msg_" + ShortHex(Sha256(Key('\0', parts...)));
}

// A doubt that a retry or a probe is likely to end is left alone, until that is overdue.
Millis DoubtDue(const Call& call, const recovery::Tool& tool, Millis now) {
  const fb::RetriesT& retries = call.retries;
  const bool probed = tool.has_probe() || retries.worker_probe;
  const bool quiets = retries.quiet_at != 0 || (tool.has_probe() && tool.quiet_after_ms);
  const bool absent =
      call.last_probe.attempt == call.attempt() && call.last_probe.answer == fb::Answer::absent;
  const bool hopeless = absent && (!quiets || AtCap(call));
  if (WhyNotCallable(call, now) && (!probed || hopeless)) return call.doubt_at + kLateResultMs;
  const Millis quiet_at =
      std::max(retries.quiet_at, call.doubt_at + tool.quiet_after_ms.value_or(0));
  return std::max(quiet_at, retries.due_at) + tool.overdue_ms;
}

std::vector<Matter> MattersOf(const std::string& run, const State& state,
                              const recovery::LiveTools& tools, Millis now) {
  const std::string life = state.life();
  std::vector<Matter> matters;
  for (const Call& call : state.calls) {
    const auto add = [&](std::string_view type, Millis since, Millis due) -> Matter& {
      const std::string id = MatterId(type, life, call.key, call.attempt(),
                                      type == "approval" ? call.guards.approvals : 0);
      return matters.emplace_back(Matter{id, type, run, since, due, call.id, call.tool});
    };
    if (recovery::Probeable(call)) {
      add("doubt", call.doubt_at, DoubtDue(call, tools[call.tool], now));
    } else if (call.state == CallState::awaiting_approval) {
      add("approval", call.intended_at, 0);
    } else if (call.state == CallState::running && !call.overdue_acknowledged &&
               call.child.empty()) {
      // An overdue doubt is told as a doubt, and a call under retries is timed by its attempt.
      const Millis due = call.attempts.back().at + tools[call.tool].overdue_ms;
      if (due <= now) add("alert", due, due).kind = fb::AlertKind::overdue;
    }
  }
  for (const fb::AlertT& alert : *state.alerts) {
    const std::string id = MatterId(EnumNameAlertKind(alert.kind), life, alert.call, alert.since);
    Matter matter{.id = id, .type = "alert", .run = run, .since = alert.since, .kind = alert.kind};
    (alert.kind == fb::AlertKind::trigger ? matter.run : matter.call) = alert.call;
    if (alert.kind == fb::AlertKind::trigger) matter.trigger = TriggerName(run);
    matters.push_back(std::move(matter));
  }
  return matters;
}

bool HasAny(const State& state) {
  return !state.alerts->empty() || std::ranges::any_of(state.calls, [](const Call& call) {
    return call.state == CallState::maybe_done || call.state == CallState::awaiting_approval;
  });
}

}  // namespace

std::optional<Matter> MatterOfEnd(const Event& event) {
  if (event.stripped() || event->kind() != fb::Kind::run_ended ||
      event->outcome() != fb::Outcome::failed || event->imported())
    return std::nullopt;
  return Matter{MatterId("failed", Hex(event.hash())), "failed", std::string(event.run()),
                event.time()};
}

Matters::Matters(Engine& engine) : engine_(engine) {
  engine.OnDurable([this](const Staged& staged, const State& before, const State& after) {
    if (on_ && &before != &after && (HasAny(before) || HasAny(after)))
      NoteChanged(staged.batch.extensions.front().run);
  });
  engine.OnElsewhere([this](std::string_view run, std::string_view type) {
    if (on_ && MayNeedAttention(type)) NoteChanged(run);
  });
}

void Matters::NoteChanged(std::string_view run) {
  const std::lock_guard lock(mutex_);
  changed_.emplace(run);
}

void Matters::Turn(bool on) {
  on_ = on;
  by_run_.clear();
  NoteChanged("");
}

Result<bool> Matters::MayHaveAny(const std::string& run) const {
  if (by_run_.contains(run) || engine_.watchdog().Watches(run)) return true;
  for (const char table : {index::kWatched, kAwaiting}) {
    const auto entry = engine_.log().GetEntry(Key(table, run));
    if (!entry) return Fail(entry);
    if (entry->has_value()) return true;
  }
  return false;
}

Result<void> Matters::Reload(const std::string& run) {
  if (const Result<bool> may = MayHaveAny(run); may != true) return StatusOf(may);
  const History history = engine_.HistoryOf(run);
  const Result<History::Loaded> loaded = history.Load();
  const Result<bool> unfinished = loaded ? history.AwaitsImport(loaded->state) : Fail(loaded);
  // One damaged run must not silence the others.
  if (!unfinished && unfinished.error().code != Code::kCorrupt) return Fail(unfinished);
  std::vector<Matter> matters;
  if (unfinished == false)
    matters = MattersOf(run, loaded->state, engine_.tools(), engine_.clock().Now());
  by_run_.erase(run);
  if (!matters.empty()) by_run_.emplace(run, std::move(matters));
  return {};
}

Result<void> Matters::Refresh() {
  std::unique_lock lock(mutex_);
  auto changed = std::exchange(changed_, {});
  lock.unlock();

  Result<void> status;
  if (changed.contains("")) {
    for (const char table : {index::kWatched, kAwaiting}) {
      const auto runs = status ? RunsUnder(engine_.log(), Key(table)) : Fail(status);
      status = StatusOf(runs);
      if (runs) changed.insert(runs->begin(), runs->end());
    }
    for (const auto& [run, matters] : by_run_) changed.insert(run);
    if (status) changed.erase("");
  }
  // No event says that a call has become overdue, or that the clock has jumped.
  by_run_.erase("");
  std::set<std::pair<std::string, std::string>> overdue;
  for (const recovery::Alert& alert : AllAlerts(engine_)) {
    if (alert.kind == fb::AlertKind::clock)
      by_run_[""] = {
          {MatterId("clock", alert.since), "alert", "", alert.since, 0, "", "", alert.kind}};
    if (alert.kind != fb::AlertKind::overdue) continue;
    overdue.emplace(alert.run, alert.call);
    const auto known = by_run_.find(alert.run);
    if (known == by_run_.end() || std::ranges::count(known->second, alert.call, &Matter::call) == 0)
      changed.insert(alert.run);
  }
  for (const auto& [run, matters] : by_run_) {
    for (const Matter& matter : matters) {
      if (matter.kind == fb::AlertKind::overdue && !overdue.contains({run, matter.call}))
        changed.insert(run);
    }
  }
  while (status && !changed.empty()) {
    status = Reload(*changed.begin());
    if (status) changed.erase(changed.begin());
  }
  lock.lock();
  changed_.merge(changed);
  return status;
}

std::vector<const Matter*> Matters::All() const {
  std::vector<const Matter*> all;
  for (const auto& [run, matters] : by_run_) {
    for (const Matter& matter : matters) all.push_back(&matter);
  }
  return all;
}

}  // namespace oncelog::service
