#pragma once

#include <array>
#include <string>
#include <string_view>

#include "base/result.h"

// `oncelog demo`, and the two programs that it runs beside a server.
namespace oncelog::demo {

// The job: one mail to each.
inline constexpr std::array<std::string_view, 3> kRecipients = {
    "billing@example.com", "orders@example.com", "support@example.com"};

// Keeps the store in `data`, unless that is empty. Returns 1 if a mail was repeated or lost.
Result<int> Demo(const std::string& data, bool json);

// A mail service that counts what it sends, and drops no repeat. It has a sealing probe.
Result<int> MailService();

struct WorkerOptions {
  std::string mail_url;
  std::string log_url;  // Empty: a plain retry, which notes its progress in the file `run`.
  std::string run;
  // "before RECIPIENT" or "after RECIPIENT": the moment at which it says "stalled", and waits.
  std::string stall;
};
Result<int> Worker(const WorkerOptions& options);

}  // namespace oncelog::demo
