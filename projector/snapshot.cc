#include "projector/snapshot.h"

#include <algorithm>

#include "base/bytes.h"
#include "projector/apply.h"

namespace oncelog::projector {
namespace {

using flatbuffers::FlatBufferBuilder;
using flatbuffers::Offset;

std::string WithChecksum(const FlatBufferBuilder& builder) {
  const std::string_view built = AsText({builder.GetBufferPointer(), builder.GetSize()});
  std::string bytes;
  bytes.reserve(built.size() + kChecksumBytes);
  bytes.append(built).append(Checksum(built));
  return bytes;
}

// The verifier sees to the alignment of a list's length, but not to that of wider items.
template <class Item>
bool IsAligned(const flatbuffers::Vector<Item>* list) {
  return list == nullptr || list->size() == 0 ||
         reinterpret_cast<std::uintptr_t>(list->Data()) % alignof(std::remove_pointer_t<Item>) == 0;
}

bool IsAligned(const fb::Call* call) {
  return IsAligned(call->attempts()) && IsAligned(call->guards()->approved());
}

bool IsAligned(const fb::Snapshot* in) {
  return IsAligned(in->parts()) && IsAligned(in->rewinds()->bounds()) &&
         IsAligned(in->rewinds()->automatic()) &&
         std::all_of(in->calls()->begin(), in->calls()->end(),
                     [](const fb::Call* call) { return IsAligned(call); });
}

// `aligned` keeps the bytes that the root points into.
template <class Root>
const Root* Verified(std::string_view bytes, const char* identifier, std::string& aligned) {
  if (bytes.size() < kChecksumBytes) return nullptr;
  aligned = bytes.substr(0, bytes.size() - kChecksumBytes);
  if (!bytes.ends_with(Checksum(aligned))) return nullptr;
  flatbuffers::Verifier verifier(reinterpret_cast<const std::uint8_t*>(aligned.data()),
                                 aligned.size(), /*max_depth=*/8, /*max_tables=*/UINT32_MAX);
  if (!verifier.VerifyBuffer<Root>(identifier)) return nullptr;
  return flatbuffers::GetRoot<Root>(aligned.data());
}

template <class Items, class Convert>
auto Mapped(const Items& items, Convert convert) {
  std::vector<decltype(convert(*items.begin()))> mapped;
  mapped.reserve(items.size());
  for (const auto& item : items) mapped.push_back(convert(item));
  return mapped;
}

// The features' tables.
template <class Native>
auto Packed(FlatBufferBuilder& out, const Native& native) {
  return Native::TableType::Pack(out, &native);
}

template <class Native>
auto Packed(FlatBufferBuilder& out, const std::vector<Native>& list) {
  return Mapped(list, [&](const Native& native) { return Packed(out, native); });
}

template <class Table>
auto Unpacked(const Table* table) {
  typename Table::NativeTableType native;
  table->UnPackTo(&native);
  return native;
}

template <class Table>
auto Unpacked(const flatbuffers::Vector<Offset<Table>>* list) {
  return Mapped(*list, [](const Table* table) { return Unpacked(table); });
}

// A run that does not use a feature holds no memory for it.
template <class Stored, class T>
void Unpack(const Stored* stored, CopyOnWrite<T>& into) {
  if (T value = Unpacked(stored); value != *into) into = CopyOnWrite(std::move(value));
}

template <class Table>
Usage UsageIn(const Table* in) {
  const fb::Usage* sums = in->usage();
  return {sums->input(),    sums->output(),        sums->cache_read(),  sums->cache_write(),
          sums->cost_usd(), in->estimated_turns(), in->unpriced_turns()};
}

Offset<fb::Call> Write(FlatBufferBuilder& out, const Call& call) {
  const auto attempts = Mapped(call.attempts, [](const Attempt& a) {
    return fb::Attempt(a.number, a.seq, a.epoch, a.at, a.result, a.results, a.disproved,
                       a.began_in_doubt, a.earlier_doubt_at, a.basis, a.retried);
  });
  return fb::CreateCallDirect(
      out, call.id.c_str(), call.tool.c_str(), call.key.c_str(), call.step, call.intent,
      call.repeat, call.key_ttl_ms, call.max_attempts, call.state, &attempts, call.outcome,
      call.turn, call.gone_past, call.started_at, call.doubt_at, call.overdue_acknowledged,
      call.last_probe.attempt, call.last_probe.answer, call.last_probe.sealed, call.intended_at,
      Packed(out, call.guards), call.changed, call.child.empty() ? nullptr : call.child.c_str(),
      call.rewound, call.retries == fb::RetriesT() ? 0 : Packed(out, call.retries),
      call.wait.begun ? Packed(out, call.wait) : 0);
}

Call Read(const fb::Call* call) {
  return {.id = call->id()->str(),
          .tool = call->tool()->str(),
          .key = call->key()->str(),
          .step = call->step(),
          .intent = call->intent(),
          .repeat = call->repeat(),
          .key_ttl_ms = call->key_ttl_ms(),
          .max_attempts = call->max_attempts(),
          .state = call->state(),
          .attempts =
              Mapped(*call->attempts(),
                     [](const fb::Attempt* a) {
                       return Attempt{
                           a->number(),           a->seq(),     a->epoch(),     a->at(),
                           a->result(),           a->results(), a->disproved(), a->began_in_doubt(),
                           a->earlier_doubt_at(), a->basis(),   a->retried()};
                     }),
          .outcome = call->outcome(),
          .turn = call->turn(),
          .gone_past = call->gone_past(),
          .started_at = call->started_at(),
          .doubt_at = call->doubt_at(),
          .overdue_acknowledged = call->overdue_acknowledged(),
          .last_probe = {call->probe_attempt(), call->probe_answer(), call->probe_sealed()},
          .intended_at = call->intended_at(),
          .guards = Unpacked(call->guards()),
          .changed = call->changed(),
          .child = std::string(Text(call->child())),
          .rewound = call->rewound(),
          .retries = call->retries() != nullptr ? Unpacked(call->retries()) : fb::RetriesT(),
          .wait = call->wait() != nullptr ? Unpacked(call->wait()) : fb::WaitT()};
}

}  // namespace

std::string Checksum(std::string_view bytes) {
  std::string sum;
  AppendNumber(sum, QuickHash(bytes));
  return sum;
}

std::string PackState(const State& state) {
  FlatBufferBuilder out;
  const auto calls = Mapped(state.calls, [&](const Call& call) { return Write(out, call); });
  const auto alerts = Packed(out, *state.alerts);
  const auto abandoned = Packed(out, *state.abandoned);
  const auto kept = Packed(out, *state.kept);
  const auto undelivered = Packed(out, *state.undelivered);
  const auto facts =
      Mapped(state.facts.All(), [&](const fb::FactT* fact) { return Packed(out, *fact); });
  const auto signals = Packed(out, *state.signals);
  const auto streams = Packed(out, *state.streams);
  const auto labels = Mapped(*state.labels, [&](const auto& label) {
    const auto name = out.CreateString(label.first);
    return fb::CreateLabel(out, name, out.CreateString(label.second));
  });
  const auto policies = Mapped(*state.policies, [&](const auto& policy) {
    return fb::CreateToolPolicy(out, out.CreateString(policy.first), policy.second.repeat,
                                policy.second.key_ttl_ms, policy.second.approval,
                                policy.second.approval_ttl_ms);
  });
  const auto parts = Mapped(state.parts.All(), [](const Part& p) {
    return fb::Part(p.message, p.event, p.outcome, p.changed, p.kind, p.state, p.stand_in,
                    p.final_answer, p.silent);
  });
  const fb::Sha256 hash(state.hash);
  const fb::Sha256 first_hash(state.first_hash);
  const Usage& sums = state.usage;
  const fb::Usage usage(sums.input, sums.output, sums.cache_read, sums.cache_write, sums.cost_usd);
  fb::FinishSnapshotBuffer(
      out, fb::CreateSnapshotDirect(
               out, kProjectorVersion, state.version, &hash, &first_hash, state.at, state.ended,
               state.epoch, state.lease ? state.lease->worker.c_str() : nullptr,
               state.lease ? state.lease->ttl_ms : 0, state.lease_end, state.step, &calls, &alerts,
               state.agent, state.env, &labels, &policies, state.prompt_digest, state.signed_from,
               state.turn.seq, state.turn.stop, state.turn.has_intent, &parts, &usage, state.erased,
               state.lease ? state.lease->claim.c_str() : nullptr, state.attempted, state.uses_once,
               &abandoned, &kept, &undelivered, &facts, Packed(out, *state.policy),
               Packed(out, state.health), Packed(out, state.work), Packed(out, *state.family),
               Packed(out, *state.origin), Packed(out, *state.rewinds), Packed(out, *state.trigger),
               state.time, Packed(out, state.amnesia), state.turn.continues, state.started,
               state.last_step.c_str(), &signals, Packed(out, *state.cancel), &streams,
               sums.estimated_turns, sums.unpriced_turns, state.unbudgeted_turns, state.turn.done,
               state.turn.prompt, state.turn.pricing, state.opaque_from));
  return WithChecksum(out);
}

std::optional<State> UnpackState(std::string_view bytes) {
  std::string aligned;
  const auto* in = Verified<fb::Snapshot>(bytes, fb::SnapshotIdentifier(), aligned);
  if (in == nullptr || !IsAligned(in) || in->projector_version() != kProjectorVersion)
    return std::nullopt;
  State state;
  state.version = in->version();
  state.hash = ToHash(*in->hash());
  state.first_hash = ToHash(*in->first_hash());
  state.at = in->at();
  state.time = in->time();
  state.amnesia = Unpacked(in->amnesia());
  state.ended = in->ended();
  state.erased = in->erased();
  state.epoch = in->epoch();
  if (in->worker() != nullptr)
    state.lease = Lease{in->worker()->str(), in->ttl_ms(), std::string(Text(in->claim()))};
  state.lease_end = in->lease_end();
  state.step = in->step();
  state.calls = Mapped(*in->calls(), Read);
  Unpack(in->alerts(), state.alerts);
  state.agent = in->agent();
  state.env = in->env();
  state.labels = CopyOnWrite(ToLabels(in->labels()));
  state.policies = CopyOnWrite(ToPolicies(in->policies()));
  state.prompt_digest = in->prompt_digest();
  state.signed_from = in->signed_from();
  state.opaque_from = in->opaque_from();
  state.turn = {in->turn(),      in->turn_stop(),   in->turn_has_intent(), in->turn_continues(),
                in->turn_done(), in->turn_prompt(), in->turn_pricing()};
  for (const fb::Part* p : *in->parts()) {
    state.parts.Push({p->message(), p->event(), p->kind(), p->state(), p->outcome(), p->stand_in(),
                      p->final_answer(), p->silent(), p->changed()});
  }
  state.usage = UsageIn(in);
  state.unbudgeted_turns = in->unbudgeted_turns();
  state.attempted = in->attempted();
  state.uses_once = in->uses_once();
  state.health = Unpacked(in->health());
  state.work = Unpacked(in->work());
  Unpack(in->abandoned(), state.abandoned);
  Unpack(in->kept(), state.kept);
  Unpack(in->undelivered(), state.undelivered);
  for (const fb::Fact* fact : *in->facts()) state.facts.Append(Unpacked(fact));
  Unpack(in->policy(), state.policy);
  Unpack(in->family(), state.family);
  Unpack(in->origin(), state.origin);
  Unpack(in->rewinds(), state.rewinds);
  Unpack(in->trigger(), state.trigger);
  Unpack(in->signals(), state.signals);
  Unpack(in->cancel(), state.cancel);
  Unpack(in->streams(), state.streams);
  state.started = in->started();
  state.last_step = in->last_step()->str();
  return state;
}

std::string PackCall(const Call& call) {
  FlatBufferBuilder out(640);
  out.Finish(Write(out, call));
  return WithChecksum(out);
}

std::optional<Call> UnpackCall(std::string_view bytes) {
  std::string aligned;
  const auto* call = Verified<fb::Call>(bytes, nullptr, aligned);
  if (call == nullptr || !IsAligned(call)) return std::nullopt;
  return Read(call);
}

std::string PackShare(const Share& share) {
  FlatBufferBuilder out(256);
  const auto& [sums, steps, unbudgeted_turns] = share.spent;
  const fb::Usage usage(sums.input, sums.output, sums.cache_read, sums.cache_write, sums.cost_usd);
  out.Finish(fb::CreateShare(out, &usage, sums.estimated_turns, sums.unpriced_turns,
                             unbudgeted_turns, steps, share.child_at, share.ended));
  return WithChecksum(out);
}

std::optional<Share> UnpackShare(std::string_view bytes) {
  std::string aligned;
  const auto* in = Verified<fb::Share>(bytes, nullptr, aligned);
  if (in == nullptr) return std::nullopt;
  return Share{{UsageIn(in), in->steps(), in->unbudgeted_turns()}, in->child_at(), in->ended()};
}

std::string PackLimits(const Limits& limits) {
  FlatBufferBuilder out(128);
  out.Finish(
      fb::CreateBudgets(out, limits.cost_usd, limits.tokens, limits.steps, limits.unpriced_turns));
  return WithChecksum(out);
}

std::optional<Limits> UnpackLimits(std::string_view bytes) {
  std::string aligned;
  const auto* in = Verified<fb::Budgets>(bytes, nullptr, aligned);
  if (in == nullptr) return std::nullopt;
  return Limits{in->cost_usd(), in->tokens(), in->steps(), in->unpriced_turns()};
}

}  // namespace oncelog::projector
