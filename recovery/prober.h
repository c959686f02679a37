#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/async.h"
#include "base/clock.h"
#include "recovery/decision.h"
#include "recovery/tools.h"

namespace oncelog::recovery {

// One probe to send.
struct Question {
  Step step = 0;
  std::string tool;
  std::string call;
  std::string key;
  std::uint64_t attempt = 0;
  std::string body;  // {"run","call","tool","input","key","attempt"}
};

// Asks tools by HTTP, HTTPS or a command, on a thread of its own. Thread-safe.
class Prober {
 public:
  // Both must outlive it.
  Prober(const LiveTools& tools, const Clock& clock);
  // No Ask may be under way.
  ~Prober();

  // Asks all side by side, and has a finding for each, in order. Each waits up to its tool's
  // probe_timeout_ms for a place, and as long again for its answer. One that got no place has no
  // `sent_at`, and says nothing. Whatever else is not a proper answer in time is `unknown`.
  asio::awaitable<std::vector<Finding>> Ask(std::vector<Question> questions);

 private:
  class Asker;
  std::unique_ptr<Asker> asker_;
};

}  // namespace oncelog::recovery
