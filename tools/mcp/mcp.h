#pragma once

#include "tools/client/api.h"

// `oncelog mcp`: a proxy between an MCP client and its server. docs/how-to/adapters/mcp.md has its
// rules.
namespace oncelog::mcp {

inline constexpr std::size_t kMessageDepthMax = 1000;
// For each step of ending the server, and for what is then left to record.
inline constexpr Millis kEndingMs = 2'000;

struct Options {
  std::string run;
  std::vector<std::string> command;
  std::string upstream;              // A URL, in place of `command`.
  std::vector<std::string> headers;  // NAME: VALUE.
  bool trust = false;
  std::vector<std::string> repeats;         // TOOL=REPEAT.
  std::vector<std::string> unknown_errors;  // Tools, or "*".
  std::vector<std::string> final_errors;    // Likewise.
  Millis deliver_within_ms = 0;
};

// Returns only if it cannot start. Otherwise it ends the process, with the server's status.
Result<int> Proxy(const client::Api& api, const Options& options);

}  // namespace oncelog::mcp
