#include "recovery/probe_queue.h"

#include <gtest/gtest.h>

namespace oncelog::recovery {
namespace {

// Sends what the queue gives, and returns to how many runs.
std::size_t Serve(ProbeQueue& queue, Millis now,
                  const std::function<bool(const std::string&)>& answers) {
  const ProbeQueue::ByRun taken = queue.Take(now);
  for (const auto& [run, probes] : taken) {
    DueProbe probe = probes.at(0);
    queue.Note(probe.tool, answers(run), now);
    queue.Finish(probe);
    probe.delay_ms *= 2;
    if (!answers(run)) queue.Add(run, probe);
  }
  return taken.size();
}

TEST(ProbeQueue, ADeadProbeRestsAsAWholeAndCatchesUpOnceItAnswers) {
  ProbeQueue queue;
  for (int i = 0; i < 10'000; ++i) queue.Add(std::to_string(i), {1, "pay", 1000});
  std::size_t sent = 0;
  Millis now = 0;
  for (; now < 60'000; now += 50)
    sent += Serve(queue, now, [](const std::string&) { return false; });
  EXPECT_EQ(sent, 2 * kProbesAtOnceMax + 17);

  queue.Add("other", {1, "mail", 1000});
  EXPECT_TRUE(queue.Take(now).contains("other"));
  for (sent = 0; now < 67'000; now += 50)
    sent += Serve(queue, now, [](const std::string&) { return true; });
  EXPECT_EQ(sent, 10'000);
}

TEST(ProbeQueue, DoubtsWhoseProbesAlwaysFailHoldUpNoNewOne) {
  ProbeQueue queue;
  for (int i = 0; i < 100; ++i) queue.Add(std::to_string(i), {1, "pay", 1000});
  Serve(queue, 0, [](const std::string&) { return false; });
  ASSERT_TRUE(queue.IsFailing("pay"));
  queue.Add("new", {1, "pay", 1000});
  EXPECT_TRUE(queue.Take(500).contains("new"));
}

}  // namespace
}  // namespace oncelog::recovery
