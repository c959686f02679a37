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
    if (kind == fb::Kind::model_usage)
      AddCharged({.started_at = ExactTime(latest), .continues = true});
    for (const projector::Call& call : state.calls) {
      if (call.intent == latest->seq()) AddCall(Row::kIntents, call);
      if (Was(call) == call.state) continue;
      if (call.state == projector::CallState::maybe_done) {
        AddCall(Row::kDoubts, call);
      } else if (call.intent != latest->seq()) {
        rows.push_back({.table = Row::kChanges, .call = call});
      }
    }
    for (const projector::Call& call : closed) {
      // A value that is supplied later changes nothing that a row has.
      if (Was(call) || (call.outcome == latest->seq() && !latest.decided()["supplies"]))
        AddCall(Row::kCalls, call);
    }
    if (kind == fb::Kind::run_ended)
      rows.push_back({.table = Row::kRuns,
                      .started_at = ExactTime(Read(1)),
                      .model = Found(models.OfAgent(state.agent))});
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

  std::string Found(const Result<std::string>& model) {
    if (!model) status = Fail(model);
    return model.value_or("");
  }

  void AddTurn() {
    Row row{.started_at = ExactTime(Read(prior.turn.seq)),
            .turn = prior.turn.seq,
            .continues = prior.turn.continues};
    // Most histories have one time for a turn.
    row.timed = !latest->imported() || row.started_at != ExactTime(latest);
    if (latest->kind() == fb::Kind::model_done) {
      row.stop = latest->stop();
      return AddCharged(std::move(row));
    }
    row.stop = fb::Stop::error;
    row.model = Found(models.OfTurn(prior.turn.seq, prior.turn));
    rows.push_back(std::move(row));
  }

  void AddCharged(Row row) {
    if (projector::IsCopy(latest)) return;
    row.model = Found(models.OfCharge(latest.data(), prior.turn));
    row.charge = projector::ChargeOf(latest);
    auto& [usage, pricing] = row.charge;
    if (pricing == fb::Pricing::untold && row.continues) pricing = fb::Pricing::none;
    row.floating = pricing == fb::Pricing::unpriced;
    if (row.floating) {
      const prices::Use use = UseOf(usage, latest.data(), row.turn != 0 ? prior.turn.prompt : 0);
      const std::optional<double> cost =
          prices.Cost(row.model, use, OwnTime(latest).value_or(latest->at()));
      usage.cost_usd = cost.value_or(0);
      if (cost) pricing = fb::Pricing::estimated;
    }
    rows.push_back(std::move(row));
  }

  void AddCall(Row::Table table, const projector::Call& call) {
    if (IsServers(call.tool)) return;  // A program's wait, which is no use of a tool.
    const Event intent = Read(call.intent);
    if (projector::IsCopy(intent)) return;
    Row row{.table = table, .turn = call.turn, .call = call};
    row.deed = DeedOf(call.tool, (call.changed != 0 ? Read(call.changed) : intent).data()["input"]);
    if (call.turn != 0) row.model = Found(models.OfTurn(call.turn, state.turn));
    if (!call.attempts.empty()) {
      const Event first = Read(call.attempts.front().seq);
      row.started_at = ExactTime(first);
      row.timed = first->imported() == latest->imported();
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
  const ModelFinder& models;
  const prices::Prices& prices;
  const projector::Viewpoint& view = models.view;
  const projector::State& state = view.state;
  std::vector<Row> rows = {};
  Result<void> status = {};
};

void WriteCharge(json::Writer& out, const projector::Charge& charge) {
  const auto& [usage, pricing] = charge;
  out.Field("input", usage.input, "output", usage.output);
  out.Field("cache_read", usage.cache_read, "cache_write", usage.cache_write);
  if (pricing == fb::Pricing::reported || pricing == fb::Pricing::estimated) {
    out.Field("cost_usd", usage.cost_usd, "pricing", EnumNamePricing(pricing));
  } else {
    out.Field("cost_usd", json::Value(), "pricing",
              json::Value(pricing == fb::Pricing::none ? "null" : R"("unpriced")"));
  }
}

}  // namespace

std::optional<Millis> OwnTime(const Event& event) {
  if (!event->imported()) return event->at();
  return SourceTime(event.meta());
}

std::optional<Millis> ExactTime(const Event& event) {
  return event->imported() && event.meta()["at_guessed"].is_true() ? std::nullopt : OwnTime(event);
}

Prior::Prior(const projector::State& state) : turn(state.turn) {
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
                                const ModelFinder& models, const prices::Prices& prices) {
  return RowMaker{prior, event, models, prices}.Make(closed);
}

std::string RowJson(const Row& row, const Event& event, const projector::State& state) {
  constexpr std::array kTables = {"turns", "calls", "doubts", "runs"};
  const std::optional<Millis> own = ExactTime(event);
  const Millis at = OwnTime(event).value_or(event->at());
  const fb::FamilyT& family = *state.family;
  json::Writer out;
  const auto text = [&](std::string_view name, std::string_view value) {
    value.empty() ? out.Field(name, json::Value()) : out.Field(name, value);
  };
  const auto since = [&](std::string_view name, std::optional<Millis> then) {
    out.Field(name, row.timed && own && then ? std::optional(std::max<Millis>(*own - *then, 0))
                                             : std::nullopt);
  };
  out.BeginObject().Field("table", kTables.at(row.table));
  out.Field("run", event.run()).Field("seq", event->seq()).Field("at", FormatTime(at));
  out.Field("started_at", FormatTime(own ? std::min(row.started_at.value_or(at), at) : at));
  text("model", row.model);
  if (row.table != Row::kRuns)
    row.turn != 0 ? out.Field("turn", row.turn) : out.Field("turn", json::Value());
  if (row.table == Row::kTurns) {
    const bool of_turn = row.turn != 0;
    text("stop", of_turn ? EnumNameStop(row.stop) : "");
    out.Field("continues", row.continues);
    WriteCharge(out, row.charge);
    since("latency_ms", of_turn ? row.started_at : std::nullopt);
    text("purpose", of_turn ? "" : event.data()["for"].String());
  } else if (row.table == Row::kRuns) {
    out.Field("outcome", EnumNameOutcome(state.ended));
    since("duration_ms", row.started_at);
  } else {
    out.Field("call", row.call.id).Field("step", row.call.step).Field("tool", row.call.tool);
    out.Field("kind", kDeedKinds.at(row.deed.kind));
    text("target", row.deed.target);
    out.Field("attempts", row.call.attempts.size());
  }
  if (row.table == Row::kCalls) {
    out.Field("outcome", EnumNameCallState(row.call.state));
    since("duration_ms", row.started_at);
    since("doubt_ms", row.doubt_at);
    text("child", row.call.child);
  }
  out.Field("imported", event->imported()).Field("life", state.life());
  // An imported sub-agent or fork names its parent in its labels.
  const auto label = [&](const char* name) {
    return state.labels->contains(name) ? state.labels->at(name) : "";
  };
  text("parent", family.parent.empty() ? label("parent") : family.parent);
  text("parent_call", family.parent.empty() ? label("parent_call") : family.call);
  text("parent_life", family.ancestors.empty() ? "" : family.ancestors.back());
  text("root_life", family.ancestors.empty() ? state.life() : family.ancestors.front());
  projector::WriteLabels(out, state);
  return json::WithoutSurrogateEscapes(out.EndObject().Finish());
}

}  // namespace oncelog::formats
