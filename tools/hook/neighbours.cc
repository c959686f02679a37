#include "tools/hook/neighbours.h"

#include "tools/client/pages.h"

namespace oncelog::hook {

bool Neighbours::IsOfProject(const std::string& run, Result<void>& status) {
  if (const auto known = of_project_.find(run); known != of_project_.end()) return known->second;
  const Result<std::string> view = api_.Get(client::RunPath(run));
  if (view) return of_project_[run] = json::Value(*view)["labels"]["project"].is(project_);
  if (view.error().code != Code::kErased) status = Fail(view);
  return false;
}

Result<std::vector<Held>> Neighbours::Doubts(std::string_view tool, std::string_view but) {
  const std::string prefix = client::Parameter("prefix", kRunPrefix).substr(1);
  std::vector<Held> doubts;
  Result<void> status;
  // An attendant that died with its session leaves its calls running until the lease expires. These
  // come first, so that a call which becomes a doubt meanwhile is not missed.
  const auto add_running = [&](json::Value listed) {
    const std::string run = listed["run"].String();
    if (run == but || !listed["labels"]["project"].is(project_)) return true;
    const Result<std::string> view = api_.Get(client::RunPath(run));
    if (!view) status = Fail(view);
    for (const json::Value call :
         view ? json::Value(*view)["calls"].Items() : std::vector<json::Value>()) {
      if (call["state"].is("running") && (tool.empty() || call["tool"].is(tool)) &&
          !client::IsAttended(call))
        doubts.push_back({run, std::string(call.text())});
    }
    return status.has_value();
  };
  const auto add_doubt = [&](json::Value call) {
    const std::string run = call["run"].String();
    if (run != but && IsOfProject(run, status)) doubts.push_back({run, std::string(call.text())});
    return status.has_value();
  };
  auto listed = ForEachListed(api_, {"/v1/runs?status=running&" + prefix, "runs"}, add_running);
  if (listed && status) {
    listed = ForEachListed(
        api_, {"/v1/doubts?" + prefix + client::Parameter("tool", tool), "calls"}, add_doubt);
  }
  if (!listed) return Fail(listed);
  if (!status) return Fail(status);
  std::erase_if(doubts, [](const Held& call) { return call["repeat"].is("safe"); });
  return doubts;
}

Result<Held> Neighbours::Reread(const Held& call) {
  Result<std::string> view =
      api_.Get(client::RunPath(call.run) + "/calls/" + PercentEncoded(call["call"].String()));
  if (!view) return Fail(view);
  return Held{call.run, std::move(*view)};
}

}  // namespace oncelog::hook
