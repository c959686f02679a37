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
#include "projector/parts.h"
#include "schemas/event.h"

namespace oncelog::projector {

// A value that copies of a state share until one of them replaces it.
template <class T>
class Shared {
 public:
  Shared() = default;
  explicit Shared(T value) : value_(std::make_shared<const T>(std::move(value))) {}
  const T& operator*() const {
    static const T kEmpty;
    return value_ ? *value_ : kEmpty;
  }
  const T* operator->() const { return &**this; }
  bool operator==(const Shared& other) const { return value_ == other.value_ || **this == *other; }

 private:
  std::shared_ptr<const T> value_;
};

// What an intent, an agent's tool or the configuration states. `none` and 0 state nothing.
struct RepeatPolicy {
  fb::Repeat repeat = fb::Repeat::none;
  Millis key_ttl_ms = 0;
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
  bool operator==(const Lease&) const = default;
};

// The latest turn.
struct Turn {
  Seq seq = 0;                     // Of its model.request; 0 before the first.
  fb::Stop stop = fb::Stop::none;  // `none` while it is open.
  bool has_intent = false;

  bool open() const { return seq != 0 && stop == fb::Stop::none; }
  bool hidden() const { return open() || (stop == fb::Stop::error && !has_intent); }
  bool operator==(const Turn&) const = default;
};

struct Usage {
  std::uint64_t input = 0;
  std::uint64_t output = 0;
  std::uint64_t cache_read = 0;
  std::uint64_t cache_write = 0;
  double cost_usd = 0;
  bool operator==(const Usage&) const = default;
};

struct Contradiction {
  std::string call;
  Millis since = 0;
  bool operator==(const Contradiction&) const = default;
};

// The live part of a run: a fold over its events, with no message bodies and no closed calls.
// A copy costs no more for a long transcript than for a short one.
struct State {
  Seq version = 0;
  Hash hash{};
  Hash first_hash{};
  Millis at = 0;
  fb::Outcome ended = fb::Outcome::none;
  // At version 0: an earlier run of this id was erased, which the service knows and no event says.
  bool erased = false;

  Epoch epoch = 0;  // Of the latest lease, open or not.
  std::optional<Lease> lease;
  fb::LeaseEnd lease_end = fb::LeaseEnd::none;

  Step step = 0;
  std::vector<Call> calls;  // The open ones, by step.
  Shared<std::vector<Contradiction>> contradictions;

  Seq agent = 0;  // The run.configured events that hold them.
  Seq env = 0;
  Shared<Labels> labels;
  Shared<Policies> policies;
  std::uint64_t prompt_digest = 0;
  Seq signed_from = 0;  // Signed thinking of turns begun before this is no longer valid.

  Turn turn;
  Parts parts;
  Usage usage;

  bool has_ended() const { return ended != fb::Outcome::none; }
  bool holds(Epoch candidate) const { return lease && epoch == candidate; }
  const Call* OpenCall(std::string_view id) const {
    const auto found = std::ranges::find(calls, id, &Call::id);
    return found != calls.end() ? &*found : nullptr;
  }
  bool operator==(const State&) const = default;
};

Failure Erased(std::string_view run);

// The highest of its epoch and its open calls' attempts.
std::uint64_t HighestNumber(const State& state);

}  // namespace oncelog::projector
