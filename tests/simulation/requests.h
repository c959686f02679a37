#pragma once

#include "tests/simulation/ledger.h"

namespace oncelog::test {

// A 5xx, which ends a workload's step where it stands, as a crash of the worker would.
struct Interrupted {};

inline Answer Must(Rig& rig, const std::string& method, const std::string& target,
                   const std::string& body = "") {
  Answer answer = rig.Send(method, target, body);
  if (answer.status >= 500) throw Interrupted();
  Require(answer.status < 300, "{} {} {} got {}", method, target, body, answer.body);
  return answer;
}

}  // namespace oncelog::test
