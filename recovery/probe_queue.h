#pragma once

#include <map>
#include <string>
#include <vector>

#include "recovery/watchdog.h"

namespace oncelog::recovery {

// The probes that are due, in a queue for each tool. A tool whose probe keeps failing rests as a
// whole, and is tried with one doubt at a time. Not thread-safe. Times are steady ones.
class ProbeQueue {
 public:
  using ByRun = std::map<std::string, std::vector<DueProbe>>;

  void Add(const std::string& run, DueProbe probe);
  // What may be sent now. Each holds a place until Finish.
  ByRun Take(Millis now);
  void Finish(const DueProbe& probe) { --tools_[probe.tool].taken; }

  // For every probe that was sent, from this queue or not.
  void Note(const std::string& tool, bool answered, Millis now);
  bool IsFailing(std::string_view tool) const;

 private:
  struct Queue {
    // The least asked first, so that a few doubts whose probes always fail hold up no other.
    std::multimap<Millis, std::pair<std::string, DueProbe>> waiting;
    std::size_t taken = 0;
    std::size_t failures = 0;  // In a row.
    Millis rest_ms = 0;
    Millis rest_until = 0;
  };

  std::map<std::string, Queue, std::less<>> tools_;
};

}  // namespace oncelog::recovery
