#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/result.h"
#include "schemas/event.h"
#include "snapshot_generated.h"

// The life of one call. These rules look at nothing but the call and the event.
namespace oncelog::projector {

using fb::CallState;

struct Attempt {
  std::uint64_t number = 0;  // From 1, and dense but for the jump after a restore.
  Seq seq = 0;               // Of its tool.call.
  Epoch epoch = 0;           // Only a result under the same epoch is its worker's.
  Millis at = 0;
  fb::Outcome result = fb::Outcome::none;  // Its worker's last word.
  std::uint8_t results = 0;
  bool disproved = false;  // Somebody settled the call as not_done after this attempt.
  // What to go back to if it is taken back.
  bool began_in_doubt = false;
  Millis earlier_doubt_at = 0;
  fb::Basis basis = fb::Basis::permitted;
  bool retried = false;  // Its worker outlived it, and a retry was set. Time bounds those.
  bool operator==(const Attempt&) const = default;
};

struct ProbeNote {
  std::uint64_t attempt = 0;
  fb::Answer answer = fb::Answer::none;
  bool sealed = false;
  bool operator==(const ProbeNote&) const = default;
};

// Its input and its result stay in the events that `intent` and `outcome` point to.
struct Call {
  std::string id;
  std::string tool;
  std::string key;
  Step step = 0;
  Seq intent = 0;
  fb::Repeat repeat = fb::Repeat::unsafe;
  Millis key_ttl_ms = 0;  // 0: the tool is not known to forget keys.
  std::uint32_t max_attempts = 0;

  CallState state = CallState::intended;
  std::vector<Attempt> attempts;
  Seq outcome = 0;  // The event that gave it its closed state.
  Seq turn = 0;     // 0: a step of the program's own, which the transcript leaves out.
  bool gone_past = false;
  Millis started_at = 0;  // When it last stopped being `intended`.
  Millis doubt_at = 0;    // When it last became `maybe_done`.
  bool overdue_acknowledged = false;
  ProbeNote last_probe;
  Millis intended_at = 0;

  fb::GuardsT guards = {};
  Seq changed = 0;         // The tool.approval that replaced its input.
  std::string child = {};  // The run that its attempt is.
  bool rewound = false;
  fb::RetriesT retries = {};
  fb::WaitT wait = {};

  // The event whose data holds its input.
  Seq input() const { return changed != 0 ? changed : intent; }

  // The latest attempt's number, or 0.
  std::uint64_t attempt() const { return attempts.empty() ? 0 : attempts.back().number; }
  bool operator==(const Call&) const = default;
};

bool IsOpen(CallState state);
// `intended` or `awaiting_approval`.
bool HasNotStarted(CallState state);
// Whether it made an attempt that did or may have had an effect.
bool HadEffect(const Call& call);
// Whether any attempt has left its worker, as far as is known.
bool WasTried(const Call& call);

// The same, but for the attempts that a restore has only assumed.
bool WasPermitted(const Call& call);
// Whether its doubt stems from an attempt recorded without a lease. No key can settle that.
bool LacksKey(const Call& call);
// Whether it has used up max_attempts, or the time for its retries.
bool AtCap(const Call& call);
// When the tool may forget the key, or 0.
Millis KeyExpiry(const Call& call);
// Whether the tool may have forgotten the key by `now`.
bool KeyExpired(const Call& call, Millis now);
// Why a new attempt is not allowed at `now`, or nothing if it is.
std::optional<std::string_view> WhyNotCallable(const Call& call, Millis now);

// Each applies one event to the call that it names, or refuses it and changes nothing.
Result<void> StartAttempt(Call& call, const Event& tool_call);
// True if the result contradicts what had been concluded.
Result<bool> TakeResult(Call& call, const Event& tool_result);
Result<void> Settle(Call& call, const Event& tool_settled);

void FallIntoDoubt(Call& call, Millis at);
// The store went back in time, and an open call may have had attempts that it no longer knows.
// They had numbers below `floor`, and came after `since`.
void AssumeLostAttempts(Call& call, const Event& event, std::uint64_t floor, Millis since);

}  // namespace oncelog::projector
