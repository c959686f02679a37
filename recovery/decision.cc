#include "recovery/decision.h"

#include "projector/draft.h"

namespace oncelog::recovery {
namespace {

using fb::Answer;
using fb::Outcome;
using projector::Call;

// A worker may be stricter than the configuration, and never looser. A configuration that has a
// probe and no such time asks for a seal.
std::optional<Millis> QuietAfterMs(const Tool& tool, const Finding& finding) {
  if (finding.sent_at) return tool.quiet_after_ms;
  if (!finding.quiet_after_ms || (tool.has_probe() && !tool.quiet_after_ms)) return std::nullopt;
  return std::max(*finding.quiet_after_ms, tool.quiet_after_ms.value_or(0));
}

// The earliest that the look can have begun. A worker looks only at a doubt that it was shown.
Millis LookedAt(const Call& call, const Finding& finding, Millis now) {
  if (finding.sent_at) return *finding.sent_at;
  return finding.looked_after <= now ? std::max(finding.looked_after, call.doubt_at)
                                     : call.doubt_at;
}

// "Absent" alone proves nothing: the request may still be on its way from a worker that slept.
void WeighAbsence(const Call& call, const Tool& tool, const Finding& finding, Millis now,
                  Decision& decision) {
  const std::optional<Millis> quiet_ms = QuietAfterMs(tool, finding);
  const bool quiet = quiet_ms && LookedAt(call, finding, now) - call.doubt_at >= *quiet_ms;
  if (projector::KeyExpired(call, now)) {
    decision.answer = Answer::unknown;
    decision.reason = "the answer was absent, but the tool may have forgotten the key";
  } else if (projector::AtCap(call)) {
    decision.reason = call.retries.gave_up
                          ? "the call's retries have run out, so a person decides"
                          : "the call has used up max_attempts, so a person decides";
  } else if (finding.sealed || quiet) {
    decision.settle = Outcome::not_done;
    decision.reason = finding.sealed ? "the tool has no trace of the key, and has sealed it"
                                     : "the tool has no trace of the key after quiet_after_ms";
  } else if (quiet_ms) {
    decision.reason = "the request may still be on its way, until quiet_after_ms has passed";
    if (!finding.sent_at) decision.quiet_at = call.doubt_at + *quiet_ms;
  } else {
    decision.reason =
        "the request may still be on its way; only a seal or quiet_after_ms rules that out";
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
  const bool about_the_doubt = Probeable(call) && finding.attempt == call.attempt();
  if (about_the_doubt) {
    if (finding.answer == Answer::done || finding.answer == Answer::failed) {
      decision.settle = finding.answer == Answer::done ? Outcome::done : Outcome::failed;
      decision.reason = "the tool found the key";
    } else if (finding.answer == Answer::absent) {
      WeighAbsence(call, tool, finding, now, decision);
    }
  }
  const projector::ProbeNote note{finding.attempt, decision.answer, finding.sealed};
  const bool news = (decision.quiet_at != 0 && decision.quiet_at != call.retries.quiet_at) ||
                    (finding.worker_probe && !call.retries.worker_probe && about_the_doubt);
  decision.record = decision.settle != Outcome::none || note != call.last_probe || news;
  return decision;
}

}  // namespace oncelog::recovery
