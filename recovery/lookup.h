#pragma once

#include "recovery/decision.h"

// The two pure ends of a look-up.
namespace oncelog::recovery {

std::string LookupUrl(const Lookup& lookup, std::string_view key);

// The reply as a probe would have put it. An error unless it has one meaning.
Result<std::string> AsProbesReply(const Lookup& lookup, unsigned status, std::string_view body);

}  // namespace oncelog::recovery
