#include "base/result.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>

namespace oncelog {
namespace {

struct Spelling {
  Code code;
  std::string_view name;
  unsigned status;
};

constexpr auto kSpellings = std::to_array<Spelling>({
    {Code::kInvalid, "invalid", 400},
    {Code::kUnauthorized, "unauthorized", 401},
    {Code::kForbidden, "forbidden", 403},
    {Code::kNoSuchRun, "no_such_run", 404},
    {Code::kNoSuchCall, "no_such_call", 404},
    {Code::kNoSuchEvent, "no_such_event", 404},
    {Code::kNoSuchTask, "no_such_task", 404},
    {Code::kNoSuchTrigger, "no_such_trigger", 404},
    {Code::kNoSuchBlob, "no_such_blob", 404},
    {Code::kNoSuchConsumer, "no_such_consumer", 404},
    {Code::kNoSuchRoute, "no_such_route", 404},
    {Code::kMethodNotAllowed, "method_not_allowed", 405},
    {Code::kFenced, "fenced", 409},
    {Code::kLeaseHeld, "lease_held", 409},
    {Code::kLeaseRequired, "lease_required", 409},
    {Code::kIdConflict, "id_conflict", 409},
    {Code::kVersionConflict, "version_conflict", 409},
    {Code::kNotCallable, "not_callable", 409},
    {Code::kNotCalled, "not_called", 409},
    {Code::kAlreadyReported, "already_reported", 409},
    {Code::kWrongState, "wrong_state", 409},
    {Code::kRunEnded, "run_ended", 409},
    {Code::kCallsOpen, "calls_open", 409},
    {Code::kTooManyCalls, "too_many_calls", 409},
    {Code::kNoTurn, "no_turn", 409},
    {Code::kTurnOpen, "turn_open", 409},
    {Code::kBadRange, "bad_range", 409},
    {Code::kOnceTaken, "once_taken", 409},
    {Code::kOverBudget, "over_budget", 409},
    {Code::kDuplicateTask, "duplicate_task", 409},
    {Code::kNotWorthIt, "not_worth_it", 409},
    {Code::kCursorLost, "cursor_lost", 409},
    {Code::kCursorConflict, "cursor_conflict", 409},
    {Code::kSearchOff, "search_off", 409},
    {Code::kErased, "erased", 410},
    {Code::kTooLarge, "too_large", 413},
    {Code::kUnsupportedMediaType, "unsupported_media_type", 415},
    {Code::kCorrupt, "corrupt", 500},
    {Code::kIo, "io", 500},
    {Code::kOverloaded, "overloaded", 503},
    {Code::kUnavailable, "unavailable", 503},
    {Code::kOutcomeUnknown, "outcome_unknown", 503},
    {Code::kDiskFull, "disk_full", 507},
    {Code::kHeadMoved, "head_moved", 500},
    {Code::kKeyTaken, "key_taken", 500},
    {Code::kWouldBlock, "would_block", 500},
    {Code::kUnreachable, "unreachable", 500},
    {Code::kTimeout, "timeout", 500},
});
static_assert(kSpellings.size() == static_cast<std::size_t>(Code::kTimeout) + 1);

const Spelling& Spell(Code code) { return *std::ranges::find(kSpellings, code, &Spelling::code); }

}  // namespace

std::string_view Name(Code code) { return Spell(code).name; }

unsigned HttpStatus(Code code) { return Spell(code).status; }

Code CodeNamed(std::string_view name) {
  const auto* found = std::ranges::find(kSpellings, name, &Spelling::name);
  return found != kSpellings.end() ? found->code : Code::kIo;
}

void AssertionFailed(const char* condition, const char* file, int line) {
  fmt::print(stderr, "{}:{}: broken invariant: {}\n", file, line, condition);
  std::abort();
}

}  // namespace oncelog
