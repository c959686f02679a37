#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"
#include "base/text.h"

namespace oncelog::service {

// Bits, in the order of kScopeNames. None implies another.
enum Scope : std::uint8_t { kRead = 1, kWrite = 2, kApprove = 4, kAdmin = 8 };
inline constexpr std::array<std::string_view, 4> kScopeNames = {"read", "write", "approve",
                                                                "admin"};

// 0 for none.
unsigned ScopeNamed(std::string_view name);

inline Failure ServersOwn() {
  return Fail(Code::kInvalid, "runs that begin with 'oncelog:' are the server's");
}

// The server keeps each trigger in a run of its own.
inline constexpr std::string_view kTriggerRuns = "oncelog:trigger:";
inline std::string_view TriggerName(std::string_view run) {
  return run.substr(std::min(run.size(), kTriggerRuns.size()));
}

// The server's own runs tell of all others, so no prefix takes them in.
inline bool IsWithin(std::string_view prefix, std::string_view run) {
  return prefix.empty() || (run.starts_with(prefix) && !IsServers(run));
}

// The prefix of the runs that have both. Nothing if no run can.
inline std::optional<std::string> BothPrefixes(const std::string& one, const std::string& other) {
  const auto& [shorter, longer] = std::minmax(one, other);
  return longer.starts_with(shorter) ? std::optional(longer) : std::nullopt;
}

// Who is asking. As it is made, it stands for the server, or for anyone where there are no tokens.
struct Caller {
  std::string name;
  unsigned scopes = kRead | kWrite | kApprove | kAdmin;
  std::string prefix;  // Of the runs that it may touch.

  bool Sees(std::string_view run) const { return IsWithin(prefix, run); }

  // For a log line about what it has had done.
  std::string AsAsked() const { return name.empty() ? "" : ", as '" + name + "' asked"; }

  // Each is kForbidden otherwise.
  Result<void> NeedAnyOf(unsigned wanted) const;
  Result<void> NeedRun(std::string_view run) const;
  Result<void> NeedAllRuns() const;

  bool operator==(const Caller&) const = default;
};

}  // namespace oncelog::service
