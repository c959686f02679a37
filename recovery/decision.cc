#include "recovery/decision.h"

#include "projector/draft.h"

namespace oncelog::recovery {
namespace {

using fb::Answer;
using fb::Outcome;
using projector::Call;

// "Absent" alone proves nothing: the request may still be on its way from a worker that slept.
void WeighAbsence(const Call& call, const Tool& tool, const Finding& finding, Millis now,
                  Decision& decision) {
  const bool quiet = finding.sent_at && tool.quiet_after_ms &&
                     *finding.sent_at - call.doubt_at >= *tool.quiet_after_ms;
  if (projector::KeyExpired(call, now)) {
    decision.answer = Answer::unknown;
    decision.reason = "the answer was absent, but the tool may have forgotten the key";
  } else if (projector::AtCap(call)) {
    decision.reason = "the call has used up max_attempts, so a person decides";
  } else if (finding.sealed || quiet) {
    decision.settle = Outcome::not_done;
    decision.reason = finding.sealed ? "the tool has no trace of the key, and has sealed it"
                                     : "the tool has no trace of the key after quiet_after_ms";
  }
}

}  // namespace

void ReadAnswer(Fields& fields, Finding& finding) {
  using enum fb::Answer;
  finding.answer = projector::ReadWord(fields, "answer", Fields::kRequired, fb::EnumNameAnswer,
                                       {done, failed, absent, running, unknown});
  finding.sealed = fields.Flag("sealed");
  finding.content = projector::ReadContent(fields, "content", Fields::kOptional).text();
  finding.value = fields.Any("value").text();
}

bool Probeable(const Call& call) {
  return call.state == projector::CallState::maybe_done && !projector::LacksKey(call);
}

Decision Decide(const Call& call, const Tool& tool, const Finding& finding, Millis now) {
  Decision decision{.answer = finding.answer, .reason = finding.error};
  if (Probeable(call) && finding.attempt == call.attempt()) {
    if (finding.answer == Answer::done || finding.answer == Answer::failed) {
      decision.settle = finding.answer == Answer::done ? Outcome::done : Outcome::failed;
      decision.reason = "the tool found the key";
    } else if (finding.answer == Answer::absent) {
      WeighAbsence(call, tool, finding, now, decision);
    }
  }
  const projector::ProbeNote note{finding.attempt, decision.answer, finding.sealed};
  decision.record = decision.settle != Outcome::none || note != call.last_probe;
  return decision;
}

}  // namespace oncelog::recovery
