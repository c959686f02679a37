#pragma once

#include <atomic>
#include <filesystem>
#include <list>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/limits.h"
#include "projector/state.h"

namespace oncelog::recovery {

// What the operator says of one tool. Probes come from here alone, never from an event.
struct Tool {
  projector::RepeatPolicy policy;
  std::uint32_t max_attempts = kMaxAttemptsDefault;

  std::string probe_url;
  std::string probe_ca_file;
  std::vector<std::pair<std::string, std::string>> probe_headers;
  std::vector<std::string> probe_command;
  std::filesystem::path probe_directory;
  Millis probe_timeout_ms = 5'000;
  std::optional<Millis> quiet_after_ms;
  Millis overdue_ms = 300'000;

  bool has_probe() const { return !probe_url.empty() || !probe_command.empty(); }
};

struct Tools {
  // The defaults, for a tool that is not named.
  const Tool& operator[](std::string_view name) const {
    static const Tool kUnnamed;
    const auto found = named.find(name);
    return found != named.end() ? found->second : kUnnamed;
  }

  std::map<std::string, Tool, std::less<>> named;
};

// The tools as they are configured now. Any thread may read; one may replace.
class LiveTools {
 public:
  explicit LiveTools(Tools tools) { Replace(std::move(tools)); }
  const Tool& operator[](std::string_view name) const { return (*current_.load())[name]; }
  // The old ones are kept, since a probe under way may refer to them. Reloads are few and small.
  void Replace(Tools tools) { current_ = &all_.emplace_back(std::move(tools)); }

 private:
  std::list<Tools> all_;
  std::atomic<const Tools*> current_;
};

}  // namespace oncelog::recovery
