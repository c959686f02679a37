#pragma once

#include <map>
#include <set>
#include <string>

#include "tests/simulation/dice.h"
#include "tests/support/rig.h"

namespace oncelog::test {

// A workload of programs. Each ticket is started, streams a greeting, waits for two replies and
// sleeps; some are cancelled, and apologise. Whoever is unsure of a request sends it again.
class HelpDesk {
 public:
  explicit HelpDesk(Dice dice) : dice_(dice) {}

  void Step(Rig& rig);
  // Sees all tickets through. Throws a Violation unless every replay agreed, and each signal,
  // cancel and greeting counted exactly once.
  void Finish(Rig& rig, std::map<std::string, std::size_t>& tally);

 private:
  struct Ticket {
    std::size_t told = 0;  // Of its start, its two replies and perhaps its cancel.
    std::map<std::string, std::string> heard = {};  // By step, what the first pass was given.
  };

  // Sends the ticket what comes next. False if it has had all.
  static bool Tell(Rig& rig, std::size_t number, Ticket& ticket);
  // False if there was nothing to do.
  bool Work(Rig& rig);
  void Replay(Rig& rig, const std::string& path, Epoch epoch, Ticket& ticket);
  // "", if the step has to wait.
  std::string Take(Rig& rig, const std::string& path, Epoch epoch, const char* step,
                   const char* wait);

  Dice dice_;
  std::vector<Ticket> tickets_;
  std::size_t ids_ = 0;
};

}  // namespace oncelog::test
