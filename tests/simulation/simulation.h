#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "tests/simulation/dice.h"
#include "tests/simulation/disk.h"
#include "tests/simulation/help_desk.h"
#include "tests/simulation/ledger.h"
#include "tests/simulation/office.h"
#include "tests/simulation/server.h"
#include "tests/simulation/worker.h"

namespace oncelog::test {

// How often each thing happened, by name.
using Tally = std::map<std::string, std::size_t>;

// Something taken out, to show that the checks notice.
struct Sabotage {
  Disk::Ignore ignore = Disk::Ignore::kNothing;
  bool seals_broken = false;
};

// One store from its making, through crashes, until its runs have ended. The seed gives the
// workload and the faults; the threads of the service and of RocksDB are not under its control.
class Simulation {
 public:
  Simulation(std::uint64_t seed, Tally& tally, Sabotage sabotage = {});

  // Kills and failing disks come on top of the power cuts. Throws a Violation.
  void Run(std::size_t power_cuts);

 private:
  // Starts the server and uses it until `fault` has struck. Returns what it was doing by then.
  std::string_view Live(Disk::Fault fault);
  void Start();
  void Check();
  void CheckAgainstReplay();
  std::vector<std::string> Views();
  // Every client sends one request, and all are under way together.
  void Round();
  void WorkUntilStruck();
  // Has the disk fail under the workers, and mends it.
  void Ail();
  void Finish();

  Dice dice_;
  Tally& tally_;
  Disk disk_;
  Bank bank_;
  Ledger ledger_;
  Office office_;
  HelpDesk desk_;
  std::vector<std::string> runs_;
  std::vector<Worker> workers_;
  Millis passed_ = 0;
  bool ailing_ = false;  // The store may not have got over a failure yet.
  std::unique_ptr<Server> server_;
};

}  // namespace oncelog::test
