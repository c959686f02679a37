#pragma once

#include <mutex>
#include <set>

#include "service/engine/engine.h"

// What needs a person, and from when.
namespace oncelog::service {

struct Matter {
  std::string id;         // The same at every server, and after every restart.
  std::string_view type;  // One of kMatterTypes.
  std::string run;
  Millis since = 0;
  Millis due = 0;  // Until then it may well end by itself.
  std::string call = {};
  std::string tool = {};
  fb::AlertKind kind = fb::AlertKind::none;
  std::string trigger = {};
};

// The matter of a run.ended, if that is one.
std::optional<Matter> MatterOfEnd(const Event& event);

// The doubts, approvals and alerts that stand. It reads only the runs that have changed.
class Matters {
 public:
  // Call it before the engine begins.
  explicit Matters(Engine& engine);

  // The rest are for one thread, which may block.
  // Until it is on, it costs nothing. Turning it on, even again, has it read all runs anew.
  void Turn(bool on);
  Result<void> Refresh();
  // They last until the next Refresh.
  std::vector<const Matter*> All() const;

 private:
  Result<void> Reload(const std::string& run);
  Result<bool> MayHaveAny(const std::string& run) const;
  void NoteChanged(std::string_view run);

  Engine& engine_;
  std::atomic<bool> on_ = false;
  std::mutex mutex_;
  std::set<std::string, std::less<>> changed_;  // An empty run stands for any.
  std::map<std::string, std::vector<Matter>> by_run_;
};

}  // namespace oncelog::service
