#pragma once

#include <map>

#include "tools/hook/replies.h"

namespace oncelog::hook {

// The ids of the runs that hold hooked sessions' calls begin with this.
inline constexpr std::string_view kRunPrefix = "claude-code-calls-";

// The sessions of one project. After a crash, the user may well begin a new one.
class Neighbours {
 public:
  Neighbours(const std::string& url, std::string project)
      : api_(url, 20'000), project_(std::move(project)) {}

  // Their calls that may have happened, and that nobody attends to. With `tool`, only its calls,
  // and with `but`, none of that run.
  Result<std::vector<Held>> Doubts(std::string_view tool = "", std::string_view but = "");
  // The call as it stands now.
  Result<Held> Reread(const Held& call);

 private:
  bool IsOfProject(const std::string& run, Result<void>& status);

  client::Api api_;
  const std::string project_;
  std::map<std::string, bool> of_project_;  // By run.
};

}  // namespace oncelog::hook
