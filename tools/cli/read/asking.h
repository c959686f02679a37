#pragma once

#include "tools/cli/command.h"

// What the commands that ask the index share.
namespace oncelog::cli {

struct RunFilter {
  Options& to;
  const std::string& prefix = to.Text("--prefix", "Only runs whose id begins with this");
  const Options::Words& labels = to.Option<Options::Words>(
      "--label", "Only runs with this NAME:VALUE; may be repeated", {OneAtATime});
  const std::string& project =
      to.Text("--project", "Only runs of this project; . is this directory", {NotEmpty});
  const std::string& since = to.Text("--since", "From this date or RFC 3339 time", {NotEmpty});
  const std::string& until = to.Text("--until", "Before this date or time", {NotEmpty});
  const std::string& tz =
      to.Text("--tz", "The time zone of dates and days (the local one)", {NotEmpty});

  // With `days`, the answer depends on the zone even where no date is given.
  std::string Query(bool days = false) const;
};

void WarnOfLag(const json::Object& reply);

// All pages of a list as one reply, with the last one's cursor and lag.
Result<std::string> AskIndex(Api& api, const client::List& list);

// Of a sum with `cost_usd`, for a table: "0.4500", "0.4500+" if a part has no price, or "unknown".
std::string CostInTable(const json::Object& sum);
// The same for a sentence: "$0.4500 (2 turns at list prices)".
std::string CostInWords(const json::Object& sum);

}  // namespace oncelog::cli
