#include "projector/features/waits.h"

#include <algorithm>

namespace oncelog::projector {

void ReadSignal(Fields& data, Draft& /*draft*/) {
  // A misspelt "value" must not pass as none.
  data.AllowOnly({"signal", "value"});
  data.Id("signal", Fields::kRequired);
  if (data.Any("value").text().size() > kSignalBytesMax)
    data.Refuse("value",
                fmt::format("may have at most {} MiB; send a reference", kSignalBytesMax / kMiB));
}

Result<void> KeepSignal(State& state, const Event& signal_sent) {
  if (state.version == 0)
    return Fail(Code::kNoSuchRun, "there is no such run to signal; start it first");
  if (state.signals->size() >= kSignalsMax)
    return Fail(Code::kTooLarge, "the run holds {} signals that no wait has taken", kSignalsMax);
  state.signals.Edit().push_back({{}, signal_sent.data()["signal"].String(), signal_sent->seq()});
  return {};
}

Result<void> BeginWait(Call& call, const Event& tool_waiting) {
  if (call.state != CallState::intended || call.wait.begun)
    return Fail(Code::kWrongState, "call '{}' has begun already", call.id);
  const json::Object data(tool_waiting.data());
  call.wait.begun = true;
  call.wait.signal = data["signal"].String();
  if (const auto ms = data["ms"].Integer()) {
    call.wait.from = tool_waiting.time();
    call.wait.until = call.wait.from + *ms;
  } else if (const auto until = ParseTime(data["until"].String())) {
    call.wait.until = std::max<Millis>(*until, 1);
  }
  return {};
}

void EndWait(State& state, Call& call, const Event& tool_settled) {
  if (!call.wait.begun || call.state != CallState::done) return;
  const std::optional<Seq> taken = tool_settled.data()["signal_seq"].Integer();
  call.wait.woke = taken ? fb::Woke::signal : fb::Woke::time;
  if (taken)
    std::erase_if(state.signals.Edit(), [&](const fb::SignalT& kept) { return kept.seq == taken; });
}

Millis FirstDeadline(const State& state) {
  Millis first = 0;
  for (const Call& call : state.calls) {
    if (const Millis until = call.wait.until; until != 0 && (first == 0 || until < first))
      first = until;
  }
  return first;
}

void WriteWait(json::Writer& out, const Call& call) {
  const fb::WaitT& wait = call.wait;
  if (!wait.begun) return;
  out.BeginObject("wait").Optional("signal", wait.signal);
  if (wait.until != 0) out.Field("until", FormatTime(wait.until));
  if (wait.woke != fb::Woke::none) out.Field("woke", EnumNameWoke(wait.woke));
  out.EndObject();
}

}  // namespace oncelog::projector
