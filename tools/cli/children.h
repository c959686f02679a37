#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/process.h"

// What the demo and the benchmark need to run copies of this program.
namespace oncelog::cli {

// Starts this program with `arguments`. The child ends if we do, and logs only errors.
Result<std::unique_ptr<Process>> StartSelf(std::vector<std::string> arguments);

struct Listener {
  std::unique_ptr<Process> process;
  std::string url;
};

// The same, for a command that prints "listening on URL" when it is ready.
Result<Listener> StartListener(std::vector<std::string> arguments);

// What a child that StartSelf started calls first.
void BecomeChild();

}  // namespace oncelog::cli
