#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>
#include "base/clock.h"
#include "log/log.h"

namespace oncelog::service {

// Hands out the runs of the indexes that are ordered by time, the earliest first. Its cost does not
// grow with how many wait. It is only a guide: whoever takes a run decides under that run's lock.
// Thread-safe.
class Agenda {
 public:
  static constexpr Millis kNever = INT64_MAX;

  struct Item {
    std::string key;
    std::string run;
  };
  struct Taken {
    std::vector<Item> items;
    Millis next_at = kNever;  // When it may have more.
  };

  // Shows it an entry of an agenda, once that is durable.
  void Note(const log::Entry& entry);
  // False only if nothing is due. It does not block.
  bool MayHaveDue(const std::string& agenda, Millis now) const;

  // Up to `count` that are due and `wanted`, of the runs with that prefix. Nobody else gets those
  // runs until they are returned.
  using Filter = std::function<bool(std::string_view run)>;
  Result<Taken> Take(const log::Reader& log, const std::string& agenda, const std::string& prefix,
                     Millis now, std::size_t count, const Filter& wanted);
  void Return(const std::string& run);
  // Returns one that could not be served. It rests, longer each time, unless its entry changes.
  void PutOff(const std::string& run, Millis now);
  // Ends every rest.
  void Wake();
  // Another server may have added entries for that run, or for any.
  void ForgetFloors(std::string_view run = {});

 private:
  struct Hold {
    Millis until = 0;  // kNever while it is taken.
    Millis rest_ms = 0;
  };

  std::mutex scanning_;
  mutable std::mutex mutex_;
  // By agenda and prefix. No entry of such a run lies below its floor. Without it a scan would wade
  // through other runs' entries, and all that was deleted since the store last compacted.
  std::map<std::string, std::string, std::less<>> floors_;
  std::set<std::size_t> prefix_sizes_;
  std::map<std::string, Hold, std::less<>> holds_;
};

}  // namespace oncelog::service
