#include "tools/client/pages.h"

namespace oncelog::client {

std::size_t PageLimit(std::size_t limit, std::size_t have) {
  return limit == 0 ? kPageItemsMax : std::min(limit - have, kPageItemsMax);
}

Result<std::string> ForEachListed(Api& api, const List& list, const Visit& visit) {
  std::string cursor;
  for (std::size_t count = 0;;) {
    auto page = api.Get(fmt::format("{}&limit={}{}", list.target, PageLimit(list.limit, count),
                                    Parameter(list.cursor_parameter, cursor)));
    if (!page) return page;
    const json::Object reply{json::Value(*page)};
    const std::vector<json::Value> items = reply[list.name].Items();
    count += items.size();
    const json::Value next = reply["cursor"];
    cursor = next.Integer() ? std::string(next.text()) : next.String();
    const bool last = cursor.empty() || (list.limit != 0 && count >= list.limit);
    if (!std::ranges::all_of(items, visit) || last) return page;
  }
}

Result<std::string> WholeList(Api& api, const List& list) {
  json::Writer all;
  all.BeginObject().BeginArray(list.name);
  const auto read = ForEachListed(api, list, [&](json::Value item) {
    all.Add(item);
    return true;
  });
  return read ? all.EndArray().EndObject().Finish() : read;
}

Result<std::string> FindEvent(Api& api, Stretch stretch,
                              const std::function<bool(json::Value)>& wanted) {
  for (auto limit = stretch.first_page; stretch.after + 1 < stretch.before;
       limit = kPageItemsDefault) {
    auto page = api.Get(
        fmt::format("{}/events?after={}&before={}&order={}&limit={}{}{}", RunPath(stretch.run),
                    stretch.after, stretch.before, stretch.latest_first ? "desc" : "asc", limit,
                    Parameter("type", stretch.type), stretch.masked ? "&mask=true" : ""));
    if (!page) return page;
    const std::vector<json::Value> events = json::Value(*page)["events"].Items();
    if (events.empty()) break;
    if (const auto found = std::ranges::find_if(events, wanted); found != events.end())
      return std::string(found->text());
    (stretch.latest_first ? stretch.before : stretch.after) =
        events.back()["seq"].Integer().value_or(0);
  }
  return "";
}

Result<void> ForEachExported(Api& api, const std::string& run,
                             const std::function<void(std::string_view)>& visit, bool blobs) {
  std::optional<std::int64_t> version;
  for (std::int64_t after = 0; after < version.value_or(1);) {
    const auto page = api.Get(
        fmt::format("{}/export?blobs={}&limit={}&after={}{}", RunPath(run), blobs, kPageItemsMax,
                    after, Parameter("before", version ? std::to_string(*version + 1) : "")));
    if (!page) return Fail(page);
    const json::Object reply{json::Value(*page)};
    if (!version) version = reply["version"].Integer();
    const std::vector<json::Value> events = reply["events"].Items();
    if (version == 0) return {};
    if (events.empty()) return Fail(Code::kIo, "run '{}' has no event after seq {}", run, after);
    for (const json::Value event : events) visit(event.text());
    after += std::ssize(events);
  }
  return {};
}

}  // namespace oncelog::client
