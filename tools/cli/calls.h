#pragma once

#include "tools/cli/output.h"

// Calls in plain words, with the commands that take them further.
namespace oncelog::cli {

// A call's view. Where a person must decide on it, with all of its input and the ways to decide.
void PrintCall(const Api& api, const std::string& run, const json::Object& call);
// These three are for a call in doubt: its `probe`, how it can go on or why not, and all of that.
std::string ProbeInWords(json::Value probe);
std::string OutlookOf(const json::Object& call);
void PrintWaysOut(const Api& api, const std::string& run, const json::Object& call);
// Those calls of the run with that view, by their state.
void PrintCalls(const Api& api, const json::Object& run, const std::vector<json::Object>& calls);
// The `kept_effects` of a view.
void PrintKeptEffects(const json::Object& view);
// For the `next` of a run's cursor.
std::string_view NextInWords(std::string_view next);

}  // namespace oncelog::cli
