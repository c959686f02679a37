#pragma once

#include <map>
#include <mutex>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/clock.h"
#include "projector/state.h"
#include "recovery/tools.h"

namespace oncelog::recovery {

struct Alert {
  fb::AlertKind kind = fb::AlertKind::none;
  std::string run;
  std::string call;
  Millis since = 0;
  Seq rewind_to = 0;
};

struct DueProbe {
  Step step = 0;
  std::string tool;
  Millis delay_ms = 0;  // Since the last. It doubles with each.
};

// What has fallen due for one run.
struct Duty {
  std::string run;
  bool lease_expired = false;
  std::vector<DueProbe> probes = {};
};

// Whether the watchdog has anything to do for a run. The service keeps an index of these.
bool NeedsWatching(const projector::State& state);

// Keeps the time for open leases, calls in doubt and alerts, and says what is due; its owner acts.
// It stores nothing: after a restart it is shown the runs again. Thread-safe.
class Watchdog {
 public:
  // Both must outlive it.
  Watchdog(const LiveTools& tools, const Clock& clock) : tools_(tools), clock_(clock) {}

  // Shows it a run's durable state. A lease that it has not seen before gets its full time.
  void Observe(const std::string& run, const projector::State& state);

  // Gives the lease its full time again, plus `extra_ms`, if it is the one being watched.
  void Renew(const std::string& run, Epoch epoch, Millis extra_ms = 0);
  // The time left to the open lease of `state`; not above 0 once it has run out.
  Millis LeaseLeft(const std::string& run, const projector::State& state) const;

  // An expiry is due again every second until the lease is seen to have ended.
  // A probe is not due again until Probed is told of it.
  std::vector<Duty> TakeDue();
  void Probed(const std::string& run, const std::vector<DueProbe>& probes);

  // The tools have changed: every doubt starts its probes anew.
  void Reconsider();

  bool Watches(const std::string& run) const;
  std::vector<std::string> Watched() const;
  // By run, then kind.
  std::vector<Alert> Alerts() const;
  // How many watched calls are in a state: `running` or `maybe_done`.
  std::size_t Count(projector::CallState state) const;

 private:
  static constexpr Millis kNever = INT64_MAX;

  // Times are steady ones, but for `doubt_at` and `overdue_since`.
  struct WatchedCall {
    std::string id;
    std::string tool;
    std::optional<Millis> started_at;  // None once its being overdue is acknowledged.
    projector::CallState state = projector::CallState::intended;
    std::size_t attempt = 0;
    Millis doubt_at = 0;
    Millis probe_at = kNever;
    Millis probe_delay = 0;
    Millis overdue_since = kNever;
    bool overdue_logged = false;
  };
  struct WatchedRun {
    Epoch epoch = 0;
    Millis ttl_ms = 0;
    Millis lease_until = kNever;
    std::map<Step, WatchedCall> calls;
    projector::Alerts alerts;
    Millis wake_at = kNever;
  };

  void ObserveCall(const projector::Call& call, WatchedCall& watched) const;
  void SetTimes(WatchedCall& call, bool probe_anew) const;
  Duty TakeDue(const std::string& name, WatchedRun& run) const;
  // Makes sure that the run is looked at by the first of its times.
  void Schedule(const std::string& name, WatchedRun& run);

  const LiveTools& tools_;
  const Clock& clock_;
  mutable std::mutex mutex_;
  std::unordered_map<std::string, WatchedRun> runs_;
  std::set<std::pair<Millis, std::string>> wake_ups_;
};

}  // namespace oncelog::recovery
