#include "service/runs/runs.h"

#include "service/runs/append.h"
#include "service/runs/calls.h"
#include "service/runs/events.h"
#include "service/runs/leases.h"
#include "service/runs/lists.h"
#include "service/runs/recover.h"
#include "service/runs/transcripts.h"
#include "service/runs/views.h"
#include "service/runs/waiting.h"

namespace oncelog::service {
namespace {

Async<std::string> GetRunEvents(Exchange& exchange) {
  return ServeEvents(exchange, ReadEventQuery(exchange));
}

Async<std::string> GetDoubts(Exchange& exchange) {
  return GetWaiting(exchange, kInDoubt, CallState::maybe_done);
}

index::Entries DoubtEntries(std::string_view run, const State& state) {
  return WaitingEntries(kInDoubt, CallState::maybe_done, run, state);
}

}  // namespace

const Feature& RunsFeature() {
  static const Feature kFeature{
      .routes =
          {
              {"POST",
               "/v1/runs/{run}/events",
               {.scopes = kWrite | kApprove, .any_thread = true},
               PostEvents,
               {"echo"}},
              {"POST",
               "/v1/runs/{run}/calls",
               {.scopes = kWrite, .any_thread = true},
               PostCalls,
               {"echo"}},
              {"POST", "/v1/runs/{run}/resume", {kWrite}, PostResume},
              {"POST", "/v1/runs/{run}/lease", {kWrite}, PostLease},
              {"POST", "/v1/runs/{run}/recover", {kWrite}, PostRecover},
              {"GET",
               "/v1/runs",
               {kRead},
               GetRuns,
               {"status", "label", "project", "prefix", "restored", "outcome", "since", "until",
                "tz", "details", "order", "count", "cursor", "limit"}},
              {"GET", "/v1/runs/{run}", {kRead}, GetRun, {"at"}},
              {"GET",
               "/v1/runs/{run}/transcript",
               {kRead},
               GetTranscript,
               {"at", "format", "keep_tokens", "above_tokens", "offset", "limit", "full"}},
              {"GET",
               "/v1/runs/{run}/events",
               {kRead},
               GetRunEvents,
               {"after", "before", "order", "type", "call", "limit", "wait_ms", "mask"}},
              {"GET", "/v1/runs/{run}/events/{id}", {kRead}, GetEvent},
              {"GET", "/v1/runs/{run}/calls", {kRead}, GetCalls, {"at", "after", "limit"}},
              {"GET", "/v1/runs/{run}/calls/{call}", {kRead}, GetCall, {"mask"}},
              {"GET",
               "/v1/doubts",
               {kRead | kApprove},
               GetDoubts,
               {"tool", "prefix", "older_than_ms", "cursor", "limit"}},
              {"GET", "/v1/alerts", {kRead}, GetAlerts},
          },
      .tables = {{kInDoubt}},
      .start = StartRecovery,
      .before = CheckCallEvent,
      .after = CancelIfUnfinished,
      .changes = index::Changes<DoubtEntries, HasCallIn<CallState::maybe_done>>,
  };
  return kFeature;
}

}  // namespace oncelog::service
