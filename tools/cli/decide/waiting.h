#pragma once

#include "tools/cli/command.h"

namespace oncelog::cli {

// A command about the calls that wait for a person, across runs.
struct Waiting : Remote {
  using Remote::Remote;

  const std::string& tool = Text("--tool", "Only the calls of this tool", {NotEmpty});
  const std::string& prefix =
      Text("--prefix", "Only the runs whose id begins with this", {NotEmpty});
  const std::int64_t& older_than_ms =
      Option<std::int64_t>("--older-than", "Only those that have waited so long, such as 10m",
                           {WithUnit, ShownAs("TIME")});

  // {"calls": […], "total": …} of that route.
  Result<std::string> List(std::string_view route);
  // The same options again, for a command that we suggest.
  std::string Filters() const;
};

// A line for each call. `why` gives the last column.
void PrintWaiting(const std::vector<json::Object>& calls, std::string (*why)(const json::Object&));
// For a doubt: the tool's error, the probe's answer, and what is missing.
std::string DoubtInALine(const json::Object& call);

}  // namespace oncelog::cli
