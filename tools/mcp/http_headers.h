#pragma once

#include "tools/mcp/upstream.h"

// The headers of Streamable HTTP.
namespace oncelog::mcp {

// From lines such as "Authorization: Bearer ${TOKEN}". An error shows no value.
Result<Headers> ReadHeaders(const std::vector<std::string>& lines);
// The parts of their values that could be secrets, in the usual spellings.
std::vector<std::string> SecretsIn(const Headers& headers);
// JSON text with a mark in place of each.
std::string Masked(json::Value value, const std::vector<std::string>& secrets);

// Those that follow from a message: its key, and what revision 2026-07-28 repeats of its body.
Headers HeadersFor(json::Value message, const Upstream::About& about);

}  // namespace oncelog::mcp
