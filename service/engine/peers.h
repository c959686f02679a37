#pragma once

#include <functional>
#include <memory>

#include "service/engine/feature.h"

namespace oncelog::service {

// What is known of a cached run as an operation begins.
enum class Freshness : std::uint8_t {
  kSure,   // Nobody else writes.
  kAsked,  // It has just been compared with the store, and may be overtaken.
  kHoped,  // It is likely the latest, and its ids new. The store checks both as it writes.
};

// All that depends on whether other servers write to the store. Thread-safe.
class Peers {
 public:
  // The form that suits the engine's log. `engine` must outlive it.
  static std::unique_ptr<Peers> For(Engine& engine);
  virtual ~Peers() = default;

  virtual unsigned request_threads() const = 0;
  virtual Freshness freshness(log::Wait wait) const = 0;
  // How often to look for index entries that no event announced.
  virtual Millis look_again_ms() const = 0;
  // Adds its jobs and listeners.
  virtual void Start() {}

  // The time left to the open lease; not above 0 once it has run out.
  virtual Result<Millis> LeaseLeft(Transaction& transaction) = 0;
  // Gives the lease its full time and `extra_ms`, where the other servers see it.
  virtual Result<void> ShareLease(Transaction&, Epoch, Millis /*extra_ms*/) { return {}; }
  virtual void ForgetLease(Transaction&) {}

  // Whether `is_first` holds, and no other server can conclude the same for that key before the
  // transaction is written. A lone server keeps its own requests apart, and asks nothing.
  virtual Result<bool> IsFirst(Transaction&, const std::string& /*key*/,
                               const std::function<Result<bool>()>& /*is_first*/) {
    return true;
  }

  // The rest block.
  // Returns once the engine's listeners have been told of all that any server had acknowledged.
  virtual Result<void> Hear() { return {}; }
  // The same, and shows the watchdog those runs.
  virtual Result<void> Review() { return {}; }
  // Only for Freshness::kAsked.
  virtual Result<log::Head> HeadOf(std::string_view /*run*/) { return log::Head(); }
  // Log::Erase, if the run's last event is run.erased.
  virtual Result<void> Erase(const std::string& run, const std::vector<std::string>& entries) = 0;
};

// Whether an event of that type can change a run's lease, doubts, alerts or work.
inline bool MayNeedAttention(std::string_view type) {
  return !type.starts_with("x.") && type != "model.output" && type != "stream.text";
}

}  // namespace oncelog::service
