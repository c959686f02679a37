#include "projector/transcript/turns.h"

#include "projector/features/forks.h"
#include "projector/usage.h"

namespace oncelog::projector {
namespace {

bool AwaitedByModel(const Call& call) { return call.turn != 0 && !call.gone_past; }

template <class Edit>
void EditPart(State& state, std::pair<Seq, Seq> order, Edit edit) {
  state.parts.EditFrom(order, [&](std::vector<Part>& tail) {
    ONCELOG_ASSERT(!tail.empty() && tail.front().order() == order);
    edit(tail.front());
  });
}

Result<void> ReopenTurn(State& state, const Event& model_request) {
  if (model_request.author() != Author::kOutsider) {
    return Fail(Code::kInvalid, "data.continues is for records of the past; send it with no epoch");
  }
  const Seq turn = state.turn.seq;
  const Part* last = state.parts.FindLast([&](const Part& part) { return part.message <= turn; });
  if (last == nullptr || last->message != turn || last->kind == PartKind::summary) {
    return Fail(Code::kNoTurn, "the transcript has no turn to continue; leave out data.continues");
  }
  state.turn.stop = fb::Stop::none;
  state.turn.continues = true;
  return {};
}

}  // namespace

void GoPast(State& state, bool (*chosen)(const Call&)) {
  const auto meant = [&](const Call& call) { return AwaitedByModel(call) && chosen(call); };
  const auto first = std::ranges::find_if(state.calls, meant);
  if (first == state.calls.end()) return;
  state.parts.EditFrom({first->turn, first->intent}, [&](std::vector<Part>& tail) {
    for (Call& call : state.calls) {
      if (!meant(call)) continue;
      std::ranges::lower_bound(tail, std::pair(call.turn, call.intent), {}, &Part::order)->state =
          call.state;
      call.gone_past = true;
    }
  });
}

Result<void> OpenTurn(State& state, const Event& model_request) {
  if (state.turn.open()) {
    return Fail(Code::kTurnOpen, "the turn begun at seq {} is open; append model.done first",
                state.turn.seq);
  }
  if (model_request->continues()) return ReopenTurn(state, model_request);
  const auto awaited = std::ranges::find_if(state.calls, AwaitedByModel);
  if (awaited != state.calls.end() && !model_request->proceed()) {
    return Fail(Code::kCallsOpen, "call '{}' is {}; finish or settle it, or set data.proceed",
                awaited->id, EnumNameCallState(awaited->state));
  }
  GoPast(state, AwaitedByModel);
  if (const Seq last = state.turn.seq; state.turn.hidden()) {
    state.parts.EditFrom({last, 0}, [&](std::vector<Part>& tail) {
      std::erase_if(tail, [&](const Part& part) { return part.message == last; });
    });
  }
  const Seq seq = model_request->seq();
  state.turn = {.seq = seq};
  state.parts.Push({.message = seq, .event = seq, .kind = PartKind::turn});
  return {};
}

Result<void> ContinueTurn(State& state, const Event& event) {
  if (!state.turn.open()) return Fail(Code::kNoTurn, "no turn is open; append model.request first");
  if (event->kind() == fb::Kind::model_output) {
    state.parts.Insert(
        {.message = state.turn.seq, .event = event->seq(), .kind = PartKind::output});
    return {};
  }
  CountUsage(state, event);
  CloseTurn(state, event->stop(), event->silent());
  return {};
}

void CloseTurn(State& state, fb::Stop stop, bool silent) {
  state.turn.stop = stop;
  EditPart(state, {state.turn.seq, state.turn.seq}, [&](Part& turn) {
    turn.final_answer = !state.turn.has_intent && stop != fb::Stop::pause;
    turn.silent = silent;
  });
}

void ShowIntent(State& state, Call& call) {
  if (!state.turn.open()) return;
  call.turn = state.turn.seq;
  state.turn.has_intent = true;
  state.parts.Insert(
      {.message = call.turn, .event = call.intent, .kind = PartKind::call, .stand_in = true});
}

void ShowOutcome(State& state, const Call& call, CallState before, Seq seq) {
  if (call.turn == 0 || state.rewound(call.intent)) return;
  Part part{call.turn, call.intent, PartKind::call, call.state, call.outcome};
  part.changed = call.changed;
  if (IsOpen(before) && !call.gone_past) {
    EditPart(state, part.order(), [&](Part& stand_in) { stand_in = part; });
    return;
  }
  part.message = seq;
  part.kind = PartKind::news;
  state.parts.Push(part);
}

Result<void> Compact(State& state, const Event& compaction) {
  const auto named = static_cast<std::int64_t>(compaction->through());
  const Seq through = std::max<std::int64_t>(named, 0);
  if (auto covered = CoverInherited(state, named); !covered) return covered;
  const bool hidden = state.turn.hidden();
  const Part* last = state.parts.FindLast([&](const Part& part) {
    return part.message <= through && part.kind != PartKind::output && part.kind != PartKind::call;
  });
  if (through != 0 &&
      (last == nullptr || last->message != through || (hidden && through == state.turn.seq))) {
    return Fail(Code::kBadRange,
                "data.through is {}, which is the seq of no user or assistant message now shown",
                through);
  }
  if (state.turn.open() && state.turn.seq <= through) {
    return Fail(Code::kCallsOpen,
                "it would cover the open turn at seq {}; choose an earlier message",
                state.turn.seq);
  }
  for (const Call& call : state.calls) {
    if (!AwaitedByModel(call) || call.turn > through) continue;
    return Fail(Code::kCallsOpen,
                "it would cover call '{}', which is {}; choose an earlier message", call.id,
                EnumNameCallState(call.state));
  }
  const Part summary{.message = through,
                     .event = compaction->seq(),
                     .kind = PartKind::summary,
                     .final_answer = last != nullptr && last->final_answer};
  state.parts.EditFrom({0, 0}, [&](std::vector<Part>& all) {
    std::erase_if(all, [&](const Part& part) { return part.message <= through; });
    all.insert(all.begin(), summary);
  });
  state.signed_from = compaction->seq();
  return {};
}

}  // namespace oncelog::projector
