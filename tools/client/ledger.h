#pragma once

#include <deque>
#include <mutex>
#include <set>

#include "base/io/descriptor.h"
#include "tools/client/api.h"

namespace oncelog::client {

// A call's view. With `execute`, it lets one attempt run.
struct Permit {
  std::string view;
  std::uint64_t epoch = 0;
  json::Value operator[](std::string_view name) const { return json::Value(view)[name]; }
};

// Whether the ledger that made the call's latest attempt is still there, on this machine.
bool IsAttended(json::Value call);

// The same for calls of one tool whose inputs are equal by value.
std::string ActionOf(json::Value tool, json::Value input);

// Tries again, for up to `outage_ms`, while the error is one that `passes`.
template <class Attempt>
auto Persistently(const Attempt& attempt, Millis outage_ms, bool (*passes)(const Error&)) {
  return Retry(attempt, [passes, deadline = After(outage_ms)](const Error& error, int earlier) {
    if (passes(error) && error.code == Code::kFenced && earlier == 0) return true;
    if (!passes(error) || After(0) > deadline) return false;
    Sleep(100);
    return true;
  });
}

// For one that guards another program's tools: its side of a run, which is the lease, asking, and
// reporting. The ledgers of one worker share the lease, and each reports the running calls of one
// that has ended as unknown. What cannot be appended is kept, and goes in before anything more is
// asked. Thread-safe; all of it blocks.
class Ledger {
 public:
  static constexpr Millis kKeepEveryMs = 5'000;
  // Long enough for a restart of the server, and well short of a client's time-out.
  static constexpr Millis kOutageMs = 5'000;

  struct Wish {
    json::Value tool;
    json::Value input;
    std::string_view repeat = {};
    json::Value meta = {};
    std::string id = NewId();  // That of an earlier call asks for that one.
    bool adopt = true;
    Millis outage_ms = kOutageMs;
  };

  Ledger(std::string url, const std::string& run, std::string worker);

  Result<Permit> Ask(const Wish& wish);
  // kFenced if the lease that gave it has ended.
  Result<void> Confirm(const Permit& permit) const;
  // `value` is JSON, or empty.
  void Report(const Permit& permit, std::string_view outcome, const std::string& value,
              std::string_view content = "");
  void Deliver(json::Value call) { Append("tool.delivered", json::ObjectOf("call", call)); }
  void Append(std::string type, std::string data);
  // Whether the call's latest attempt is this ledger's.
  bool Made(json::Value call) const;

  // Gets the lease the first time, and then renews it.
  void Keep();
  // Its calls that are still running are then in doubt.
  void Release();

 private:
  Result<std::string> Post(std::string_view route, const std::string& body) const;
  Result<Permit> AskOnce(const Wish& wish);
  // Gives up the oldest doubt, whose twins then wait for approval. False if there is none.
  bool MakeRoom();
  // These need `mutex_`.
  Result<std::uint64_t> Lease();
  Result<void> Flush();
  Result<void> Sweep(bool leaving);
  // Whether nobody will report on the call, and so this has.
  bool ReportIfLeft(json::Value call, bool leaving = false);

  const std::string url_;
  const std::string path_;
  const std::string worker_;
  const std::string id_ = NewId();  // Each of its attempts' ids begins with this.
  const Descriptor presence_;
  std::mutex mutex_;
  std::uint64_t epoch_ = 0;
  bool had_lease_ = false;
  std::set<std::string> unheard_;  // The attempts' ids of requests that may have got a permission.
  std::deque<NewEvent> owed_;      // An epoch of 0 stands for the present lease's.
};

}  // namespace oncelog::client
