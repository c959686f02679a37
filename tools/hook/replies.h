#pragma once

#include "tools/client/ledger.h"

// What a hook prints. No reply grants a permission. Only what the user sees has the commands that
// decide a call, since the model could run them.
namespace oncelog::hook {

// Leaves it to Claude Code's own permissions.
inline constexpr const char* kNoVerdict = "{}";

// A call, and the run that it is in.
struct Held {
  std::string run;
  std::string view;
  json::Value operator[](std::string_view name) const { return json::Value(view)[name]; }
};

// For the user alone.
std::string Notice(std::string_view text);
// For the start of a session.
std::string DoubtsFound(const client::Api& api, const std::vector<Held>& doubts);

// These deny a tool use.
std::string Unrecorded(const Error& cause);
std::string Changed(json::Value input);
// Because of that call, which is equal to it.
std::string NotRun(const client::Api& api, const Held& call);

}  // namespace oncelog::hook
