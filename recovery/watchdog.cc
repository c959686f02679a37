#include "recovery/watchdog.h"

#include <spdlog/spdlog.h>

#include <tuple>

namespace oncelog::recovery {
namespace {

using projector::Call;
using projector::CallState;

constexpr Millis kProbeDelayMsMin = 1'000;
constexpr Millis kProbeDelayMsMax = 60'000;
constexpr Millis kExpiryRetryMs = 1'000;

bool Undecided(const Call& call) {
  return !projector::HasNotStarted(call.state) && !projector::LacksKey(call);
}

void LogAlert(const std::string& run, const fb::AlertT& alert) {
  if (alert.kind == fb::AlertKind::contradiction) {
    spdlog::error("alert contradiction: call '{}' of run '{}' happened after all", alert.call, run);
  } else if (alert.kind == fb::AlertKind::trigger) {
    spdlog::warn("alert trigger: '{}' could not send run '{}' its message", run, alert.call);
  } else {
    spdlog::warn("alert {}: run '{}' makes no progress", EnumNameAlertKind(alert.kind), run);
  }
}

}  // namespace

bool NeedsWatching(const projector::State& state) {
  return state.lease || !state.alerts->empty() || std::ranges::any_of(state.calls, Undecided);
}

void Watchdog::Observe(const std::string& run, const projector::State& state) {
  const std::lock_guard lock(mutex_);
  if (!NeedsWatching(state)) {
    if (const auto known = runs_.find(run); known != runs_.end()) {
      wake_ups_.erase({known->second.wake_at, run});
      runs_.erase(known);
    }
    return;
  }
  WatchedRun& watched = runs_[run];
  if (!state.lease) {
    watched.lease_until = kNever;
  } else if (watched.epoch != state.epoch) {
    watched.ttl_ms = state.lease->ttl_ms;
    watched.lease_until = clock_.Steady() + watched.ttl_ms;
  }
  watched.epoch = state.lease ? state.epoch : 0;

  std::map<Step, WatchedCall> calls;
  for (const Call& call : state.calls) {
    if (!Undecided(call)) continue;
    calls.insert(watched.calls.extract(call.step));
    ObserveCall(call, calls[call.step]);
  }
  watched.calls = std::move(calls);

  if (watched.alerts != state.alerts) {
    for (const fb::AlertT& alert : *state.alerts) {
      if (std::ranges::count(*watched.alerts, alert) == 0) LogAlert(run, alert);
    }
    watched.alerts = state.alerts;
  }
  Schedule(run, watched);
}

void Watchdog::ObserveCall(const Call& call, WatchedCall& watched) const {
  const bool changed = watched.state != call.state || watched.attempt != call.attempt();
  watched.id = call.id;
  watched.tool = call.tool;
  // A child may sleep for days. It has alerts of its own.
  const bool timed = !call.overdue_acknowledged && call.child.empty();
  watched.started_at = timed ? std::optional(call.started_at) : std::nullopt;
  watched.state = call.state;
  watched.doubt_at = call.doubt_at;
  watched.attempt = call.attempt();
  SetTimes(watched, changed);
}

void Watchdog::SetTimes(WatchedCall& call, bool probe_anew) const {
  const Tool& tool = tools_[call.tool];
  call.overdue_since = call.started_at ? *call.started_at + tool.overdue_ms : kNever;
  if (!probe_anew) return;
  call.probe_delay = kProbeDelayMsMin;
  const bool probed = call.state == CallState::maybe_done && tool.has_probe();
  call.probe_at = probed ? clock_.Steady() + call.probe_delay : kNever;
}

void Watchdog::Reconsider() {
  const std::lock_guard lock(mutex_);
  for (auto& [name, run] : runs_) {
    for (auto& [step, call] : run.calls) SetTimes(call, true);
    Schedule(name, run);
  }
}

void Watchdog::Renew(const std::string& run, Epoch epoch, Millis extra_ms) {
  const std::lock_guard lock(mutex_);
  const auto known = runs_.find(run);
  if (epoch == 0 || known == runs_.end() || known->second.epoch != epoch) return;
  WatchedRun& watched = known->second;
  watched.lease_until = clock_.Steady() + watched.ttl_ms + extra_ms;
  if (watched.lease_until < watched.wake_at) Schedule(run, watched);
}

Millis Watchdog::LeaseLeft(const std::string& run, const projector::State& state) const {
  if (!state.lease) return 0;
  const std::lock_guard lock(mutex_);
  const auto known = runs_.find(run);
  if (known == runs_.end() || known->second.epoch != state.epoch) return state.lease->ttl_ms;
  return known->second.lease_until - clock_.Steady();
}

std::vector<Duty> Watchdog::TakeDue() {
  const std::lock_guard lock(mutex_);
  std::vector<Duty> duties;
  for (const Millis now = clock_.Steady(); !wake_ups_.empty() && wake_ups_.begin()->first <= now;) {
    const std::string name = std::move(wake_ups_.extract(wake_ups_.begin()).value().second);
    WatchedRun& run = runs_.at(name);
    run.wake_at = kNever;
    Duty duty = TakeDue(name, run);
    if (duty.lease_expired || !duty.probes.empty()) duties.push_back(std::move(duty));
    Schedule(name, run);
  }
  return duties;
}

Duty Watchdog::TakeDue(const std::string& name, WatchedRun& run) const {
  const Millis now = clock_.Steady();
  Duty duty{.run = name, .lease_expired = run.lease_until <= now};
  for (auto& [step, call] : run.calls) {
    if (call.probe_at <= now) {
      duty.probes.push_back({step, call.tool, call.probe_delay});
      call.probe_at = kNever;
    }
    if (!call.overdue_logged && call.overdue_since < clock_.Now()) {
      call.overdue_logged = true;
      spdlog::warn("alert overdue: call '{}' of run '{}' is still {}", call.id, name,
                   EnumNameCallState(call.state));
    }
  }
  return duty;
}

void Watchdog::Probed(const std::string& run, const std::vector<DueProbe>& probes) {
  const std::lock_guard lock(mutex_);
  const auto known = runs_.find(run);
  if (known == runs_.end()) return;
  for (const DueProbe& probe : probes) {
    const auto found = known->second.calls.find(probe.step);
    if (found == known->second.calls.end()) continue;
    WatchedCall& call = found->second;
    if (call.state != CallState::maybe_done || call.probe_at != kNever) continue;
    call.probe_delay = std::min(2 * call.probe_delay, kProbeDelayMsMax);
    // The first look that can settle an absence is not left to the back-off.
    const std::optional<Millis> quiet_ms = tools_[call.tool].quiet_after_ms;
    const Millis quiet_in = quiet_ms ? call.doubt_at + *quiet_ms - clock_.Now() : -1;
    call.probe_at =
        clock_.Steady() + (quiet_in >= 0 ? std::min(quiet_in, call.probe_delay) : call.probe_delay);
  }
  Schedule(run, known->second);
}

void Watchdog::Schedule(const std::string& name, WatchedRun& run) {
  const Millis now = clock_.Steady();
  Millis first = run.lease_until > now ? run.lease_until : now + kExpiryRetryMs;
  for (const auto& [step, call] : run.calls) {
    first = std::min(first, call.probe_at);
    if (call.overdue_logged || call.overdue_since == kNever) continue;
    first = std::min(first, now + std::max<Millis>(call.overdue_since - clock_.Now(), 0) + 1);
  }
  // A time that has moved later is left: waking early does no harm, and renewals stay cheap.
  if (first >= run.wake_at) return;
  wake_ups_.erase({run.wake_at, name});
  wake_ups_.emplace(run.wake_at = first, name);
}

bool Watchdog::Watches(const std::string& run) const {
  const std::lock_guard lock(mutex_);
  return runs_.contains(run);
}

std::vector<std::string> Watchdog::Watched() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> names;
  names.reserve(runs_.size());
  for (const auto& [name, run] : runs_) names.push_back(name);
  return names;
}

std::vector<Alert> Watchdog::Alerts() const {
  const std::lock_guard lock(mutex_);
  const Millis now = clock_.Now();
  std::vector<Alert> alerts;
  for (const auto& [name, run] : runs_) {
    for (const auto& [step, call] : run.calls) {
      if (call.overdue_since >= now) continue;
      alerts.push_back({fb::AlertKind::overdue, name, call.id, call.overdue_since});
    }
    for (const fb::AlertT& alert : *run.alerts) {
      alerts.push_back({alert.kind, name, alert.call, alert.since, alert.rewind_to});
    }
  }
  std::ranges::stable_sort(alerts, {}, [](const Alert& alert) { return std::tie(alert.run); });
  return alerts;
}

std::size_t Watchdog::Count(CallState state) const {
  const std::lock_guard lock(mutex_);
  std::size_t count = 0;
  for (const auto& [name, run] : runs_) {
    for (const auto& [step, call] : run.calls) count += call.state == state ? 1 : 0;
  }
  return count;
}

}  // namespace oncelog::recovery
