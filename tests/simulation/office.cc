#include "tests/simulation/office.h"

#include "base/json_writer.h"
#include "tests/simulation/requests.h"

namespace oncelog::test {
namespace {

using json::ObjectOf;
using json::Value;

constexpr Millis kTickMs = 10'000;

std::vector<std::string> EventsOf(Rig& rig, const std::string& target) {
  std::vector<std::string> events;
  const Answer page = rig.Get(target + "&limit=1000");
  for (const Value event : page["events"].Items()) events.emplace_back(event.text());
  return events;
}

}  // namespace

void Office::SetUp(Rig& rig) {
  Must(rig, "POST", "/v1/runs/inbox/events",
       BatchJson({EventJson("run.configured", R"({"labels":{"in":"office"}})", "labels")}));
  Must(rig, "PUT", "/v1/triggers/tick",
       ObjectOf("run", "inbox", "content", "Tick.", "every_ms", kTickMs, "missed", "all"));
  Must(rig, "PUT", "/v1/triggers/watch",
       R"({"run":"inbox","content":"Look.","on":{"type":"x.alarm"}})");
  set_up_ = true;
}

void Office::Step(Rig& rig) {
  try {
    if (!set_up_) return SetUp(rig);
    const std::size_t choice = dice_.Below(6);
    if (choice == 0)
      Must(rig, "POST", "/v1/runs/alarms/events", BatchJson({EventJson("x.alarm", "{}")}));
    if (choice == 1) Attend(rig);
    if (choice > 1) Work(rig);
  } catch (const Interrupted&) {
  }
}

bool Office::Attend(Rig& rig) {
  const Answer approvals = Must(rig, "GET", "/v1/approvals");
  bool any = false;
  for (const Value call : approvals["calls"].Items()) {
    any = true;
    Must(rig, "POST", "/v1/runs/" + call["run"].String() + "/events",
         BatchJson(
             {EventJson("tool.approval", ObjectOf("call", call["call"], "decision", "approve"))}));
  }
  const Answer interrupted = Must(rig, "GET", "/v1/runs?label=in:office&status=interrupted");
  for (const Value run : interrupted["runs"].Items()) {
    const std::string path = "/v1/runs/" + run["run"].String();
    const Answer view = Must(rig, "GET", path);
    for (const Value call : view["calls"].Items()) {
      if (!call["state"].is("maybe_done")) continue;
      any = true;
      const char* outcome = sent_keys_.contains(call["key"].String()) ? "done" : "not_done";
      Must(rig, "POST", path + "/events",
           BatchJson({EventJson("tool.settled", ObjectOf("call", call["call"], "attempt",
                                                         call["attempt"], "outcome", outcome))}));
    }
  }
  return any;
}

bool Office::Work(Rig& rig) {
  Answer view = Must(rig, "POST", "/v1/claim",
                     R"({"worker":"clerk","ttl_ms":1000,"labels":{"in":"office"}})");
  if (view.status == 204) return false;
  const Epoch epoch = view["epoch"].Integer().value_or(0);
  const std::string path = "/v1/runs/" + view["run"].String();
  for (; view["cursor"]["next"].is("run_tools") || view["cursor"]["next"].is("call_model");
       view = Must(rig, "GET", path))
    Act(rig, view, epoch);
  Must(rig, "POST", path + "/lease", ObjectOf("epoch", epoch, "release", true));
  return true;
}

void Office::Act(Rig& rig, const Answer& view, Epoch epoch) {
  const std::string path = "/v1/runs/" + view["run"].String();
  const auto append = [&](const std::vector<std::string>& events) {
    return Must(rig, "POST", path + "/events", BatchJson(events, epoch));
  };
  const bool child = static_cast<bool>(view["parent"]);
  const std::int64_t step = view["cursor"]["step"].Integer().value_or(0);
  if (view["cursor"]["next"].is("call_model")) {
    const std::string reminder = fmt::format("invoice-{}", dice_.Below(4));
    const std::string intent =
        child ? ObjectOf("tool", "remind", "input", reminder, "once", reminder, "approval", true)
              : ObjectOf("tool", "delegate", "input", step);
    const Answer transcript = Must(rig, "GET", path + "/transcript");
    std::vector<std::string> turn = {EventJson("model.request", "{}")};
    const bool asked = transcript["messages"].Items().back()["role"].is("user");
    for (std::size_t left = !asked ? 0 : child ? 1 : 1 + dice_.Below(2); left > 0; --left)
      turn.push_back(EventJson("tool.intent", intent, fmt::format("call{}", ++ids_)));
    turn.push_back(EventJson("model.done", R"({"stop":"end"})"));
    if (child && !asked)
      turn.push_back(EventJson("run.ended", R"({"outcome":"completed","content":"Reminded."})"));
    append(turn);
    return;
  }
  for (const Value call : view["calls"].Items()) {
    if (!call["may_call"].is_true()) continue;
    if (!child) {
      Must(rig, "POST", path + "/calls/" + call["call"].String() + "/child",
           ObjectOf("epoch", epoch, "content", "Remind them."));
      continue;
    }
    append({EventJson("tool.call", ObjectOf("call", call["call"]))});
    Require(reminders_.insert(call["input"].String()).second, "the reminder {} was sent twice",
            call["input"].text());
    sent_keys_.insert(call["key"].String());
    append({EventJson("tool.result",
                      ObjectOf("call", call["call"], "attempt",
                               call["attempt"].Integer().value_or(0) + 1, "outcome", "done"))});
  }
}

void Office::CheckFirings(Rig& rig, std::map<std::string, std::size_t>& tally) const {
  const std::string set =
      EventsOf(rig, "/v1/runs/oncelog:trigger:tick/events?type=trigger.set").at(0);
  Millis due = ParseTime(Value(set)["at"].String()).value_or(0) + kTickMs;
  std::vector<std::string> heard;
  for (const std::string& firing : EventsOf(rig, "/v1/runs/inbox/events?type=user.message")) {
    const json::Object data{Value(firing)["data"]};
    if (data["event"]) heard.push_back(data["event"]["id"].String());
    if (data["due"])
      Require(data["due"].is(FormatTime(std::exchange(due, due + kTickMs))),
              "a tick is missing or repeated at {}", firing);
    ++tally["firings"];
  }
  Require(due > rig.clock->Now(), "the tick of {} is missing", FormatTime(due));
  std::vector<std::string> alarms;
  for (const std::string& alarm : EventsOf(rig, "/v1/events?type=x.alarm"))
    alarms.push_back(Value(alarm)["id"].String());
  Require(heard == alarms, "the alarms {} fired as {}", fmt::join(alarms, ","),
          fmt::join(heard, ","));
}

void Office::Finish(Rig& rig, std::map<std::string, std::size_t>& tally) {
  SetUp(rig);
  rig.Wait(0);
  CheckFirings(rig, tally);
  Must(rig, "DELETE", "/v1/triggers/tick");
  // Twice with nothing to do: the first wait may end a lease, and the second its back-off.
  for (int quiet = 0; quiet < 2; ++quiet) {
    rig.Wait(300'000);
    while (Work(rig) || Attend(rig)) quiet = -1;
  }

  const Answer inbox = Must(rig, "GET", "/v1/runs/inbox");
  const std::size_t calls = inbox["cursor"]["step"].Integer().value_or(0);
  Require(inbox["cursor"]["next"].is("idle"), "work is left in {}", inbox.body);
  const std::vector<std::string> results = EventsOf(rig, "/v1/runs/inbox/events?type=tool.settled");
  const std::size_t children = EventsOf(rig, "/v1/events?type=run.spawned").size();
  Require(children == calls && results.size() == calls, "{} calls had {} children and {} results",
          calls, children, results.size());
  for (const std::string& result : results)
    Require(Value(result)["data"]["content"].is("Reminded."), "a child's result is {}", result);
  std::set<std::string> wanted;
  for (const std::string& intent : EventsOf(rig, "/v1/events?type=tool.intent")) {
    if (const Value once = Value(intent)["data"]["once"]) wanted.insert(once.String());
  }
  Require(wanted == reminders_, "of the reminders {}, {} were sent", fmt::join(wanted, ","),
          fmt::join(reminders_, ","));
  tally["children"] += children;
  tally["reminders"] += reminders_.size();
}

}  // namespace oncelog::test
