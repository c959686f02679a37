#include "service/runs/calls.h"

#include "projector/permit.h"
#include "service/runs/append.h"

namespace oncelog::service {
namespace {

struct AskRequest {
  Epoch epoch = 0;
  Draft intent;
  std::optional<Draft> attempt;  // None if only the intent is to be recorded.
  bool echo = true;
};

Result<void> PrepareAttempt(Draft& attempt, std::string id, std::string_view call, bool probe) {
  using json::Value;
  const std::string quoted = json::Quoted(call);
  const std::array<json::Object::Member, 2> members = {
      {{Value(R"("call")"), Value(quoted)}, {Value(R"("probe")"), Value("true")}}};
  const auto data = json::Document::Of(std::span(members).first(probe ? 2 : 1));
  return Prepare(attempt, std::move(id), "tool.call", data.root());
}

Result<void> CheckKey(const Call& call, const Draft& draft) {
  const json::Value key = json::Value(draft.event.data)["key"];
  if (!key || key.is(call.key)) return {};
  return Fail(Code::kWrongState,
              "call '{}' has another key by now, and so another input; look at it again", call.id);
}

// Whether a done call lacks a value, and no program can have made do without it.
Result<bool> HasLostItsValue(const Transaction& transaction, const Call& call) {
  if (call.wait.begun) return false;
  const State& state = transaction.state();
  const Result<Event> outcome = transaction.history().Read(call.outcome);
  if (!outcome) return Fail(outcome);
  const json::Value value = outcome->data()["value"];
  if (value["oncelog:unstorable"]) return true;
  if (value || (*outcome)->kind() == fb::Kind::tool_result || state.lease) return false;
  const Result<Call> last = transaction.history().CallAtStep(state, state.step);
  if (!last) return Fail(last);
  return state.work.error != 0 || last->intent < call.outcome;
}

// A person may give a done call the value that it lacks. One that it has stands.
Result<void> NoteSupplied(const Transaction& transaction, Draft& settled) {
  const json::Object data{json::Value(settled.event.data)};
  if (settled.event.outcome != fb::Outcome::done || !data["value"]) return {};
  const auto found = transaction.history().FindCall(transaction.state(), settled.event.call);
  if (!found) return Fail(found);
  const std::optional<Call>& call = *found;
  if (!call || call->state != CallState::done) return {};
  if (auto same = CheckKey(*call, settled); !same) return same;
  const Result<bool> lost = HasLostItsValue(transaction, *call);
  if (!lost) return Fail(lost);
  if (!*lost) {
    return Fail(Code::kWrongState,
                "call '{}' is done, and its program may have gone on with that result; it stands",
                call->id);
  }
  NoteDecided(settled, "supplies", "true");
  return {};
}

// The id of the call that the request is for.
Result<std::string> AddIntentUnlessThere(Transaction& transaction, AskRequest& request) {
  const fb::EventT& intent = request.intent.event;
  auto found = transaction.history().Find(intent.id);
  if (found && !found->has_value() && intent.adopt) {
    const std::string_view adopted = Adoptable(transaction.state(), intent.action);
    if (!adopted.empty()) found = transaction.history().Find(adopted);
  }
  if (!found) return Fail(found);
  if (const std::optional<Event>& stored = *found) {
    if (auto same = CheckSameStep(request.intent, *stored); !same) return Fail(same);
    return std::string(stored->id());
  }
  const Result<Event> added = transaction.Add(request.intent, request.epoch);
  return added ? Result<std::string>(intent.id)
               : Refusal(transaction, request.intent, added.error());
}

// The seq of the tool.call that answers to the request's attempt_id, if there is or can be one. The
// call may have been adopted, and so have another id than the request's.
Result<Seq> AddAttemptIfAllowed(Transaction& transaction, const std::string& id, Draft& attempt,
                                Epoch epoch) {
  if (id != attempt.event.call) {
    const Draft asked = std::exchange(attempt, {});
    const auto renamed =
        PrepareAttempt(attempt, asked.event.id, id, MemberOf(asked, "probe").is_true());
    if (!renamed) return Fail(renamed);
  }
  const auto found = transaction.history().Find(attempt.event.id);
  if (!found) return Fail(found);
  if (const std::optional<Event>& stored = *found) {
    if (!IsResend(attempt, *stored)) return projector::IdConflict(*stored);
    return (*stored)->seq();
  }
  const Call* call = transaction.state().OpenCall(id);
  if (call == nullptr || !MayCall(transaction.state(), *call, transaction.latest())) return Seq{0};
  const Result<Event> added = transaction.Add(attempt, epoch);
  if (added) return (*added)->seq();
  return added.error().code == Code::kOnceTaken ? Result<Seq>(0)
                                                : Refusal(transaction, attempt, added.error());
}

// Behind a pointer, since drafts are dear to move.
Result<std::unique_ptr<AskRequest>> ParseAsk(json::Value body) {
  Fields fields(body, "");
  const Epoch epoch = fields.Integer("epoch", Fields::kRequired, 1).value_or(0);
  const std::string id = ReadEventId(fields, "id", Fields::kRequired);
  const std::string attempt_id = ReadEventId(fields, "attempt_id", Fields::kOptional);
  if (id == attempt_id) fields.Refuse("attempt_id", "must differ from id");
  const json::Value meta = fields.Object("meta");
  if (!fields.status()) return Fail(fields.status());

  // All the rest is the intent's data.
  std::vector<json::Object::Member> rest = fields.all().members();
  std::erase_if(rest, [&](const json::Object::Member& member) {
    constexpr auto kOwn =
        std::to_array<std::string_view>({"epoch", "id", "attempt_id", "meta", "probe"});
    return std::ranges::any_of(kOwn, [&](auto own) { return fields.all().IsNamed(member, own); });
  });
  auto request = std::make_unique<AskRequest>();
  request->epoch = epoch;
  const auto intent =
      Prepare(request->intent, id, "tool.intent", json::Document::Of(rest).root(), meta);
  if (!intent) return Fail("the intent", intent);
  if (attempt_id.empty()) return request;
  const auto attempt =
      PrepareAttempt(request->attempt.emplace(), attempt_id, id, fields.Any("probe").is_true());
  if (!attempt) return Fail(attempt);
  return request;
}

// By our clock, since whoever adopts a closed call may have another.
Result<void> WriteAge(json::Writer& reply, const Transaction& transaction, const std::string& id) {
  const auto found = transaction.history().FindCall(transaction.state(), id);
  if (!found) return Fail(found);
  const std::optional<Call>& call = *found;
  if (!call || call->outcome == 0) return {};
  const Result<Event> outcome = transaction.history().Read(call->outcome);
  if (outcome)
    reply.Field("closed_ms_ago", std::max<Millis>(transaction.now() - outcome->time(), 0));
  return StatusOf(outcome);
}

Result<void> Ask(Transaction& transaction, AskRequest& request, json::Writer& reply) {
  if (!transaction.state().holds(request.epoch)) return Fenced(transaction.state(), request.epoch);
  const Result<std::string> id = AddIntentUnlessThere(transaction, request);
  if (!id) return Fail(id);
  auto asked =
      CallEach(transaction.around().features, &Feature::asked, transaction, *id, request.intent);
  if (!asked) return asked;
  const Result<Seq> attempt =
      request.attempt ? AddAttemptIfAllowed(transaction, *id, *request.attempt, request.epoch)
                      : Seq{0};
  if (!attempt) return Fail(attempt);
  auto view = transaction.View();
  if (!view) return Fail(view);
  if (!request.echo) view->sent.emplace();
  const Call* open = transaction.state().OpenCall(*id);
  reply.Field("execute", open != nullptr && Executes(*open, *attempt));
  if (open == nullptr && request.intent.event.adopt) {
    if (auto aged = WriteAge(reply, transaction, *id); !aged) return aged;
  }
  return WriteCallNamed(reply, transaction.history(), *view, *id);
}

}  // namespace

Async<std::string> PostCalls(Exchange& exchange) {
  const Engine::Weight weight = exchange.weight();
  const auto parsed = co_await Parse(exchange, ParseAsk);
  if (!parsed) co_return Fail(parsed);
  AskRequest& request = **parsed;
  request.echo = WantsEcho(exchange);
  const Writing write = [&](Transaction& transaction, json::Writer& reply) {
    return Ask(transaction, request, reply);
  };
  co_return co_await Write(exchange, request.epoch, weight, write);
}

Result<void> CheckCallEvent(Transaction& transaction, Draft& draft) {
  const fb::Kind kind = draft.event.kind;
  const Call* call = transaction.state().OpenCall(draft.event.call);
  if (call == nullptr)
    return kind == fb::Kind::tool_settled ? NoteSupplied(transaction, draft) : Result<void>();
  // The rule judges by the event's time. While the clock is in doubt it may be later than that.
  if (kind == fb::Kind::tool_call && !WhyNotCallable(*call, transaction.now())) {
    if (const auto why = WhyNotCallable(*call, transaction.latest()))
      return Fail(Code::kNotCallable, "call '{}' is maybe_done: {}", call->id, *why);
  }
  if (kind != fb::Kind::tool_settled && kind != fb::Kind::tool_approval) return {};
  return CheckKey(*call, draft);
}

// A turn that was cut off, was refused or failed permits none of its calls that have yet to start.
Result<void> CancelIfUnfinished(Transaction& transaction, const Event& event) {
  using enum fb::Stop;
  const fb::Stop stop = event->stop();
  if (event->kind() != fb::Kind::model_done || event->imported() ||
      (stop != length && stop != refusal && stop != error))
    return {};
  const std::string reason = fmt::format("its turn stopped with '{}'", EnumNameStop(stop));
  const Seq turn = transaction.state().turn.seq;
  for (const Call& call : std::vector(transaction.state().calls)) {
    if (call.turn != turn || !projector::HasNotStarted(call.state)) continue;
    if (auto settled = transaction.Settle(call, fb::Outcome::cancelled, reason); !settled)
      return settled;
  }
  return {};
}

}  // namespace oncelog::service
