#include "tests/simulation/help_desk.h"

#include "base/json_writer.h"
#include "tests/simulation/requests.h"

namespace oncelog::test {
namespace {

using json::ObjectOf;
using json::Value;

std::string TicketPath(std::size_t number) { return fmt::format("/v1/runs/ticket{}", number); }

bool IsCancelled(std::size_t number) { return number % 3 == 0; }

}  // namespace

bool HelpDesk::Tell(Rig& rig, std::size_t number, Ticket& ticket) {
  if (ticket.told == 3) return false;
  std::string event = EventJson("signal.sent", ObjectOf("signal", "reply", "value", ticket.told),
                                fmt::format("signal:{}", ticket.told));
  if (ticket.told == 0)
    event = EventJson("run.started", ObjectOf("input", number, "labels", Value(R"({"in":"desk"})")),
                      "run:started");
  if (ticket.told == 2 && IsCancelled(number))
    event = EventJson("cancel.requested", "{}", "run:cancel");
  Must(rig, "POST", TicketPath(number) + "/events", BatchJson({event}));
  ++ticket.told;
  return true;
}

void HelpDesk::Step(Rig& rig) {
  try {
    if (tickets_.empty() || dice_.OneIn(8)) tickets_.emplace_back();
    const std::size_t number =
        tickets_.size() - 1 - dice_.Below(std::min<std::size_t>(tickets_.size(), 3));
    if (dice_.OneIn(2) || !Tell(rig, number, tickets_[number])) Work(rig);
  } catch (const Interrupted&) {
  }
}

bool HelpDesk::Work(Rig& rig) {
  const Answer view = Must(rig, "POST", "/v1/claim",
                           ObjectOf("worker", "agent", "id", fmt::format("claim{}", ++ids_),
                                    "ttl_ms", 1000, "labels", Value(R"({"in":"desk"})")));
  if (view.status == 204) return false;
  const std::size_t number = view["input"].Integer().value_or(-1);
  const Epoch epoch = view["epoch"].Integer().value_or(0);
  Replay(rig, TicketPath(number), epoch, tickets_.at(number));
  Must(rig, "POST", TicketPath(number) + "/lease", ObjectOf("epoch", epoch, "release", true));
  return true;
}

std::string HelpDesk::Take(Rig& rig, const std::string& path, Epoch epoch, const char* step,
                           const char* wait) {
  Answer call =
      Must(rig, "POST", path + "/calls",
           ObjectOf("epoch", epoch, "id", step, "attempt_id", fmt::format("try{}", ++ids_), "tool",
                    step, "input", 0, "repeat", "safe", "wait", Value(wait)));
  if (call["execute"].is_true()) {
    for (const char* type : {"stream.text", "tool.result"}) {
      const std::string data =
          ObjectOf("call", step, "attempt", call["attempt"], "text", step, "outcome", "done");
      Must(rig, "POST", path + "/events", BatchJson({EventJson(type, data)}, epoch));
    }
    call = Must(rig, "GET", path + "/calls/" + step);
  }
  if (call["cancel_requested"]) return "cancel";
  // The worker was cut off five times over, which is a person's to settle.
  if (call["next"].is("settle")) {
    Must(rig, "POST", path + "/events",
         BatchJson({EventJson("tool.settled", ObjectOf("call", step, "attempt", call["attempt"],
                                                       "outcome", "not_done"))}));
  }
  return call["state"].is("done") ? "done " + std::string(call["value"].text()) : "";
}

void HelpDesk::Replay(Rig& rig, const std::string& path, Epoch epoch, Ticket& ticket) {
  const auto take = [&](const char* step, const char* wait) {
    std::string given = Take(rig, path, epoch, step, wait);
    if (!given.empty()) {
      const std::string& first = ticket.heard.emplace(step, given).first->second;
      Require(first == given, "{} of {} gave '{}', and then '{}'", step, path, first, given);
    }
    return given;
  };
  constexpr std::pair<const char*, const char*> kSteps[] = {{"greet", "null"},
                                                            {"first", R"({"signal":"reply"})"},
                                                            {"nap", R"({"ms":2000})"},
                                                            {"second", R"({"signal":"reply"})"}};
  const char* outcome = "completed";
  for (const auto& [step, wait] : kSteps) {
    const std::string given = take(step, wait);
    if (given.empty()) return;
    if (given != "cancel") continue;
    if (take("apologise", "null").empty()) return;
    outcome = "cancelled";
    break;
  }
  Must(rig, "POST", path + "/events",
       BatchJson({EventJson("run.ended", ObjectOf("outcome", outcome))}, epoch));
}

void HelpDesk::Finish(Rig& rig, std::map<std::string, std::size_t>& tally) {
  for (std::size_t number = 0; number < tickets_.size(); ++number) {
    while (Tell(rig, number, tickets_[number])) {
    }
  }
  for (int quiet = 0; quiet < 2; ++quiet) {
    rig.Wait(300'000);
    while (Work(rig)) quiet = -1;
  }
  for (std::size_t number = 0; number < tickets_.size(); ++number) {
    std::map<std::string, std::string>& heard = tickets_[number].heard;
    const Answer view = Must(rig, "GET", TicketPath(number));
    const auto cancels =
        std::ranges::count_if(heard, [](const auto& step) { return step.second == "cancel"; });
    Require(IsCancelled(number) ? view["outcome"].is("cancelled") && cancels == 1
                                : view["outcome"].is("completed") && heard["first"] == "done 1" &&
                                      heard["second"] == "done 2" && !view["signals"],
            "a ticket came to {}", view.body);

    std::map<std::string, std::string> shown;  // By part.
    const Answer watched = Must(rig, "GET", TicketPath(number) + "/watch?limit=1000");
    for (const Value item : watched["events"].Items()) {
      if (item["type"].is("text")) shown[std::string(item["part"].text())] += item["text"].String();
      if (item["type"].is("drop"))
        tally["parts dropped"] += shown.erase(std::string(item["part"].text()));
    }
    const std::size_t said = (heard["greet"] == "cancel" ? 0 : 1) + (IsCancelled(number) ? 1 : 0);
    Require(shown.size() == said, "a reader is left with {}", watched.body);
    ++tally[IsCancelled(number) ? "tickets cancelled" : "tickets answered"];
  }
}

}  // namespace oncelog::test
