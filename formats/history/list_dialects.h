#pragma once

#include "formats/history/readers.h"

// What Cline, Amp and others add to a list of messages.
namespace oncelog::history {

struct Dialect {
  Voice voice;  // Its agent is the run's source.
  std::string directory = {};
  std::string lost = {};  // What the file's agent knew, and the run will not.
};
Dialect DialectOf(const json::Object& document, const std::vector<json::Value>& messages,
                  Files& files);

json::Value ListedTime(const json::Object& message);
json::Value ListedModel(const json::Object& message);
Usage ListedUsage(const json::Object& message);

// Answers a call from a result as Amp spells it. False for any other block.
bool ReadAmpResult(json::Value block, Recorder& run);

}  // namespace oncelog::history
