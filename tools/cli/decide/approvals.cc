// `approvals`, `approve` and `refuse`.
#include "tools/cli/calls.h"
#include "tools/cli/decide/waiting.h"

namespace oncelog::cli {
namespace {

std::string ApprovalInALine(const json::Object& call) {
  if (call["gave_up"] || call["turned_away"])
    return "turned away too often" + (call["error"] ? "; error: " + Shown(call["error"], 100) : "");
  if (call["unfit"]) return "its tool no longer takes this input: " + Shown(call["error"], 100);
  if (call["twin"]) return "it may repeat " + Shown(call["twin"]);
  if (call["foreign_once"]) return "another tenant's call, or a changed one, has its once";
  return call["changed"] ? "its input was changed" : "its tool needs approval";
}

struct Approvals : Waiting {
  Result<int> Run() {
    return Print(List("/v1/approvals"), [&](const json::Object& list) {
      const std::vector<json::Object> calls = list["calls"].Objects();
      if (calls.empty()) return fmt::print("No call awaits approval.\n");
      PrintWaiting(calls, ApprovalInALine);
      fmt::print("\n{} in all. For a call's whole input, and the commands that decide it:\n  {}\n",
                 Counted(calls.size(), "call"),
                 Suggest(api, "show", {calls.front()["run"].String()}));
    });
  }
};
const Listed<Approvals> kApprovals(Group::kDecide, "approvals",
                                   "List the calls that wait for a person",
                                   {"approvals", "approvals --tool refund --older-than 1h"});

struct Deciding : Remote {
  using Remote::Remote;

  const std::string& run = Text("RUN", "The run's id", {Required, NotEmpty});
  const std::string& call = Text("CALL", "The call's id, as `approvals` prints it", {Required});
  const std::string& key =
      Text("--key", "The key of the input that you saw, as `show` prints it", {NotEmpty});
  const std::int64_t& hold = Option<std::int64_t>(
      "--hold", "The hold that you saw, as `show` prints it", {NotNegative}, -1);
  const std::string& reason = Text("--reason", "Why; the model reads that of a refusal");

  Result<int> Decide(const char* decision, const std::string& input = "") {
    const std::string data =
        json::ObjectOf("call", call, "decision", decision, "key", IfGiven(key), "hold",
                       json::OnlyIf(hold >= 0, hold), "reason", IfGiven(reason), "input",
                       json::OnlyIf(!input.empty(), json::Value(input)));
    return Print(api.Append(run, {"tool.approval", data}), [&](const json::Object& reply) {
      const json::Object view = reply["calls"].Objects().at(0);
      fmt::print("Call {} is now {}.\n", Printable(call), Shown(view["state"]));
      PrintCall(api, run, view);
    });
  }
};

struct Approve : Deciding {
  const std::string& input = Text("--input", "JSON to run it with instead", {NotEmpty});

  Result<int> Run() {
    if (input.empty()) return Decide("approve");
    const auto changed = json::Parse(input);
    return changed ? Decide("change", *changed) : Fail("--input", changed);
  }
};
const Listed<Approve> kApprove(Group::kDecide, "approve",
                               "Let a waiting call run, as it is or changed",
                               {"approve order-42 refund",
                                R"(approve order-42 refund --input '{"sum":77}')"});

struct Refuse : Deciding {
  Result<int> Run() { return Decide("refuse"); }
};
const Listed<Refuse> kRefuse(Group::kDecide, "refuse", "Cancel a waiting call",
                             {"refuse order-42 refund --reason 'Too much'"});

}  // namespace
}  // namespace oncelog::cli
