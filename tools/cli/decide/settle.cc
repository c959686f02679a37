#include "tools/cli/calls.h"
#include "tools/cli/decide/waiting.h"

namespace oncelog::cli {
namespace {

struct Settle : Waiting {
  const std::string& run = Text("RUN", "The run's id");
  const std::string& call = Text("CALL", "The call's id, or its step's number");
  const std::string& outcome =
      Text("OUTCOME", "not_done lets it run again; cancelled is for one that never started",
           {OneOf({"done", "failed", "not_done", "abandoned", "cancelled"})});
  const std::string& by =
      Text("--by", "What CALL is, where it could be either", {OneOf({"id", "step"})});
  const std::int64_t& attempt = Option<std::int64_t>(
      "--attempt", "Refuse unless this is still the latest attempt", {NotNegative}, -1);
  const std::string& content = Text("--content", "The result, as text for the model");
  const std::string& value = Text(
      "--value", "The result, as JSON for the program; also for a done call that lost its own");
  const std::string& reason = Text("--reason", "Why, for the record");
  const std::string& all = Text(
      "--all", "Settle all doubts that pass the filters so; a dry run without --confirm",
      {OneOf({"done", "failed", "not_done", "abandoned"}), Excludes("RUN"), Excludes("--attempt")});
  const std::string& confirm =
      Text("--confirm", "The time that the dry run printed; later doubts are left",
           {Needs("--all"), ShownAs("TIME"),
            Satisfies([](const std::string& time) { return ParseTime(time) ? "" : kTimeRule; })});

  Result<int> Run() {
    if (all.empty() && outcome.empty())
      return Misused("RUN, CALL and OUTCOME are required, or else --all");
    if (all.empty() && (!Filters().empty() || older_than_ms > 0))
      return Misused("--tool, --prefix and --older-than go only with --all");
    if (const auto parsed = value.empty() ? Result<std::string>() : json::Parse(value); !parsed)
      return Fail("--value", parsed);
    return all.empty() ? SettleOne() : SettleAll();
  }

  Result<std::string> Append(const std::string& of_run, const json::Object& view,
                             std::string_view as) {
    json::Writer data;
    data.BeginObject().Field("call", view["call"], "outcome", as, "key", view["key"]);
    data.Field("attempt", attempt >= 0 ? attempt : view["attempt"].Integer().value_or(0));
    data.Optional("content", content).Optional("reason", reason);
    if (!value.empty()) data.Field("value", json::Value(json::Parse(value).value_or("")));
    return api.Append(of_run, {"tool.settled", data.EndObject().Finish()});
  }

  // The view of the call that is meant.
  Result<std::string> Find() {
    Result<std::string> named = api.Get(RunPath(run) + "/calls/" + PercentEncoded(call));
    const std::uint64_t step = ParseCount(call).value_or(0);
    if (step == 0 && by == "step") return Fail(Code::kInvalid, "a step is a number from 1");
    if (step == 0 || by == "id" || (!named && named.error().code != Code::kNoSuchCall))
      return named;
    Result<std::string> page =
        api.Get(fmt::format("{}/calls?after={}&limit=1", RunPath(run), step - 1));
    if (!page) return page;
    const json::Value numbered = json::Value(*page).At("/calls/0");
    if (!numbered && by == "step")
      return Fail(Code::kNoSuchCall, "run '{}' has no step {}", run, step);
    if (!numbered || numbered["call"].is(call)) return named;
    if (!named || by == "step") return std::string(numbered.text());
    if (numbered["next"].is("use_outcome")) return named;
    return Fail(
        Code::kInvalid,
        "step {0} is the open call '{1}', and another call has the id '{0}'; say which with --by",
        step, numbered["call"].String());
  }

  Result<int> SettleOne() {
    const Result<std::string> found = Find();
    if (!found) return Fail(found);
    return Print(Append(run, json::Object(json::Value(*found)), outcome),
                 [&](const json::Object& reply) {
                   const json::Value view = reply["calls"].At("/0");
                   fmt::print("Call {} is now {}. Next: {}.\n", Shown(view["call"]),
                              Shown(view["state"]), NextInWords(reply["cursor"]["next"].String()));
                 });
  }

  int DryRun(const std::vector<json::Object>& calls, json::Value list) const {
    // Whatever fell in doubt by then is on this list, so the command settles nothing unseen.
    std::string latest;
    for (const json::Object& one : calls) latest = std::max(latest, one["since"].String());
    if (as_json)
      return PrintJson(
          json::ObjectOf("calls", list, "total", calls.size(), "confirm", IfGiven(latest)));
    if (calls.empty()) return fmt::print("No such call is in doubt.\n"), 0;
    PrintWaiting(calls, DoubtInALine);
    std::string options = fmt::format("--all {}{} --confirm {}", all, Filters(), latest);
    for (const auto& [name, text] :
         {std::pair("content", content), {"value", value}, {"reason", reason}}) {
      if (!text.empty()) options += fmt::format(" --{}={}", name, ShellWord(text));
    }
    fmt::print("\nNothing was changed. To settle {} as {}:\n  {}\n", Counted(calls.size(), "call"),
               all, Suggest(api, "settle", {}, options));
    return 0;
  }

  Result<int> SettleAll() {
    const Result<std::string> list = List("/v1/doubts");
    if (!list) return Fail(list);
    const std::vector<json::Object> calls = json::Value(*list)["calls"].Objects();
    if (confirm.empty()) return DryRun(calls, json::Value(*list)["calls"]);
    std::size_t settled = 0;
    std::size_t refused = 0;
    for (const json::Object& one : calls) {
      if (ParseTime(one["since"].String()) > ParseTime(confirm)) continue;
      const Result<std::string> reply = Append(one["run"].String(), one, all);
      if (!reply && reply.error().code != Code::kWrongState)
        return Fail(fmt::format("after settling {}", Counted(settled, "call")), reply);
      if (!reply) Complain(fmt::format("run {}: {}", one["run"].String(), reply.error().message));
      ++(reply ? settled : refused);
    }
    if (as_json) {
      PrintJson(json::ObjectOf("settled", settled, "refused", refused));
    } else {
      fmt::print("Settled {} as {}.\n", Counted(settled, "call"), all);
    }
    return refused > 0 ? 1 : 0;
  }
};
const Listed<Settle> kSettle(
    Group::kDecide, "settle", "Say what became of a call in doubt, or of many",
    {"settle order-42 charge done --content 'Charge ch_1 is in the dashboard'",
     "settle order-42 3 not_done --attempt 1 --reason 'The worker is gone, and there is no charge'",
     "settle --all not_done --tool refund --older-than 10m"});

}  // namespace
}  // namespace oncelog::cli
