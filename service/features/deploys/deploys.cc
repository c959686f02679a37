#include "service/features/deploys/deploys.h"

#include "projector/features/deploys.h"
#include "service/features/approvals/approvals.h"
#include "service/features/repeats/twins.h"

namespace oncelog::service {
namespace {

// `passed` is how many equal steps the replay has met. If more are done, it has skipped one.
Result<void> HoldIfSkipped(Transaction& transaction, Draft& intent) {
  const fb::EventT& event = intent.event;
  const auto passed = MemberOf(intent, "passed").Integer();
  if (!passed) return {};
  const Result<DoneCalls> done =
      DoneSoFar(transaction.history(), transaction.state(), event.action);
  if (!done) return Fail(done);
  const std::optional<Call>& last = done->last;
  if (!last || std::cmp_less_equal(done->steps, *passed)) return {};
  // The `once` settles it with no effect.
  if (!event.once.empty() && event.once == last->guards.once) return {};
  // A step that this lease has made was checked in the same way, and nothing had been skipped.
  const Result<Event> made = transaction.history().Read(last->intent);
  if (!made || ((*made)->epoch() == event.epoch && made->data()["passed"] &&
                IsProgramsStep(*last) && !last->guards.skipped_twin))
    return StatusOf(made);
  NoteApproval(intent);
  NoteDecided(intent, "skipped_twin", "true");
  return {};
}

Result<void> CheckStep(Transaction& transaction, Draft& draft) {
  const fb::EventT& event = draft.event;
  const bool intent = event.kind == fb::Kind::tool_intent;
  if (event.epoch == 0 ||
      (!intent && event.kind != fb::Kind::user_message && event.type != "x.memo"))
    return {};
  if (MemberOf(draft, "inner").is_true()) {
    NoteDecided(draft, "inner", "true");
    return {};
  }
  return intent && json::Value(event.decided)["twin"] ? HoldIfSkipped(transaction, draft)
                                                      : Result<void>();
}

}  // namespace

const Feature& DeploysFeature() {
  static const Feature kFeature{.before = CheckStep};
  return kFeature;
}

}  // namespace oncelog::service
