#pragma once

#include "tools/client/api.h"

// Reading what takes several requests.
namespace oncelog::client {

// Returns false to stop.
using Visit = std::function<bool(json::Value)>;

struct List {
  std::string target;     // With its "?".
  std::string_view name;  // Of the member that holds a page's items.
  std::size_t limit = 0;  // 0 for all.
  std::string_view cursor_parameter = "cursor";
};
// How many items to ask for next, when `limit` are wanted in all.
std::size_t PageLimit(std::size_t limit, std::size_t have);
// Returns the last page that it read.
Result<std::string> ForEachListed(Api& api, const List& list, const Visit& visit);
// {name: [the items of all pages]}.
Result<std::string> WholeList(Api& api, const List& list);

// A run's events between two seqs.
struct Stretch {
  std::string_view run;
  std::string_view type = {};  // Empty for all.
  std::int64_t after = 0;
  std::int64_t before = kIntegerMax;
  bool latest_first = true;
  std::size_t first_page = 1;  // How many events are likely to be enough.
  bool masked = false;
};
// The first event that `wanted` holds for, or an empty text.
Result<std::string> FindEvent(
    Api& api, Stretch stretch,
    const std::function<bool(json::Value)>& wanted = [](json::Value) { return true; });

// Calls `visit` for each line of a run's export, up to the version that the run has at first.
Result<void> ForEachExported(Api& api, const std::string& run,
                             const std::function<void(std::string_view)>& visit,
                             bool blobs = false);

}  // namespace oncelog::client
