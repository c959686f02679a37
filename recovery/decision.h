#pragma once

#include <optional>
#include <string>

#include "base/fields.h"
#include "projector/call.h"
#include "recovery/tools.h"

// What to do about a call in doubt. Pure: the caller probes, and appends what is decided.
namespace oncelog::recovery {

// What a probe, or a worker that looked for itself, says of one attempt.
struct Finding {
  std::string call;
  std::string key;  // The one that was asked about. A worker may leave it out.
  std::uint64_t attempt = 0;
  fb::Answer answer = fb::Answer::unknown;
  bool sealed = false;
  std::string content;  // JSON, or empty.
  std::string value;    // Likewise.
  std::string error;    // Why there was no answer.
  // When the server sent the probe. A worker's finding has none.
  std::optional<Millis> sent_at;
  // What a worker adds: its tool's own quiet_after_ms, a time of ours that had passed before it
  // looked, and whether it can look again.
  std::optional<Millis> quiet_after_ms;
  Millis looked_after = 0;
  bool worker_probe = false;
};

// Reads `answer`, `sealed`, `content` and `value`. A fault goes to the fields' status.
void ReadAnswer(Fields& fields, Finding& finding);

struct Decision {
  bool record = false;  // Append a tool.probe, with this answer.
  fb::Answer answer = fb::Answer::unknown;
  fb::Outcome settle = fb::Outcome::none;  // Then a tool.settled, unless `none`.
  std::string_view reason;                 // For the record.
  Millis quiet_at = 0;  // From when a worker's look would settle it, if one would.
};

// Whether a probe could settle the call, if its tool has one.
bool Probeable(const projector::Call& call);

Decision Decide(const projector::Call& call, const Tool& tool, const Finding& finding, Millis now);

}  // namespace oncelog::recovery
