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

// A probe for a service that knows nothing of oncelog: a GET, and what its reply means.
struct Lookup {
  static constexpr std::string_view kKeyPlace = "{key}";

  // It fits a reply with that status, whose JSON has something `at` that pointer, which `equals`
  // that JSON. The last two are optional.
  struct Rule {
    fb::Answer answer = fb::Answer::none;
    unsigned status = 0;
    std::optional<std::string> at;
    std::string equals;
  };

  std::string url;  // Empty for none.
  std::vector<Rule> rules;
  std::string value_at;  // Where a reply has the call's value.
};

// What the operator says of one tool. Probes come from here alone, never from an event.
struct Tool {
  projector::RepeatPolicy policy;
  std::uint32_t max_attempts = kMaxAttemptsDefault;

  std::string probe_url;
  std::string probe_ca_file;
  std::vector<std::pair<std::string, std::string>> probe_headers;
  std::vector<std::string> probe_command;
  std::filesystem::path probe_directory;
  Lookup lookup;
  Millis probe_timeout_ms = 5'000;
  std::optional<Millis> quiet_after_ms;
  Millis overdue_ms = 300'000;

  bool has_probe() const {
    return !probe_url.empty() || !probe_command.empty() || !lookup.url.empty();
  }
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
  // For Viewpoint::has_probe.
  auto HasProbe() const {
    return [this](std::string_view name) { return (*this)[name].has_probe(); };
  }
  // The old ones are kept, since a probe under way may refer to them. Reloads are few and small.
  void Replace(Tools tools) { current_ = &all_.emplace_back(std::move(tools)); }

 private:
  std::list<Tools> all_;
  std::atomic<const Tools*> current_;
};

}  // namespace oncelog::recovery
