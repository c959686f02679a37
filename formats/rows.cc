#include "formats/rows.h"

#include <algorithm>
#include <array>

#include "base/json_tokens.h"
#include "base/text.h"

namespace oncelog::formats {
namespace {

struct RowMaker {
  Result<std::vector<Row>> Make(const std::vector<projector::Call>& closed) {
    const fb::Kind kind = latest->kind();
    if (prior.turn.open() && (!state.turn.open() || state.turn.seq != prior.turn.seq)) AddTurn();
    for (const projector::Call& call : state.calls) {
      if (call.intent == latest->seq()) AddCall(Row::kIntents, call);
      if (call.state == projector::CallState::maybe_done && Was(call) != call.state)
        AddCall(Row::kDoubts, call);
    }
    for (const projector::Call& call : closed) {
      // A value that is supplied later changes nothing that a row has.
      if (Was(call) || (call.outcome == latest->seq() && !latest.decided()["supplies"]))
        AddCall(Row::kCalls, call);
    }
    if (kind == fb::Kind::run_ended)
      rows.push_back(
          {.table = Row::kRuns, .started_at = OwnTime(Read(1)), .model = AgentsModel(state.agent)});
    return status ? Result<std::vector<Row>>(std::move(rows)) : Fail(status);
  }

  Event Read(Seq seq) {
    const Result<Event> event = seq == latest->seq() ? latest : view.read(seq);
    if (!event) status = Fail(event);
    return event.value_or(latest);
  }

  // Nothing unless it was open.
  std::optional<projector::CallState> Was(const projector::Call& call) const {
    const auto was = std::ranges::lower_bound(prior.calls, call.step, {},
                                              &std::pair<Step, projector::CallState>::first);
    return was != prior.calls.end() && was->first == call.step ? std::optional(was->second)
                                                               : std::nullopt;
  }

  std::string AgentsModel(Seq agent) {
    return agent != 0 ? Read(agent).data()["agent"]["model"].String() : "";
  }

  std::string ModelOf(const Event& request) {
    std::string model = request.data()["model"].String();
    if (!model.empty()) return model;
    const Result<Seq> agent =
        state.agent < request->seq() ? state.agent : agent_before(request->seq());
    if (!agent) status = Fail(agent);
    return AgentsModel(agent.value_or(0));
  }

  void AddTurn() {
    const Event request = Read(prior.turn.seq);
    Row row{.started_at = OwnTime(request),
            .turn = prior.turn.seq,
            .model = ModelOf(request),
            .continues = prior.continues};
    row.stop = latest->kind() == fb::Kind::model_done ? latest->stop() : fb::Stop::error;
    if (const fb::Usage* used = latest->usage())
      row.usage = {used->input(), used->output(), used->cache_read(), used->cache_write(),
                   used->cost_usd()};
    rows.push_back(std::move(row));
  }

  void AddCall(Row::Table table, const projector::Call& call) {
    if (IsServers(call.tool)) return;  // A program's wait, which is no use of a tool.
    Row row{.table = table, .turn = call.turn, .call = call};
    if (call.turn != 0) row.model = ModelOf(Read(call.turn));
    if (!call.attempts.empty()) {
      const Event first = Read(call.attempts.front().seq);
      row.started_at = OwnTime(first);
      const auto again = std::ranges::find_if(call.attempts, &projector::Attempt::earlier_doubt_at);
      const Millis doubt_at =
          again != call.attempts.end() ? again->earlier_doubt_at : call.doubt_at;
      // A history does not say when its doubt began.
      if (doubt_at != 0) row.doubt_at = first->imported() ? row.started_at : doubt_at;
    }
    rows.push_back(std::move(row));
  }

  const Prior& prior;
  const Event& latest;
  const projector::Viewpoint& view;
  const AgentBefore& agent_before;
  const projector::State& state = view.state;
  std::vector<Row> rows = {};
  Result<void> status = {};
};

}  // namespace

std::optional<Millis> OwnTime(const Event& event) {
  if (!event->imported()) return event->at();
  return SourceTime(event.meta());
}

Prior::Prior(const projector::State& state, bool turn_continues)
    : turn(state.turn), continues(turn_continues) {
  for (const projector::Call& call : state.calls) calls.emplace_back(call.step, call.state);
}

bool BearsOnRows(fb::Kind kind) {
  using enum fb::Kind;
  constexpr std::array kInert = {x,          user_message,  model_output, run_configured,
                                 compaction, fact_recorded, blob_stored,  stream_text};
  return std::ranges::count(kInert, kind) == 0;
}

Result<std::vector<Row>> RowsOf(const Prior& prior, const Event& event,
                                const std::vector<projector::Call>& closed,
                                const projector::Viewpoint& view, const AgentBefore& agent_before) {
  return RowMaker{prior, event, view, agent_before}.Make(closed);
}

std::string RowJson(const Row& row, const Event& event, const projector::State& state) {
  constexpr std::array kTables = {"turns", "calls", "doubts", "runs"};
  const std::optional<Millis> own = OwnTime(event);
  const Millis at = own.value_or(event->at());
  const fb::FamilyT& family = *state.family;
  json::Writer out;
  const auto text = [&](std::string_view name, std::string_view value) {
    value.empty() ? out.Field(name, json::Value()) : out.Field(name, value);
  };
  const auto since = [&](std::string_view name, std::optional<Millis> then) {
    out.Field(name, own && then ? std::optional(std::max<Millis>(*own - *then, 0)) : std::nullopt);
  };
  out.BeginObject().Field("table", kTables.at(row.table));
  out.Field("run", event.run()).Field("seq", event->seq()).Field("at", FormatTime(at));
  out.Field("started_at", FormatTime(own ? std::min(row.started_at.value_or(at), at) : at));
  text("model", row.model);
  if (row.table != Row::kRuns)
    row.turn != 0 ? out.Field("turn", row.turn) : out.Field("turn", json::Value());
  if (row.table == Row::kTurns) {
    out.Field("stop", EnumNameStop(row.stop)).Field("continues", row.continues);
    out.Field("input", row.usage.input).Field("output", row.usage.output);
    out.Field("cache_read", row.usage.cache_read).Field("cache_write", row.usage.cache_write);
    out.Field("cost_usd", row.usage.cost_usd);
    since("latency_ms", row.started_at);
  } else if (row.table == Row::kRuns) {
    out.Field("outcome", EnumNameOutcome(state.ended));
    since("duration_ms", row.started_at);
  } else {
    out.Field("call", row.call.id).Field("step", row.call.step).Field("tool", row.call.tool);
    out.Field("attempts", row.call.attempts.size());
  }
  if (row.table == Row::kCalls) {
    out.Field("outcome", EnumNameCallState(row.call.state));
    since("duration_ms", row.started_at);
    since("doubt_ms", row.doubt_at);
    text("child", row.call.child);
  }
  out.Field("imported", event->imported()).Field("life", state.life());
  text("parent", family.parent);
  text("parent_call", family.call);
  text("parent_life", family.ancestors.empty() ? "" : family.ancestors.back());
  text("root_life", family.ancestors.empty() ? state.life() : family.ancestors.front());
  projector::WriteLabels(out, state);
  return json::WithoutSurrogateEscapes(out.EndObject().Finish());
}

}  // namespace oncelog::formats
