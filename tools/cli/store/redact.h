#pragma once

#include "base/json.h"

namespace oncelog::cli {

// A line for each run in a list of runs and seqs, which has the first of `count`.
void PrintRedacted(json::Value places, json::Value count, std::string_view heading);

}  // namespace oncelog::cli
