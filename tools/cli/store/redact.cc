// `scan` and `redact`.
#include "tools/cli/store/redact.h"

#include <fmt/ranges.h>

#include <iostream>
#include <map>
#include <set>

#include "tools/cli/command.h"

namespace oncelog::cli {
namespace {

struct Scan : Remote {
  const Words& runs = Option<Words>("RUN", "Only these runs", {NotEmpty});
  const std::string& pattern =
      Text("--pattern", "An RE2 pattern to look for, in place of credentials", {NotEmpty});
  const bool& show = Flag("--show", "Print each text whole");

  Result<void> AddFound(const std::string& run, json::Writer& all) {
    std::string cursor;
    do {
      const auto page =
          api.Post("/v1/scan", json::ObjectOf("pattern", IfGiven(pattern), "run", IfGiven(run),
                                              "show", show, "cursor", IfGiven(cursor)));
      if (!page) return Fail(page);
      const json::Object reply{json::Value(*page)};
      for (const json::Value found : reply["found"].Items()) all.Add(found);
      cursor = reply["cursor"].String();
    } while (!cursor.empty());
    return {};
  }

  Result<int> Run() {
    json::Writer all;
    all.BeginObject().BeginArray("found");
    for (const std::string& run : runs.empty() ? Words(1) : runs) {
      if (auto added = AddFound(run, all); !added) return Fail(added);
    }
    return Print(all.EndArray().EndObject().Finish(), [&](const json::Object& reply) {
      Rows rows = {{"RUN", "SEQ", "TYPE", "KIND", "TEXT"}};
      for (const json::Object& found : reply["found"].Objects()) {
        rows.push_back({Shown(found["run"]), Shown(found["seq"]), Shown(found["type"]),
                        Shown(found["kind"]),
                        show ? Shown(found["text"]) : Shown(found["begins"]) + "…"});
      }
      PrintTable(rows, "Nothing was found.");
      if (rows.size() > 1 && !show)
        fmt::print("--show prints each whole, and `oncelog redact` removes one.\n");
    });
  }
};
const Listed<Scan> kScan(Group::kStore, "scan",
                         "List the events that hold credentials, or a pattern",
                         {"scan", "scan order-42 --show", R"(scan --pattern '\w+@example\.com')"});

struct Redact : Remote {
  const Words& runs = Option<Words>("RUN", "Only these runs", {NotEmpty});
  const std::string& match =
      Text("--match", "The text, exactly; - reads it from standard input", {Required, NotEmpty});
  const std::string& reason = Text("--reason", "Why; this stays in the log");
  const bool& dry_run = Flag("--dry-run", "Only say which events would change");

  Result<int> Run() {
    std::string text = match;
    if (match == "-") {
      const std::string read(std::istreambuf_iterator<char>(std::cin), {});
      text = WithoutByteOrderMark(read);
      text.erase(text.find_last_not_of("\r\n") + 1);
    }
    api.BePatient();
    const auto reply = api.Post(
        "/v1/redact", json::ObjectOf("match", text, "runs", json::OnlyIf(!runs.empty(), runs),
                                     "reason", IfGiven(reason), "dry_run", dry_run));
    Result<int> printed = Print(reply, std::bind_front(&Redact::PrintInWords, this));
    if (!printed || dry_run) return printed;
    return json::Value(*reply)["left_count"].Integer() == 0 ? 0 : 1;
  }

  void PrintInWords(const json::Object& reply) const {
    const std::size_t count = reply["count"].Integer().value_or(0);
    const std::size_t left_count = reply["left_count"].Integer().value_or(0);
    if (count + left_count == 0) return fmt::print("No event holds that text.\n");
    PrintRedacted(reply["redacted"], reply["count"], dry_run ? "Would redact" : "Redacted");
    if (count > 0 && !dry_run)
      fmt::print("Backups, exports and sinks from before still hold it.\n");
    const std::vector<json::Object> left = reply["left"].Objects();
    if (!left.empty()) fmt::print("It stays in {}:\n", Counted(left_count, "place"));
    for (const json::Object& place : left) {
      fmt::print("  {}{}: {}\n", Shown(place["run"]),
                 place["seq"] ? ", seq " + Shown(place["seq"]) : "", Shown(place["why"]));
    }
    if (left_count > left.size()) fmt::print("  and {} more\n", left_count - left.size());
  }
};
const Listed<Redact> kRedact(Group::kStore, "redact",
                             "Remove a text from events for good; exits 1 if some of it stays",
                             {"redact --match ada@example.com --dry-run",
                              "redact --match - order-42 --reason 'A pasted key' < key.txt"});

}  // namespace

void PrintRedacted(json::Value places, json::Value count, std::string_view heading) {
  const std::size_t all = count.Integer().value_or(0);
  if (all == 0) return;
  const std::vector<json::Object> listed = places.Objects();
  std::map<std::string, std::set<std::int64_t>> seqs;
  for (const json::Object& place : listed)
    seqs[Shown(place["run"])].insert(place["seq"].Integer().value_or(0));
  fmt::print("{} {}:\n", heading, Counted(all, "event"));
  for (const auto& [run, own] : seqs) fmt::print("  {}, seq {}\n", run, fmt::join(own, ", "));
  if (all > listed.size()) fmt::print("  and {} more\n", all - listed.size());
}

}  // namespace oncelog::cli
