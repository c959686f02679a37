#include "service/runs/leases.h"

#include "projector/permit.h"
#include "service/runs/append.h"

namespace oncelog::service {
namespace {

struct LeaseRequest {
  Epoch epoch = 0;
  bool release = false;
  std::string error = {};  // As JSON: why the worker gives the run up.
  bool park = false;
  bool returned = false;  // The program ran to its end, and was not merely stopped.
  bool share = false;
};

using fb::LeaseEnd;

std::string EndId(Epoch epoch) { return fmt::format("oncelog:lease-ended:{}", epoch); }

Result<void> EndLease(Transaction& transaction, LeaseEnd reason, const LeaseRequest& said = {}) {
  const Epoch epoch = transaction.state().epoch;
  json::Writer data;
  data.BeginObject().Field("reason", EnumNameLeaseEnd(reason));
  data.Optional("error", json::Value(said.error));
  if (said.park) data.Field("park", true);
  if (said.returned) data.Field("returned", true);
  return StatusOf(transaction.Add(EndId(epoch), "lease.ended", data.EndObject().Finish(), epoch));
}

Result<Epoch> SameLeaseAgain(const State& state, const Event& began, const ResumeRequest& request) {
  if (began->kind() != fb::Kind::lease_began || Text(began->worker()) != request.worker) {
    return projector::IdConflict(began);
  }
  if (!state.holds(began->epoch())) return Fenced(state, began->epoch());
  return began->epoch();
}

Failure LeaseHeld(const State& state, std::string_view worker, Millis left) {
  Failure held = Fail(Code::kLeaseHeld,
                      "'{}' holds the lease of epoch {}; try again in {} ms, or set take_over",
                      worker, state.epoch, left);
  held.value().members.emplace_back("retry_after_ms", std::to_string(left));
  return held;
}

Result<LeaseRequest> ParseLease(json::Value body) {
  Fields fields(body, "");
  fields.AllowOnly({"epoch", "release", "error", "park", "returned", "share"});
  const json::Value error = fields.String("error");
  const LeaseRequest request{Epoch(fields.Integer("epoch", Fields::kRequired, 1).value_or(0)),
                             fields.Flag("release"),
                             std::string(error.text()),
                             fields.Flag("park"),
                             fields.Flag("returned"),
                             fields.Flag("share")};
  if (error.String().size() > kErrorBytesMax)
    fields.Refuse("error", fmt::format("may have at most {} bytes", kErrorBytesMax));
  if (!request.release && (error || request.park))
    fields.Refuse(error ? "error" : "park", "goes only with release");
  if (!request.release && request.share) fields.Refuse("share", "goes only with release");
  if (request.returned && (!request.release || error))
    fields.Refuse("returned", "goes only with release, and with no error");
  if (!fields.status()) return Fail(fields.status());
  return request;
}

Result<void> KeepOrRelease(Transaction& transaction, const LeaseRequest& request,
                           json::Writer& reply) {
  const State& state = transaction.state();
  if (state.version == 0) return NoSuchRun(transaction.run());
  // A running call may be that of another process which shares the lease.
  const bool needed = request.share && state.holds(request.epoch) &&
                      std::ranges::count(state.calls, CallState::running, &Call::state) > 0;
  const bool release = request.release && !needed;
  reply.Field("epoch", request.epoch).Field("released", release);
  if (state.cancel->seq != 0) reply.Field("cancel_requested", true);
  if (state.holds(request.epoch)) {
    return release ? EndLease(transaction, LeaseEnd::released, request) : Result<void>();
  }
  if (!request.release) return Fenced(state, request.epoch);
  // Releasing twice is no error, and neither is releasing a lease that ended with its run.
  if (request.epoch == state.epoch && state.lease_end == LeaseEnd::released) return {};
  const auto found = transaction.history().Find(EndId(request.epoch));
  if (!found) return Fail(found);
  const std::optional<Event>& ended = *found;
  if (ended && (*ended)->lease_end() == LeaseEnd::released) return {};
  return Fenced(state, request.epoch);
}

}  // namespace

ResumeRequest ReadResume(Fields& fields) {
  return {fields.Id("worker", Fields::kRequired), ReadEventId(fields, "id", Fields::kOptional),
          fields.Integer("ttl_ms", Fields::kOptional, kLeaseTtlMsMin, kLeaseTtlMsMax)
              .value_or(kLeaseTtlMsDefault),
          fields.Flag("take_over")};
}

Result<Epoch> BeginLease(Transaction& transaction, const ResumeRequest& request) {
  if (transaction.state().has_ended()) return Epoch{0};
  if (!request.id.empty()) {
    const auto found = transaction.history().Find(request.id);
    if (!found) return Fail(found);
    if (const std::optional<Event>& began = *found) {
      return SameLeaseAgain(transaction.state(), *began, request);
    }
  }
  if (const auto& lease = transaction.state().lease) {
    const Result<Millis> left = transaction.around().peers.LeaseLeft(transaction);
    if (!left) return Fail(left);
    if (*left > 0 && request.share && lease->worker == request.worker)
      return transaction.state().epoch;
    if (*left > 0 && !request.take_over)
      return LeaseHeld(transaction.state(), lease->worker, *left);
    const auto ended = EndLease(transaction, *left > 0 ? LeaseEnd::taken : LeaseEnd::expired);
    if (!ended) return Fail(ended);
  }
  const Result<Epoch> last = transaction.history().LastEpoch(transaction.state());
  if (!last) return Fail(last);
  const Epoch epoch = *last + 1;
  json::Writer data;
  data.BeginObject().Field("worker", request.worker).Field("ttl_ms", request.ttl_ms);
  if (request.claimed) data.Field("claimed", true);
  const Result<Event> began = transaction.Add(
      request.id.empty() ? fmt::format("oncelog:lease-began:{}", epoch) : request.id, "lease.began",
      data.EndObject().Finish(), epoch);
  const Result<void> renewed =
      began ? transaction.around().peers.ShareLease(transaction, epoch, kRecordingMs) : Fail(began);
  if (!renewed) return Fail(renewed);
  return epoch;
}

Result<void> ExpireLease(Transaction& transaction) {
  const Result<Millis> left = transaction.around().peers.LeaseLeft(transaction);
  if (!left || *left > 0 || !transaction.state().lease) return StatusOf(left);
  return EndLease(transaction, LeaseEnd::expired);
}

Async<std::string> PostLease(Exchange& exchange) {
  const auto request = co_await Parse(exchange, ParseLease);
  if (!request) co_return Fail(request);
  const Writing write = [&](Transaction& transaction, json::Writer& reply) {
    return KeepOrRelease(transaction, *request, reply);
  };
  co_return co_await Write(exchange, request->epoch, Engine::kLight, write);
}

}  // namespace oncelog::service
