// `start`, `signal` and `cancel`.
#include "tools/cli/command.h"

namespace oncelog::cli {
namespace {

// A command that appends one event to a run, once however often it is given.
struct Telling : Remote {
  using Remote::Remote;

  const std::string& run = Text("RUN", "The run's id", {Required, NotEmpty});

  Result<int> Tell(const client::NewEvent& event, std::string_view done, std::string_view before) {
    return Print(api.Append(run, event), [&](const json::Object& reply) {
      fmt::print("Run {} {}.\n", Printable(run),
                 reply["events"].At("/0/duplicate").is_true() ? before : done);
    });
  }
};

Result<std::string> JsonOrNull(std::string_view name, const std::string& text) {
  Result<std::string> parsed = json::Parse(text.empty() ? "null" : text);
  return parsed ? parsed : Fail(name, parsed);
}

struct Start : Telling {
  const std::string& input = Text("--input", "JSON for the program", {NotEmpty});
  const Words& labels =
      Option<Words>("--label", "NAME:VALUE, such as pool:support; may be repeated", {OneAtATime});

  Result<int> Run() {
    const Result<std::string> parsed = JsonOrNull("--input", input);
    if (!parsed) return Fail(parsed);
    json::Writer data;
    data.BeginObject().Optional("input", json::Value(*parsed));
    if (!labels.empty()) data.BeginObject("labels");
    for (const std::string_view label : labels) {
      const std::size_t colon = label.find(':');
      if (colon == std::string::npos) return Misused("--label must be NAME:VALUE");
      data.Field(label.substr(0, colon), label.substr(colon + 1));
    }
    if (!labels.empty()) data.EndObject();
    return Tell({"run.started", data.EndObject().Finish(), 0, "run:started"}, "is started",
                "was started before");
  }
};
const Listed<Start> kStart(Group::kChange, "start", "Start a run, for a pool to take",
                           {R"(start ticket-7 --input '{"order":41}' --label pool:support)"});

struct SendSignal : Telling {
  const std::string& name = Text("NAME", "The signal's name", {Required, NotEmpty});
  const std::string& value = Text("VALUE", "Its value, as JSON", {NotEmpty});
  const std::string& id =
      Text("--id", "Names this sending, so that a resend adds none", {NotEmpty});

  Result<int> Run() {
    const Result<std::string> parsed = JsonOrNull("VALUE", value);
    if (!parsed) return Fail(parsed);
    return Tell({"signal.sent",
                 json::ObjectOf("signal", name, "value",
                                json::OnlyIf(!value.empty(), json::Value(*parsed))),
                 0, "signal:" + (id.empty() ? client::NewId() : id)},
                "has the signal", "had that signal before");
  }
};
const Listed<SendSignal> kSignal(Group::kChange, "signal",
                                 "Send a run a signal, which a wait takes",
                                 {R"(signal ticket-7 reply '{"text":"Thanks"}' --id mail-881)"});

struct Cancel : Telling {
  const std::string& reason = Text("--reason", "Why; the program is told");
  const bool& hard = Flag("--hard", "End it at once, with no clean-up");

  Result<int> Run() {
    if (hard)
      return Tell({"run.ended", json::ObjectOf("outcome", "cancelled", "reason", IfGiven(reason))},
                  "has ended", "");
    const auto view = api.Get(client::RunPath(run));
    if (view && json::Value(*view)["cancel"] && !json::Value(*view)["outcome"]) {
      return Print(view, [&](const json::Object&) {
        fmt::print("Run {} was asked to cancel before; --hard ends it at once.\n", Printable(run));
      });
    }
    return Tell({"cancel.requested", json::ObjectOf("reason", IfGiven(reason))},
                "is asked to cancel; its worker cleans up, and ends it", "");
  }
};
const Listed<Cancel> kCancel(Group::kChange, "cancel", "Ask a run to stop, and to clean up",
                             {"cancel ticket-7 --reason 'The customer withdrew'",
                              "cancel ticket-7 --hard"});

}  // namespace
}  // namespace oncelog::cli
