// `doubts` and `recover`.
#include "tools/cli/calls.h"
#include "tools/cli/decide/waiting.h"

namespace oncelog::cli {
namespace {

struct Doubts : Waiting {
  Result<int> Run() {
    return Print(List("/v1/doubts"), [&](const json::Object& list) {
      const std::vector<json::Object> calls = list["calls"].Objects();
      if (calls.empty()) return fmt::print("No call is in doubt.\n");
      PrintWaiting(calls, DoubtInALine);
      fmt::print("\n{} in all. For a call's key, and the commands that settle it:\n  {}\n",
                 Counted(calls.size(), "call"),
                 Suggest(api, "show", {calls.front()["run"].String()}));
    });
  }
};
const Listed<Doubts> kDoubts(Group::kDecide, "doubts",
                             "List the calls that may have happened, across runs",
                             {"doubts", "doubts --tool refund --prefix shop- --older-than 10m"});

struct Recover : Remote {
  const std::string& run = Text("RUN", "The run's id", {Required});

  Result<int> Run() {
    const auto reply = api.Post(RunPath(run) + "/recover", "{}");
    if (!reply) return Fail(reply);
    const json::Object view{json::Value(*reply)};
    std::vector<json::Object> doubts = view["calls"].Objects();
    std::erase_if(doubts, [](const json::Object& call) { return !call["state"].is("maybe_done"); });
    if (as_json) return PrintJson(*reply) + (doubts.empty() ? 0 : 1);

    std::vector<json::Object> calls = view["settled"].Objects();
    fmt::print("Probes settled {}; {} left in doubt.\n", Counted(calls.size(), "call"),
               doubts.size());
    calls.insert(calls.end(), doubts.begin(), doubts.end());
    PrintCalls(api, view, calls);
    if (doubts.empty()) return 0;
    if (std::ranges::none_of(
            doubts, [](const json::Object& call) { return call["probed_by"].is("server"); }))
      fmt::print(
          "\nThe server probes only a tool that has a probe_url, a probe_command or a lookup in "
          "its configuration.\n");
    return 1;
  }
};
const Listed<Recover> kRecover(Group::kDecide, "recover",
                               "Probe a run's calls in doubt; exits 1 if any remain",
                               {"recover order-42"});

}  // namespace
}  // namespace oncelog::cli
