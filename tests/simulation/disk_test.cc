// The simulated disk loses what it may, and no more.
#include "tests/simulation/disk.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <set>

namespace oncelog::test {
namespace {

using testing::UnorderedElementsAre;

void Must(const rocksdb::Status& status) { ASSERT_TRUE(status.ok()) << status.ToString(); }

void SyncRoot(rocksdb::Env& env) {
  std::unique_ptr<rocksdb::Directory> root;
  Must(env.NewDirectory("/", &root));
  Must(root->Fsync());
}

// What many power cuts leave, each after `change` to a disk that has the file "a" with "old" in it.
std::set<std::string> Remains(const std::function<void(rocksdb::Env&)>& change) {
  std::set<std::string> remains;
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    Disk disk{Dice(seed)};
    rocksdb::Env& env = *disk.env();
    Must(rocksdb::WriteStringToFile(&env, "old", "/a", true));
    SyncRoot(env);
    change(env);
    disk.Plan(Disk::Fault::kPowerCut, 0);
    EXPECT_FALSE(env.CreateDir("/late").ok());
    disk.Mend();
    std::vector<std::string> names;
    Must(env.GetChildren("/", &names));
    std::string files;
    for (const std::string& name : names) {
      std::string bytes;
      Must(rocksdb::ReadFileToString(&env, "/" + name, &bytes));
      files.append(name).append("=").append(bytes).append(";");
    }
    remains.insert(files);
  }
  return remains;
}

TEST(SimulatedDisk, CutsAnUnsyncedTailAnywhere) {
  const auto append = [](rocksdb::Env& env) {
    std::unique_ptr<rocksdb::WritableFile> file;
    Must(env.ReopenWritableFile("/a", &file, {}));
    Must(file->Append("er"));
    Must(file->Close());
  };
  EXPECT_THAT(Remains(append), UnorderedElementsAre("a=old;", "a=olde;", "a=older;"));
}

TEST(SimulatedDisk, LosesOrTearsAnUnsyncedOverwrite) {
  const auto overwrite = [](rocksdb::Env& env) {
    std::unique_ptr<rocksdb::RandomRWFile> file;
    Must(env.NewRandomRWFile("/a", &file, {}));
    Must(file->Write(2, "w"));
    Must(file->Sync());
    Must(file->Write(0, "ne"));
  };
  EXPECT_THAT(Remains(overwrite), UnorderedElementsAre("a=olw;", "a=nlw;", "a=new;"));
}

TEST(SimulatedDisk, UndoesChangesToADirectoryUntilThatIsSynced) {
  const auto replace = [](rocksdb::Env& env) {
    Must(rocksdb::WriteStringToFile(&env, "new", "/b", true));
    Must(env.RenameFile("/b", "/c"));
    Must(env.DeleteFile("/a"));
  };
  EXPECT_THAT(Remains(replace),
              UnorderedElementsAre("a=old;", "a=old;b=new;", "a=old;c=new;", "c=new;"));
  const auto synced = [&](rocksdb::Env& env) {
    replace(env);
    SyncRoot(env);
  };
  EXPECT_THAT(Remains(synced), UnorderedElementsAre("c=new;"));
}

}  // namespace
}  // namespace oncelog::test
