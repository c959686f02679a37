#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/hash.h"
#include "projector/call.h"
#include "projector/shared.h"
#include "projector/transcript/parts.h"
#include "schemas/event.h"

namespace oncelog::projector {

// What an intent, an agent's tool or the configuration states. `none` and 0 state nothing.
struct RepeatPolicy {
  fb::Repeat repeat = fb::Repeat::none;
  Millis key_ttl_ms = 0;
  bool approval = false;
  Millis approval_ttl_ms = 0;
  bool operator==(const RepeatPolicy&) const = default;
};

using Labels = std::map<std::string, std::string>;
using Policies = std::map<std::string, RepeatPolicy, std::less<>>;

// From the lists that events and snapshots hold, which may be absent.
Labels ToLabels(const flatbuffers::Vector<flatbuffers::Offset<fb::Label>>* stored);
Policies ToPolicies(const flatbuffers::Vector<flatbuffers::Offset<fb::ToolPolicy>>* stored);

struct Lease {
  std::string worker;
  Millis ttl_ms = 0;
  std::string claim = {};  // The id of the claim that began it, if one did.
  bool operator==(const Lease&) const = default;
};

// The latest turn.
struct Turn {
  Seq seq = 0;                     // Of its model.request; 0 before the first.
  fb::Stop stop = fb::Stop::none;  // `none` while it is open.
  bool has_intent = false;
  bool continues = false;    // It was reopened, for a record that arrives in pieces.
  Seq done = 0;              // Its latest model.done.
  std::uint64_t prompt = 0;  // The tokens that it was sent, cached or not.
  fb::Pricing pricing = fb::Pricing::none;

  bool open() const { return seq != 0 && stop == fb::Stop::none; }
  bool hidden() const { return open() || (stop == fb::Stop::error && !has_intent); }
  bool operator==(const Turn&) const = default;
};

struct Usage {
  std::uint64_t input = 0;
  std::uint64_t output = 0;
  std::uint64_t cache_read = 0;
  std::uint64_t cache_write = 0;
  double cost_usd = 0;  // Of what has a price.
  std::uint64_t estimated_turns = 0;
  std::uint64_t unpriced_turns = 0;

  std::uint64_t prompt() const { return input + cache_read + cache_write; }
  std::uint64_t tokens() const { return prompt() + output; }
  Usage& operator+=(const Usage& more);
  bool operator==(const Usage&) const = default;
};

using Alerts = CopyOnWrite<std::vector<fb::AlertT>>;
using CallRefs = CopyOnWrite<std::vector<fb::CallRefT>>;  // By step.

// Puts the call on the list under that action, or takes it off.
void SetListed(CallRefs& list, const Call& call, std::uint64_t action, bool listed);

// The live part of a run: a fold over its events, with no message bodies and no closed calls.
// A copy costs no more for a long transcript than for a short one.
struct State {
  Seq version = 0;
  Hash hash{};
  Hash first_hash{};
  Millis at = 0;
  Millis time = 0;  // Event::time of the last event.
  fb::Outcome ended = fb::Outcome::none;
  // At version 0: an earlier run of this id was erased, which the service knows and no event says.
  bool erased = false;

  Epoch epoch = 0;  // Of the latest lease, open or not.
  std::optional<Lease> lease;
  fb::LeaseEnd lease_end = fb::LeaseEnd::none;

  Step step = 0;
  std::vector<Call> calls;  // The open ones, by step.
  Alerts alerts;
  fb::AmnesiaT amnesia;

  Seq agent = 0;  // The run.configured events that hold them.
  Seq env = 0;
  Seq started = 0;  // Its run.started.
  CopyOnWrite<Labels> labels;
  CopyOnWrite<Policies> policies;
  std::uint64_t prompt_digest = 0;
  Seq signed_from = 0;  // Signed thinking of turns begun before this is no longer valid.
  Seq opaque_from = 0;  // Nor, before this, is anything else that is a provider's own.

  Turn turn;
  Parts parts;
  Usage usage;
  // The unpriced turns that stop it under a budget in dollars. Those of format 1 never did.
  std::uint64_t unbudgeted_turns = 0;

  // Orchestration. schemas/snapshot.fbs explains the tables.
  std::uint64_t attempted = 0;  // Calls with an attempt.
  bool uses_once = false;
  CallRefs abandoned;
  CallRefs kept;  // The effects that a rewind could not undo.
  CallRefs undelivered;
  SortedList<fb::FactT> facts;  // By name and source.
  CopyOnWrite<fb::PolicyT> policy;
  fb::HealthT health;
  fb::WorkT work;
  CopyOnWrite<fb::FamilyT> family;
  CopyOnWrite<fb::OriginT> origin;
  CopyOnWrite<fb::RewindsT> rewinds;
  CopyOnWrite<fb::TriggerT> trigger;
  CopyOnWrite<std::vector<fb::SignalT>> signals;  // The oldest first.
  CopyOnWrite<fb::CancelT> cancel;
  CopyOnWrite<std::vector<fb::StreamT>> streams;
  std::string last_step;  // The id of the latest step that the program itself began.

  // Tells the run from any other that has had, or will have, its id.
  std::string life() const { return ShortHex(first_hash); }
  // Whether the event lies in a part that was rewound.
  bool rewound(Seq seq) const {
    return (std::ranges::upper_bound(rewinds->bounds, seq) - rewinds->bounds.begin()) % 2 == 1;
  }
  bool has_ended() const { return ended != fb::Outcome::none; }
  bool is_restored() const { return amnesia.floor != 0 && !has_ended(); }
  bool cancel_is_due() const { return cancel->seq != 0 && cancel->step.empty(); }
  bool holds(Epoch candidate) const { return lease && epoch == candidate; }
  const Call* OpenCall(std::string_view id) const {
    const auto found = std::ranges::find(calls, id, &Call::id);
    return found != calls.end() ? &*found : nullptr;
  }
  bool operator==(const State&) const = default;
};

// What the rules need beyond the live state. The service looks it up.
class Past {
 public:
  virtual ~Past() = default;
  // The call, open or closed, as it was in `state`.
  virtual Result<std::optional<Call>> FindCall(const State& state, std::string_view id) const = 0;
  virtual Result<Call> CallAtStep(const State& state, Step step) const = 0;
  virtual Result<State> StateAt(Seq seq) const = 0;
};

// Raises the alert, unless one of its kind stands for that call.
void Raise(State& state, fb::AlertT alert);
// Clears those of that kind: for one call, or for any.
void Clear(State& state, fb::AlertKind kind, std::string_view call = {});

bool HasAlert(const State& state, fb::AlertKind kind);

Failure Erased(std::string_view run);

// The highest of its epoch and its open calls' attempts.
std::uint64_t HighestNumber(const State& state);

}  // namespace oncelog::projector
