#pragma once

#include <random>
#include <string>
#include <vector>

#include "tests/support/rig.h"

namespace oncelog::test {

// Drives the run "r" with whatever workers, people and time might do, sensible or not. Much of it
// is refused. The same seed gives the same history.
class RandomHistory {
 public:
  static constexpr const char* kPath = "/v1/runs/r";

  RandomHistory(Rig& rig, unsigned seed);
  void Step();

  bool spawns = true;  // Whether it makes children.

 private:
  struct Permission {
    std::string call;
    std::int64_t attempt = 0;
    Epoch epoch = 0;
  };

  std::size_t Below(std::size_t bound) { return random_() % bound; }
  std::string OneOf(std::initializer_list<std::string> choices) {
    return choices.begin()[Below(choices.size())];
  }
  std::string Content();
  std::string Intent();
  std::string Response();
  std::string ResponsePart(const std::string& format);
  std::string ClientCall(const std::string& n);
  std::vector<std::string> ProgramParts(const std::string& format);
  std::string Agent();

  Answer Append(const std::vector<std::string>& events, std::optional<Epoch> epoch = {});
  void Turn();
  void Permit(json::Value call);
  void Report();
  void Conclude(json::Value call);
  void Compact();
  void Disturb();
  void Decide(json::Value call);
  void Orchestrate(const Answer& view);
  void Program(const Answer& view);

  Rig& rig_;
  std::mt19937 random_;
  Epoch epoch_ = 0;
  int count_ = 0;
  std::vector<Permission> permissions_;
};

// How many seeds a property test tries: ONCELOG_SEEDS, or a few.
unsigned SeedCount();

}  // namespace oncelog::test
