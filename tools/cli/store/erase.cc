// `erase` and `retention`.
#include "tools/cli/command.h"

namespace oncelog::cli {
namespace {

struct Erase : Remote {
  const std::vector<std::string>& runs =
      Option<std::vector<std::string>>("RUN", "The runs' ids", {Required, NotEmpty});
  Options how = Choice("One of these", 2);
  const std::string& reason = how.Text("--reason", "Why; this stays in the log");
  const bool& dry_run = how.Flag("--dry-run", "Only say which runs would go");

  Result<int> Run() {
    api.BePatient();
    if (runs.size() == 1) {
      const std::string body = json::ObjectOf("reason", reason, "dry_run", dry_run);
      return Print(api.Post(RunPath(runs.front()) + "/erase", body),
                   [&](const json::Object& one) { Tell({one}); });
    }
    const std::string body = json::ObjectOf("runs", runs, "reason", reason, "dry_run", dry_run);
    return Print(api.Post("/v1/erase", body),
                 [&](const json::Object& all) { Tell(all["runs"].Objects()); });
  }

  void Tell(const std::vector<json::Object>& erased) const {
    for (const json::Object& one : erased) {
      const std::vector<json::Value> descendants = one["descendants"].Items();
      fmt::print("Run {} {} erased{}.{}\n", Printable(one["run"].String()),
                 dry_run ? "would be" : "is",
                 descendants.empty() ? "" : ", with " + Counted(descendants.size(), "sub-agent"),
                 dry_run ? "" : " Backups and exports that were made before still hold it.");
      for (const json::Value descendant : descendants) fmt::print("  {}\n", Shown(descendant));
    }
  }
};
const Listed<Erase> kErase(Group::kStore, "erase",
                           "Remove runs and their sub-agents for good, on the record",
                           {"erase order-42 --dry-run",
                            "erase order-42 order-43 --reason 'Request 1187'"});

struct Retention : Remote {
  const Millis& ended_ms =
      Option<Millis>("--ended", "For ended runs, in ms, s, m, h or d; else as configured",
                     {WithUnit, ShownAs("AGE")});
  const Millis& idle_ms =
      Option<Millis>("--idle", "The same for idle runs", {WithUnit, ShownAs("AGE")});
  const bool& dry_run = Flag("--dry-run", "Only say which");

  Result<int> Run() {
    api.BePatient();
    const std::string body = json::ObjectOf("dry_run", dry_run, "ended_ms", IfGiven(ended_ms),
                                            "idle_ms", IfGiven(idle_ms));
    return Print(api.Post("/v1/retention", body), [](const json::Object& done) {
      const std::size_t count = done["count"].Integer().value_or(0);
      const std::vector<json::Value> runs = done["runs"].Items();
      fmt::print("{} {}.\n", done["dry_run"].is_true() ? "Would erase" : "Erased",
                 Counted(count, "run"));
      for (const json::Value run : runs) fmt::print("  {}\n", Shown(run));
      if (count > runs.size()) fmt::print("  and {} more\n", count - runs.size());
    });
  }
};
const Listed<Retention> kRetention(Group::kStore, "retention",
                                   "Erase the runs that are past their age, now",
                                   {"retention --dry-run",
                                    "retention --ended 90d --idle 365d --dry-run"});

}  // namespace
}  // namespace oncelog::cli
