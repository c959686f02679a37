#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tests/simulation/dice.h"
#include "tests/simulation/ledger.h"
#include "tests/support/rig.h"

namespace oncelog::test {

// The tool. It pays as often as it is asked, even under one key, unless a probe has sealed that.
class Bank {
 public:
  explicit Bank(bool keeps_seals) : keeps_seals_(keeps_seals) {}

  // Takes a call's view. False if it refused. Throws a Violation if the payment was made before.
  bool Pay(json::Value call);
  // The request arrives only just after the next probe of its key has looked.
  void Delay(json::Value call);
  // The answer for `recover`.
  std::string Probe(json::Value call);

  // Each as the input of its call.
  const std::set<std::string>& payments() const { return payments_; }

 private:
  const bool keeps_seals_;
  std::set<std::string> payments_;
  std::set<std::string> paid_keys_;
  std::map<std::string, std::int64_t> sealed_through_;
  std::map<std::string, std::string> late_;
};

// The input of a run's call. It follows from the step, so a log that forgets a call pays twice.
std::string Payment(const std::string& run, Step step);

struct Request {
  std::string method;
  std::string target;
  std::string body = {};
};

// A client that pays again and again, one request at a time, as the docs tell it to. It is slow and
// unlucky: it sleeps on its permissions, loses replies, and takes the run from its rival.
class Worker {
 public:
  Worker(std::string run, std::string name, Dice dice, Bank& bank, Ledger& ledger);

  // What it sends now, if anything: the same again until it has taken an answer.
  std::optional<Request> Next();
  // Takes the answer to that, unless it was a 5xx.
  void Take(const Answer& answer);
  // Its process starts again, and knows nothing.
  void Die();
  // From now on it begins no payment. If it `leads`, it sees the open ones through and ends the
  // run.
  void WindDown(bool leads) { goal_ = leads ? Goal::kEnd : Goal::kLeave; }
  bool finished() const;

 private:
  enum class Goal : std::uint8_t { kPay, kEnd, kLeave };
  enum class Kind : std::uint8_t { kResume, kView, kLateResults, kAppend, kAsk, kRecover };
  struct Pending {
    Kind kind;
    Request request;
  };

  std::optional<Pending> Decide();
  Pending Act(json::Value view);
  Pending UsePermission();
  Pending Turn(Step step);
  Pending Notes();
  Pending Ask(const std::string& call, const std::string& input);
  Pending Append(const std::vector<std::string>& events, Epoch epoch);
  Pending Post(Kind kind, std::string_view route, std::string body) const;
  void TakeAppended(json::Value sent, const Answer& answer);
  std::string NewId() { return fmt::format("{}-{}", name_, ++ids_); }

  const std::string run_;
  const std::string name_;
  Dice dice_;
  Bank& bank_;
  Ledger& ledger_;
  Goal goal_ = Goal::kPay;
  std::size_t ids_ = 0;
  bool ended_ = false;

  std::optional<Pending> pending_;
  Epoch epoch_ = 0;
  std::string view_;  // Of the run, if it has done nothing since.
  std::int64_t viewed_version_ = 0;
  std::string permission_;  // The view of a call that it may run.
};

}  // namespace oncelog::test
