// `export`.
#include "base/text.h"
#include "tools/cli/output.h"

namespace oncelog::cli {

Result<void> ForEachExported(Api& api, const std::string& run,
                             const std::function<void(std::string_view)>& visit) {
  std::optional<std::int64_t> version;
  for (std::int64_t after = 0; after < version.value_or(1);) {
    const auto page =
        api.Get(fmt::format("{}/export?limit={}&after={}{}", RunPath(run), kPageItemsMax, after,
                            Parameter("before", version ? std::to_string(*version + 1) : "")));
    if (!page) return Fail(page);
    const json::Object reply{json::Value(*page)};
    if (!version) version = reply["version"].Integer();
    const std::vector<json::Value> events = reply["events"].Items();
    if (events.empty()) return Fail(Code::kIo, "run '{}' has no event after seq {}", run, after);
    for (const json::Value event : events) visit(event.text());
    after += std::ssize(events);
  }
  return {};
}

namespace {

Result<void> ExportRun(Api& api, const std::string& run) {
  if (auto exported = ForEachExported(api, run, PrintJson); !exported) return exported;
  if (std::fflush(stdout) != 0) return Fail(Code::kIo, "the export could not be written");
  return {};
}

}  // namespace

Result<int> Export(Session& session, const ExportOptions& options) {
  // Standard output is the export, so an error is never printed there.
  int status = 0;
  const auto check = [&](const auto& result) {
    if (result) return true;
    fmt::print(stderr, "oncelog: {}\n", Printable(result.error().message));
    status = 1;
    return result.error().code == Code::kNoSuchRun || result.error().code == Code::kErased;
  };
  for (const std::string& run : options.runs) {
    if (!check(ExportRun(session.api, run))) return status;
  }
  std::string cursor;
  for (bool more = options.all; more; more = !cursor.empty()) {
    const auto page = session.api.Get(
        fmt::format("/v1/runs?limit={}{}", kPageItemsMax, Parameter("cursor", cursor)));
    if (!check(page) || !page) return status;
    const json::Object reply{json::Value(*page)};
    for (const json::Value listed : reply["runs"].Items()) {
      const std::string run = listed["run"].String();
      if (!run.starts_with(kServerPrefix) && !check(ExportRun(session.api, run))) return status;
    }
    cursor = reply["cursor"].String();
  }
  return status;
}

}  // namespace oncelog::cli
