#pragma once

#include <memory>
#include <string>

#include "recovery/watchdog.h"
#include "service/engine/history.h"

namespace oncelog::service {

// What /metrics shows. docs/reference/operations.md lists it. Thread-safe.
class Metrics {
 public:
  Metrics();
  ~Metrics();

  void CountSync(std::size_t batches, std::size_t events, double seconds);
  // Counts the calls whose state a durable batch changed.
  void CountCalls(const Staged& staged, const projector::State& before,
                  const projector::State& after);
  void CountProbe(fb::Answer answer);

  struct Readings {
    std::size_t cache_bytes;
    bool writes_stopped;
    std::uint64_t search_lag;
    std::map<std::string, std::optional<std::uint64_t>>
        consumer_lags;                            // None: its cursor was lost.
    std::optional<std::uint64_t> approvals = {};  // None: the store cannot be read.
    std::map<std::string, std::int64_t> notify_failures = {};
  };
  // Prometheus text.
  std::string Render(const recovery::Watchdog& watchdog, const std::vector<recovery::Alert>& alerts,
                     const Readings& readings);

 private:
  struct Families;
  std::unique_ptr<Families> families_;
};

}  // namespace oncelog::service
