#pragma once

#include <rocksdb/env.h>

#include <cstdint>
#include <memory>

#include "tests/simulation/dice.h"

namespace oncelog::test {

// A file system in memory that knows what has been synced. Thread-safe. After a power cut:
// - what was appended to a file since its last sync is cut off anywhere;
// - each overwrite since then is lost, torn or kept, whatever became of the others;
// - a directory is as it was at some moment since its own last sync. A file's sync is no help.
class Disk {
 public:
  enum class Fault : std::uint8_t {
    kNone,
    kPowerCut,  // Nothing changes any more. Reads go on, so whatever the process says still counts.
    kKill,      // The same, but what is not synced is still there, and still not synced, later.
    kIoError,   // Every change and sync fails.
    kBlip,      // One does.
    kNoSpace,   // Files cannot be made, grow or be synced.
  };
  // Syncs that report success and do nothing, to show that the checks notice.
  enum class Ignore : std::uint8_t { kNothing, kWalSyncs, kDirectorySyncs };

  explicit Disk(Dice dice, Ignore ignore = Ignore::kNothing);
  ~Disk();

  rocksdb::Env* env() const { return env_.get(); }

  // Lets so many changes and syncs pass, and strikes the next. A write is struck part-way.
  // It takes the place of a fault that has not struck yet.
  void Plan(Fault fault, std::size_t operations);
  // The fault that has struck, until Mend.
  Fault struck() const;
  // The changes and syncs so far.
  std::size_t operations() const;
  // Ends the fault. After a power cut, which needs all files closed, it forgets what was not
  // synced.
  // At `worst` none of that is left.
  void Mend(bool worst = false);

  // Whether any file has these bytes in it.
  bool Holds(std::string_view bytes) const;

  // While held, a WAL's sync is slow, so that requests pile up behind it.
  void Hold(bool held);

 private:
  class Files;
  const std::shared_ptr<Files> files_;
  const std::unique_ptr<rocksdb::Env> env_;
};

}  // namespace oncelog::test
