#pragma once

#include "service/engine/exchange.h"

// Beginning, renewing and ending leases. The watchdog keeps their time; the events keep them safe.
namespace oncelog::service {

// Time for recovery's findings to be written, on top of the probes' own.
inline constexpr Millis kRecordingMs = 5'000;

struct ResumeRequest {
  std::string worker;
  std::string id;
  Millis ttl_ms = 0;
  bool take_over = false;
  bool share = false;    // An open lease of the same worker will do.
  bool claimed = false;  // By a claim, and not by a resume.
};
ResumeRequest ReadResume(Fields& fields);

// The lease's epoch, or 0 if the run has ended.
Result<Epoch> BeginLease(Transaction& transaction, const ResumeRequest& request);
// Ends the open lease if its time has run out.
Result<void> ExpireLease(Transaction& transaction);
// Renews or releases it.
Async<std::string> PostLease(Exchange& exchange);

}  // namespace oncelog::service
