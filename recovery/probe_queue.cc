#include "recovery/probe_queue.h"

#include <algorithm>

namespace oncelog::recovery {
namespace {

constexpr std::size_t kFailingAfter = 16;
// More than the prober sends at once, so that it never waits for the timer or for a sync.
constexpr std::size_t kTakenMax = 2 * kProbesAtOnceMax;
// One probe so often burdens nobody, and the end of an outage is soon noticed.
constexpr Millis kRestMsMin = 500;
constexpr Millis kRestMsMax = 4'000;

}  // namespace

void ProbeQueue::Add(const std::string& run, DueProbe probe) {
  auto& waiting = tools_[probe.tool].waiting;
  const Millis delay_ms = probe.delay_ms;
  waiting.emplace(delay_ms, std::pair(run, std::move(probe)));
}

ProbeQueue::ByRun ProbeQueue::Take(Millis now) {
  ByRun taken;
  for (auto& [tool, queue] : tools_) {
    const std::size_t places = queue.failures < kFailingAfter ? kTakenMax
                               : now >= queue.rest_until      ? 1
                                                              : 0;
    for (; queue.taken < places && !queue.waiting.empty(); ++queue.taken) {
      auto [run, probe] = std::move(queue.waiting.extract(queue.waiting.begin()).mapped());
      taken[run].push_back(std::move(probe));
    }
  }
  return taken;
}

void ProbeQueue::Note(const std::string& tool, bool answered, Millis now) {
  Queue& queue = tools_[tool];
  queue.failures = answered ? 0 : queue.failures + 1;
  if (answered) queue.rest_ms = queue.rest_until = 0;
  if (queue.failures < kFailingAfter || now < queue.rest_until) return;
  queue.rest_ms = std::clamp(2 * queue.rest_ms, kRestMsMin, kRestMsMax);
  queue.rest_until = now + queue.rest_ms;
}

bool ProbeQueue::IsFailing(std::string_view tool) const {
  const auto queue = tools_.find(tool);
  return queue != tools_.end() && queue->second.failures >= kFailingAfter;
}

}  // namespace oncelog::recovery
