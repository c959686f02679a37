#include "projector/views.h"

#include "projector/features/approvals.h"
#include "projector/features/cancels.h"
#include "projector/features/rewinds.h"
#include "projector/features/tasks.h"
#include "projector/features/waits.h"
#include "projector/usage.h"

namespace oncelog::projector {
namespace {

// Writes the field `name` of the event at `seq`, or null if there is none.
Result<void> WriteFieldOf(json::Writer& out, const Viewpoint& view, std::string_view name,
                          Seq seq) {
  if (seq == 0) {
    out.Field(name, json::Value());
    return {};
  }
  const Result<Event> event = view.read(seq);
  if (!event) return Fail(event);
  out.Field(name, event->data()[name]);
  return {};
}

void WriteGuards(json::Writer& out, const Viewpoint& view, const Call& call) {
  const fb::GuardsT& guards = call.guards;
  if (!guards.twin.empty()) out.Field("twin", guards.twin);
  if (!guards.twin_run.empty()) out.Field("twin_run", guards.twin_run);
  if (call.state == CallState::awaiting_approval) {
    out.Field("hold", HoldOf(call));
    if (guards.expires_at != 0) out.Field("approval_expires_at", FormatTime(guards.expires_at));
  }
  if (const auto owner = view.outside.owners.find(call.step); owner != view.outside.owners.end())
    out.Optional("owner", json::Value(owner->second));
  if (guards.needs_approval && guards.turned_away >= kTurnedAwayMax) out.Field("turned_away", true);
  if (guards.skipped_twin) out.Field("skipped_twin", true);
  if (guards.unfit) out.Field("unfit", true);
  if (guards.cancel_requested) out.Field("cancel_requested", true);
  if (guards.inner) out.Field("inner", true);
  if (guards.foreign_once) out.Field("foreign_once", true);
  if (call.state == CallState::maybe_done && call.attempts.back().basis == fb::Basis::assumed)
    out.Field("restored", true);
  if (call.changed != 0) out.Field("changed", true);
  if (!call.child.empty()) out.Field("child", call.child);
  if (call.rewound || view.state.rewound(call.intent)) out.Field("rewound", true);
}

// What a person or a worker needs to know of a call that has no outcome.
Result<void> WriteRetries(json::Writer& out, const Viewpoint& view, const Call& call) {
  const fb::RetriesT& retries = call.retries;
  const auto write_time = [&](const char* at, const char* in_ms, Millis time) {
    out.Field(at, FormatTime(time), in_ms, std::max<Millis>(time - view.now, 0));
  };
  if (retries.due_at != 0) write_time("retry_at", "retry_in_ms", retries.due_at);
  if (call.state == CallState::running && call.attempts.back().began_in_doubt)
    out.Field("began_in_doubt", true);
  if (retries.gave_up) out.Field("gave_up", true);
  if (retries.error != 0) {
    const Result<Event> result = view.read(retries.error);
    if (!result) return Fail(result);
    out.Optional("error", result->data()["content"]);
  }
  if (call.state != CallState::maybe_done) return {};

  if (const auto why = WhyNotCallable(call, std::max(view.now, view.outside.latest)))
    out.Field("why", *why);
  const bool by_server = view.has_probe && view.has_probe(call.tool);
  if ((by_server || retries.worker_probe) && !LacksKey(call))
    out.Field("probed_by", by_server ? "server" : "worker");
  if (retries.quiet_at != 0) write_time("quiet_at", "quiet_in_ms", retries.quiet_at);
  if (retries.probe == 0 || call.last_probe.attempt != call.attempt()) return {};
  const Result<Event> probe = view.read(retries.probe);
  if (!probe) return Fail(probe);
  const json::Object data(probe->data());
  out.BeginObject("probe").Field("answer", data["answer"], "at", FormatTime(probe->time()));
  out.Optional("sealed", data["sealed"]).Optional("reason", data["reason"]).EndObject();
  return {};
}

// Whoever adopts a call needs to know who ran it, and when it was closed.
bool IsAdoptable(const Call& call) { return call.guards.adopted_as != 0 && !call.attempts.empty(); }

void WriteKin(json::Writer& out, const State& state) {
  if (state.family->parent.empty()) {
    out.Field("parent", json::Value());
  } else {
    out.Field("parent", state.family->parent).Field("parent_call", state.family->call);
  }
  if (state.origin->run.empty()) return;
  out.BeginObject("forked_from")
      .Field("run", state.origin->run)
      .Field("at", state.origin->at)
      .EndObject();
}

}  // namespace

void WriteEvent(json::Writer& out, const Event& event) {
  out.Field("run", event.run()).Field("seq", event->seq()).Field("id", event.id());
  out.Field("type", event.type()).Field("at", FormatTime(event->at()));
  const std::string_view actor = Text(event->actor());
  actor.empty() ? out.Field("actor", json::Value()) : out.Field("actor", actor);
  out.Field("epoch", event->epoch());
  if (event->imported()) out.Field("imported", true);
  if (event.redacted()) out.Field("redacted", true);
  out.Field("hash", Hex(event.hash())).Field("data", event.data()).Optional("meta", event.meta());
}

Result<void> WriteCall(json::Writer& out, const Viewpoint& view, const Call& call) {
  out.Field("call", call.id).Field("step", call.step).Field("tool", call.tool);
  if (!view.sent || call.changed != 0) {
    if (auto written = WriteFieldOf(out, view, "input", call.input()); !written) return written;
  }
  out.Field("key", call.key);
  out.Field("repeat", EnumNameRepeat(call.repeat)).Field("state", EnumNameCallState(call.state));
  out.Field("attempt", call.attempt())
      .Field("may_call", MayCall(view.state, call, view.now, view.outside));
  out.Field("next", NextForCall(view.state, call, view.now, view.outside));
  WriteGuards(out, view, call);
  WriteWait(out, call);
  if (call.turn != 0) out.Field("turn", call.turn);
  if (!call.guards.once.empty()) {
    const Result<Event> asked = view.read(call.guards.once_seq);
    if (!asked) return Fail(asked);
    out.Field("once", asked->data()["once"]);
  }
  if (call.gone_past) out.Field("gone_past", true);
  if (call.state == CallState::maybe_done && LacksKey(call)) out.Field("recorded", true);
  if (IsAdoptable(call) && call.attempts.back().basis != fb::Basis::assumed) {
    const Result<Event> attempt = view.read(call.attempts.back().seq);
    if (!attempt) return Fail(attempt);
    out.Field("attempt_id", attempt->id());
  }
  if (IsOpen(call.state)) return WriteRetries(out, view, call);
  if (call.outcome == 0) return {};
  if (view.sent && std::ranges::count(*view.sent, call.outcome) > 0) {
    out.Field("own_outcome", true);
    return {};
  }
  const Result<Event> outcome = view.read(call.outcome);
  if (!outcome) return Fail(outcome);
  if (IsAdoptable(call)) out.Field("closed_at", FormatTime(outcome->time()));
  const json::Object data(outcome->data());
  out.Optional("content", data["content"]).Optional("value", data["value"]);
  if ((*outcome)->kind() != fb::Kind::tool_result) out.Optional("reason", data["reason"]);
  return {};
}

Result<void> WriteCalls(json::Writer& out, std::string_view name, const Viewpoint& view,
                        std::span<const Call> calls) {
  out.BeginArray(name);
  for (const Call& call : calls) {
    if (auto written = WriteCall(out.BeginObject(), view, call); !written) return written;
    out.EndObject();
  }
  out.EndArray();
  return {};
}

void WriteCursor(json::Writer& out, const Viewpoint& view) {
  out.BeginObject("cursor").Field("step", view.state.step);
  out.Field("next", Next(view.state, view.now, view.outside)).EndObject();
}

void WriteUsage(json::Writer& out, std::string_view name, const Usage& usage) {
  WriteUsage(out.BeginObject(name), usage);
  out.EndObject();
}

void WriteLabels(json::Writer& out, const State& state) {
  out.BeginObject("labels");
  for (const auto& [name, value] : *state.labels) out.Field(name, value);
  out.EndObject();
}

Result<void> WriteRun(json::Writer& out, const Viewpoint& view, std::string_view run) {
  const State& state = view.state;
  out.Field("run", run).Field("version", state.version).Field("status", Status(state));
  if (state.has_ended()) out.Field("outcome", EnumNameOutcome(state.ended));
  if (state.lease) {
    out.BeginObject("lease").Field("worker", state.lease->worker).Field("epoch", state.epoch);
    out.Field("ttl_ms", state.lease->ttl_ms).EndObject();
  } else {
    out.Field("lease", json::Value());
  }
  if (state.work.error != 0 && !state.has_ended()) {
    if (auto written = WriteFieldOf(out, view, "error", state.work.error); !written) return written;
  }
  if (state.is_restored()) out.Field("restored", true);
  if (state.started != 0) {
    if (auto written = WriteFieldOf(out, view, "input", state.started); !written) return written;
  }
  if (auto written = WriteCancel(out, view); !written) return written;
  if (!state.signals->empty()) out.Field("signals", state.signals->size());
  out.Optional("last_step", state.last_step);
  WriteCursor(out, view);
  if (auto written = WriteCalls(out, "calls", view, state.calls); !written) return written;
  if (auto written = WriteFieldOf(out, view, "agent", state.agent); !written) return written;
  if (auto written = WriteFieldOf(out, view, "env", state.env); !written) return written;
  WriteLabels(out, state);
  WriteUsage(out, "usage", state.usage);
  if (auto written = WriteFieldOf(out, view, "policy", state.policy->seq); !written) return written;
  if (auto written = WriteRewinding(out, view); !written) return written;
  WriteHealth(out, state);
  WriteKin(out, state);
  out.Field("updated_at", FormatTime(state.at));
  return {};
}

}  // namespace oncelog::projector
