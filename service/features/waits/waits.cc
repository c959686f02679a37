#include "service/features/waits/waits.h"

#include "projector/features/waits.h"
#include "service/engine/transaction.h"

namespace oncelog::service {
namespace {

// Ends the wait with that signal, or with none at its deadline. `at_once`: in the request for it.
Result<void> Wake(Transaction& transaction, const Call& call, Seq signal, bool at_once) {
  json::Writer data;
  data.BeginObject().Field("call", call.id, "attempt", call.attempt(), "outcome", "done");
  data.Field("at_once", json::OnlyIf(at_once, true));
  if (signal == 0) {
    data.Field("content",
               call.wait.signal.empty() ? "The time has passed." : "No signal came in time.");
  } else {
    const Result<Event> sent = transaction.history().Read(signal);
    if (!sent) return Fail(sent);
    const json::Value value = sent->data()["value"];
    data.Field("signal_seq", signal);
    value ? data.Field("value", value) : data.Field("content", "The signal came.");
  }
  return transaction.AddOwn("woke", "tool.settled", data.EndObject().Finish());
}

// The wait takes the oldest signal of its name, or else ends if its time has come.
Result<void> Review(Transaction& transaction, const Call& call, bool at_once) {
  const std::vector<fb::SignalT>& signals = *transaction.state().signals;
  const auto kept = std::ranges::find(signals, call.wait.signal, &fb::SignalT::name);
  if (kept != signals.end()) return Wake(transaction, call, kept->seq, at_once);
  const bool over = call.wait.until != 0 && call.wait.until <= transaction.now();
  return over ? Wake(transaction, call, 0, at_once) : Result<void>();
}

// The earliest wait is the first to take a signal.
Result<void> ReviewAll(Transaction& transaction) {
  std::vector<std::string> waits;
  for (const Call& call : transaction.state().calls) {
    if (call.wait.begun) waits.push_back(call.id);
  }
  for (const std::string& id : waits) {
    const Call* call = transaction.state().OpenCall(id);
    if (auto reviewed = call != nullptr ? Review(transaction, *call, false) : Result<void>();
        !reviewed)
      return reviewed;
  }
  return {};
}

// A request for a step that has `wait` begins that in place of an attempt. Only the first counts.
Result<void> BeginAskedWait(Transaction& transaction, std::string_view id, const Draft& intent) {
  const json::Value wait = MemberOf(intent, "wait");
  if (!wait) return {};
  Fields fields(wait, "wait");
  fields.AllowOnly({"signal", "ms", "until"});
  const bool signal = !fields.Id("signal").empty();
  const bool relative = fields.Duration("ms", 0).has_value();
  const bool absolute = fields.Time("until").has_value();
  if (relative && absolute) fields.Refuse("until", "cannot go with ms");
  if (!signal && !relative && !absolute)
    fields.Refuse("signal", "is required with neither ms nor until");
  const Call* call = transaction.state().OpenCall(id);
  if (!fields.status() || call == nullptr || call->wait.begun || call->state != CallState::intended)
    return fields.status();

  json::Writer data;
  data.BeginObject().Field("call", id);
  for (const auto& [name, value] : fields.all().members()) data.Optional(name.String(), value);
  if (auto begun = transaction.AddOwn("waiting", "tool.waiting", data.EndObject().Finish()); !begun)
    return begun;
  call = transaction.state().OpenCall(id);
  return call != nullptr ? Review(transaction, *call, true) : Result<void>();
}

// A signal that comes after a deadline is too late, however busy the timer is.
Result<void> EndOverdueFirst(Transaction& transaction, Draft& draft) {
  return draft.event.kind == fb::Kind::signal_sent ? ReviewAll(transaction) : Result<void>();
}

Result<void> HandOver(Transaction& transaction, const Event& event) {
  return event->kind() == fb::Kind::signal_sent ? ReviewAll(transaction) : Result<void>();
}

}  // namespace

const Feature& WaitsFeature() {
  static const Feature kFeature{
      .before = EndOverdueFirst,
      .after = HandOver,
      .asked = BeginAskedWait,
      .due_at = [](std::string_view, const State& state) { return FirstDeadline(state); },
      .do_due = ReviewAll,
  };
  return kFeature;
}

}  // namespace oncelog::service
