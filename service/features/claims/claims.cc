#include "service/features/claims/claims.h"

#include <set>

#include "projector/features/claims.h"
#include "service/engine/timed/agenda.h"
#include "service/runs/leases.h"
#include "service/runs/recover.h"

namespace oncelog::service {
namespace {

constexpr char kWork = 'q';         // An agenda of the runs that have work, and one for each label.
constexpr char kHeldByClaim = 'i';  // The run that a claim's id holds.
constexpr char kClaimTickets = 'I';  // So that a claim's id takes no two runs, at two servers.

// Waiting claims that want the same are a queue, which is a topic that begins with this and their
// agenda. Work wakes one of each queue, and one that leaves wakes the next. No run has a line feed
// in its id.
constexpr const char* kWorkTopic = "\nwork";
// A run that another claim took, and then left, wakes nobody.
constexpr Millis kLookAgainMs = 1000;

struct Claims {
  Agenda work;
  std::set<std::string> looking;       // The claims with an id that are looking for a run now.
  std::multiset<std::string> waiting;  // And those that are under way at all.
  std::atomic<bool> stirred = false;   // Another server may have made work.
};

struct ClaimRequest {
  ResumeRequest lease;
  projector::Labels labels;
  Millis wait_ms = 0;

  std::vector<std::string> LabelTexts() const {
    std::vector<std::string> texts;
    for (const auto& [name, value] : labels) texts.push_back(fmt::format("{}:{}", name, value));
    return texts;
  }
};

// An empty label stands for all work.
std::string WorkAgenda(std::string_view label) {
  return Key(kWork, label.empty() ? "" : ShortHex(Sha256(label)));
}

std::string AgendaOf(const std::vector<std::string>& labels) {
  return WorkAgenda(labels.empty() ? "" : labels.front());
}

std::string QueueOf(const Caller& caller, const ClaimRequest& request) {
  Hasher wanted;
  wanted.Text(caller.prefix);
  for (const auto& [name, value] : request.labels) wanted.Text(name).Text(value);
  return kWorkTopic + AgendaOf(request.LabelTexts()) + ShortHex(wanted.Finish());
}

std::string ClaimPrefix(std::string_view worker, std::string_view id) {
  return Key(kHeldByClaim, ShortHex(Hasher().Text(worker).Text(id).Finish()));
}

// Empty for a claim with no id.
std::string SendingOf(const ClaimRequest& request) {
  return request.lease.id.empty() ? "" : ClaimPrefix(request.lease.worker, request.lease.id);
}

bool IsOnOffer(const State& state) {
  return state.work.ready_at != 0 || (state.lease && !state.lease->claim.empty());
}

index::Entries ClaimEntries(std::string_view run, const State& state) {
  index::Entries entries;
  if (state.lease && !state.lease->claim.empty())
    entries[ClaimPrefix(state.lease->worker, state.lease->claim).append(run) + '\0'];
  if (state.work.ready_at == 0) return entries;
  entries[index::AgendaKey(WorkAgenda(""), state.work.ready_at, run)];
  for (const auto& [name, text] : *state.labels)
    entries[index::AgendaKey(WorkAgenda(fmt::format("{}:{}", name, text)), state.work.ready_at,
                             run)];
  return entries;
}

void AddClaimChanges(std::string_view run, const State& before, const State& after,
                     std::vector<log::Entry>& entries) {
  // Most batches change none of these, and then hash no label.
  if (before.work.ready_at != after.work.ready_at || before.lease != after.lease ||
      before.labels != after.labels)
    index::Changes<ClaimEntries, IsOnOffer>(run, before, after, entries);
}

Result<void> NoteWork(Transaction& transaction, Draft& draft) {
  const State& state = transaction.state();
  const fb::Kind kind = draft.event.kind;
  // A program can record a fact or a checkpoint anew in every pass, and still get nowhere.
  if (kind == fb::Kind::lease_ended && state.work.progressed && !state.work.advanced)
    NoteDecided(draft, "stalled", "true");
  // A pool's worker may have given up on this doubt, and be about to release the run.
  if (kind == fb::Kind::tool_settled && state.lease && !state.lease->claim.empty())
    NoteDecided(draft, "news", "true");
  return {};
}

void StartClaims(Engine& engine) {
  auto& claims = engine.parts().Make<Claims>();
  engine.OnDurable([&](const Staged& staged, const State& before, const State& after) {
    // Either may free runs that a claim has had to put off.
    bool freed = before.policy != after.policy;
    for (const log::Swap& swap : staged.batch.swaps) freed |= swap.expect && !swap.entry.value;
    for (const log::Entry& entry : staged.batch.entries) {
      if (entry.key.front() != kWork) continue;
      claims.work.Note(entry);
      if (entry.value)
        engine.news().TellOneOfEach(kWorkTopic + entry.key.substr(0, entry.key.find('\0') + 1));
    }
    if (freed) claims.work.Wake();
    if (freed) engine.news().TellOneOfEach(kWorkTopic);
  });
  engine.OnElsewhere([&](std::string_view run, std::string_view type) {
    if (!MayNeedAttention(type)) return;
    claims.work.ForgetFloors(run);
    claims.work.Wake();
    claims.stirred = true;
  });
  // One look spares every waiting claim its own.
  const auto tell = [&] {
    if (HasEntry(engine.log(), WorkAgenda("")).value_or(false))
      engine.news().TellOneOfEach(kWorkTopic);
  };
  constexpr Millis kTellEveryMs = 200;
  engine.Every(kTellEveryMs, Engine::kPeers, tell, [&] { return claims.stirred.exchange(false); });
}

Result<ClaimRequest> ParseClaim(json::Value body) {
  Fields fields(body, "");
  fields.AllowOnly({"worker", "id", "labels", "ttl_ms", "wait_ms"});
  ClaimRequest request{ReadResume(fields), projector::ReadLabels(fields),
                       std::min(fields.Integer("wait_ms").value_or(0), kWaitMsMax)};
  request.lease.claimed = true;
  if (!fields.status()) return Fail(fields.status());
  return request;
}

// A resend may be at another server now. Whether that has got no run, and cannot get one along with
// this transaction.
Result<bool> TakeTicket(Transaction& transaction, const ResumeRequest& request) {
  if (request.id.empty()) return true;
  const std::string table = ClaimPrefix(request.worker, request.id);
  const auto holds_none = [&]() -> Result<bool> {
    const auto held = RunsUnder(transaction.history().log(), table);
    if (!held) return Fail(held);
    return std::ranges::none_of(
        *held, [&](const std::string& run) { return transaction.caller().Sees(run); });
  };
  return transaction.around().peers.IsFirst(transaction, Key(kClaimTickets, table.substr(1, 3)),
                                            holds_none);
}

// The run that an earlier sending of the claim got, or else the one that has waited longest.
Result<Agenda::Taken> Candidate(const log::Log& log, Agenda& work, const Caller& caller,
                                const ClaimRequest& request,
                                const std::set<std::string, std::less<>>& passed, Millis now) {
  const auto open = [&](std::string_view run) {
    return caller.Sees(run) && !IsServers(run) && !passed.contains(run);
  };
  if (!request.lease.id.empty()) {
    const auto held = RunsUnder(log, ClaimPrefix(request.lease.worker, request.lease.id));
    if (!held) return Fail(held);
    if (const auto earlier = std::ranges::find_if(*held, open); earlier != held->end())
      return Agenda::Taken{{{"", *earlier}}};
  }

  const std::vector<std::string> labels = request.LabelTexts();
  return work.Take(log, AgendaOf(labels), caller.prefix, now, 1, [&](std::string_view run) {
    return open(run) && std::ranges::all_of(labels, [&](const std::string& label) {
             // If the look-up fails, the run's own state says.
             return &label == labels.data() ||
                    log.GetEntry(index::LabelKey(label, run)).value_or("").has_value();
           });
  });
}

struct Attempted {
  Epoch epoch = 0;
  bool held_up = false;  // The index has it as ready, but the time or another run says no.
  bool spoilt = false;   // Another claim could take it, but not one with this id.
  bool beaten = false;   // Another sending of the claim has just got a run, perhaps this one.
};

Result<Attempted> TryToClaim(Transaction& transaction, const ClaimRequest& request) {
  const State& state = transaction.state();
  const bool resent =
      state.lease && !request.lease.id.empty() && state.lease->claim == request.lease.id;
  if (!resent) {
    if (state.work.ready_at == 0 || state.work.ready_at > transaction.now() ||
        !std::ranges::includes(*state.labels, request.labels))
      return Attempted();
    const Result<bool> unfinished = transaction.history().AwaitsImport(state);
    const auto view = unfinished ? transaction.View() : Fail(unfinished);
    if (!view) return Fail(view);
    if (*unfinished || !HasWork(state, view->now, view->outside)) return Attempted{.held_up = true};
    const Result<bool> first = TakeTicket(transaction, request.lease);
    if (!first.value_or(false))
      return first ? Result<Attempted>(Attempted{.beaten = true}) : Fail(first);
  }
  const Result<Epoch> epoch = BeginLease(transaction, request.lease);
  // An id that this run has seen before spoils only this run.
  if (!epoch && !IsRefusal(epoch.error().code)) return Fail(epoch);
  return Attempted{.epoch = epoch.value_or(0), .spoilt = !epoch};
}

struct Found {
  Epoch epoch = 0;  // 0 if there is no work, and then `next_at` is when there may be.
  Millis next_at = 0;
  bool spoilt = false;  // It has passed over work for that reason.
};

// The run that it takes becomes the exchange's.
Async<Found> FindWork(Exchange& exchange, const ClaimRequest& request) {
  Engine& engine = exchange.engine;
  Agenda& work = engine.parts().Get<Claims>().work;
  std::set<std::string, std::less<>> passed;
  Result<Agenda::Taken> taken;
  const std::function<void()> look = [&] {
    const Result<void> heard = passed.empty() ? engine.peers().Hear() : Result<void>();
    taken = heard ? Candidate(engine.log(), work, exchange.caller, request, passed,
                              engine.clock().Now())
                  : Fail(heard);
  };
  Result<Attempted> attempted;
  const Runs::Operation claim = [&](Transaction& transaction) {
    transaction.ActFor(exchange.caller);
    attempted = TryToClaim(transaction, request);
    return StatusOf(attempted);
  };
  for (bool spoilt = false, beaten = false;; spoilt |= attempted->spoilt) {
    co_await engine.Offload(look);
    if (!taken) co_return Fail(taken);
    if (taken->items.empty()) co_return Found{0, taken->next_at, spoilt};
    const std::string& run = exchange.run = taken->items.front().run;
    const Result<void> status =
        co_await engine.Transact(run, Engine::kLight, claim, Runs::kSeeErased);
    // One damaged run must not stand before all others.
    const bool damaged = !status && status.error().code == Code::kCorrupt;
    damaged || (status && attempted->held_up) ? work.PutOff(run, engine.clock().Now())
                                              : work.Return(run);
    if (!status) co_return Fail(status);
    if (attempted->epoch != 0) co_return Found{attempted->epoch, 0};
    passed.insert(run);
    if (attempted->beaten && !std::exchange(beaten, true)) passed.clear();
  }
}

// Waits in the queue until it gets a run, its time is up, or it has to leave to others a run that
// it cannot take.
Async<Found> AwaitWork(Exchange& exchange, const ClaimRequest& request, const std::string& queue,
                       bool alone, Deadline deadline) {
  Engine& engine = exchange.engine;
  const asio::any_io_executor executor = co_await asio::this_coro::executor;
  News::Subscription news(engine.news(), queue, executor);

  std::set<std::string>& looking = engine.parts().Get<Claims>().looking;
  const std::string sending = SendingOf(request);
  for (bool look = true; exchange.wanted() && !engine.stopping();) {
    // A resend must see what the first sending, which may still be at it, has got.
    if (look && !sending.empty() && !looking.insert(sending).second) {
      News::Subscription turn(engine.news(), sending, executor);
      co_await turn.Wait(Deadline::max());
      continue;
    }
    Result<Found> found = Found{0, Agenda::kNever};
    if (look) {
      found = co_await FindWork(exchange, request);
      if (looking.erase(sending) > 0) engine.news().Tell(sending);
    }
    if (!found || found->epoch != 0 || (found->spoilt && !alone) || After(0) >= deadline)
      co_return found;
    const bool told = co_await news.Wait(
        std::min(deadline, After(std::min(found->next_at - engine.clock().Now(), kLookAgainMs))));
    look = told || alone || news.first();
  }
  co_return Found();
}

Async<std::string> PostClaim(Exchange& exchange) {
  const auto request = co_await Parse(exchange, ParseClaim);
  if (!request) co_return Fail(request);
  const Deadline deadline = After(request->wait_ms);
  const std::string queue = QueueOf(exchange.caller, *request);
  const std::string sending = SendingOf(*request);
  std::multiset<std::string>& waiting = exchange.engine.parts().Get<Claims>().waiting;
  // What a resend can get is not what its queue can, so it waits in one of its own.
  Result<Found> found = Found{.spoilt = !sending.empty() && waiting.contains(sending)};
  const auto place = waiting.insert(sending);
  if (!found->spoilt) {
    found = co_await AwaitWork(exchange, *request, queue, false, deadline);
    exchange.engine.news().TellOneOfEach(queue);
  }
  if (found && found->spoilt) {
    const std::string own = queue + sending;
    found = co_await AwaitWork(exchange, *request, own, true, deadline);
  }
  waiting.erase(place);
  if (!found) co_return Fail(found);
  if (found->epoch == 0) co_return "";
  co_return co_await Resumed(exchange, found->epoch);
}

}  // namespace

const Feature& ClaimsFeature() {
  static const Feature kFeature{
      .routes = {{"POST", "/v1/claim", {.scopes = kWrite, .waits = true}, PostClaim}},
      .tables = {{kWork, Table::kScrub}, {kHeldByClaim}, {kClaimTickets}},
      .start = StartClaims,
      .before = NoteWork,
      .changes = AddClaimChanges,
  };
  return kFeature;
}

}  // namespace oncelog::service
