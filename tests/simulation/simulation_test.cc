// The service on a disk that loses power, fails and fills up.
#include "tests/simulation/simulation.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "base/text.h"

namespace oncelog::test {
namespace {

using testing::Contains;
using testing::HasSubstr;

constexpr std::size_t kPowerCutsPerSeed = 10;

std::uint64_t Setting(const char* name, std::uint64_t otherwise) {
  const char* given = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return given != nullptr ? ParseCount(given).value() : otherwise;
}

// Empty if every promise was kept.
std::string Simulate(std::uint64_t seed, Tally& tally, Sabotage sabotage = {}) {
  try {
    Simulation(seed, tally, sabotage).Run(kPowerCutsPerSeed);
    return "";
  } catch (const Violation& violation) {
    return violation.what();
  }
}

std::string replay;

// For a failed assertion, of ours or of RocksDB's.
void PrintReplay(int /*signal*/) {
  if (write(STDERR_FILENO, replay.data(), replay.size()) < 0) _exit(1);
}

TEST(PowerCuts, BreakNoPromise) {
  const std::uint64_t first = Setting("ONCELOG_FIRST_SEED", 1);
  const std::uint64_t points = Setting("ONCELOG_CRASH_POINTS", 300);
  Tally tally;
  const auto before = std::signal(SIGABRT, PrintReplay);
  for (std::uint64_t seed = first; (seed - first) * kPowerCutsPerSeed < points; ++seed) {
    // Threads can move a fault by a few operations, hence the repeats.
    replay = fmt::format(
        "\nTo replay: ONCELOG_FIRST_SEED={} ONCELOG_CRASH_POINTS={} {} "
        "--gtest_filter=PowerCuts.BreakNoPromise --gtest_repeat=50 --gtest_break_on_failure\n",
        seed, kPowerCutsPerSeed, std::filesystem::read_symlink("/proc/self/exe").native());
    const std::string violation = Simulate(seed, tally);
    if (violation.empty()) continue;
    ADD_FAILURE() << violation << replay;
    break;
  }
  std::signal(SIGABRT, before);
  for (const auto& [what, count] : tally) fmt::print("{:>9} {}\n", count, what);
  if (points < 300 || HasFailure()) return;
  for (const char* what :
       {"power cuts while opening", "power cuts while working", "power cuts while closing", "kills",
        "payments that took several attempts", "requests sent again after a 5xx", "retries",
        "firings", "children", "reminders", "tickets answered", "tickets cancelled"}) {
    EXPECT_GT(tally[what], 0U) << what;
  }
}

// A seed makes its store only once, so few of them strike there.
TEST(PowerCuts, SpareAStoreWhoseMakingWasCutShortAtAnyPoint) {
  for (const Disk::Fault fault : {Disk::Fault::kPowerCut, Disk::Fault::kKill}) {
    for (std::size_t operations = 0;; ++operations) {
      SCOPED_TRACE(fmt::format("fault {} at operation {}", static_cast<int>(fault), operations));
      Disk disk{Dice(operations)};
      disk.Plan(fault, operations);
      (void)Server::Start(disk);
      if (disk.struck() == Disk::Fault::kNone) break;
      disk.Mend();
      auto server = Server::Start(disk);
      ASSERT_TRUE(server) << server.error().message;
      ASSERT_EQ((*server)->rig().Post("/v1/runs/r/resume", R"({"worker":"w"})").status, 200U);
      disk.Plan(Disk::Fault::kPowerCut, 0);
      server->reset();
      disk.Mend(/*worst=*/true);
      server = Server::Start(disk);
      ASSERT_TRUE(server) << server.error().message;
      EXPECT_EQ((*server)->rig().Get("/v1/runs/r")["version"].Integer(), 1);
    }
  }
}

TEST(PowerCuts, LeaveAnErasureUndoneOrHaveItFinished) {
  const auto note = [](std::string_view text) {
    return BatchJson({EventJson("x.note", fmt::format(R"({{"text":"{}"}})", text))});
  };
  for (const Disk::Fault fault : {Disk::Fault::kPowerCut, Disk::Fault::kKill}) {
    for (std::size_t operations = 0;; ++operations) {
      SCOPED_TRACE(fmt::format("fault {} at operation {}", static_cast<int>(fault), operations));
      Disk disk{Dice(operations)};
      auto server = Server::Start(disk).value();
      ASSERT_EQ(server->rig().Post("/v1/runs/r/events", note("Qx7-kV9z!Lp2")).status, 200U);
      server.reset();  // So that one secret is in a table file, and one in the WAL.
      server = Server::Start(disk).value();
      ASSERT_EQ(server->rig().Post("/v1/runs/r/events", note("Wm4+hT1y?Bn8")).status, 200U);
      ASSERT_EQ(server->rig().Post("/v1/runs/other/events", note("kept")).status, 200U);
      ASSERT_TRUE(disk.Holds("Qx7-kV9z!Lp2") && disk.Holds("Wm4+hT1y?Bn8"));

      disk.Plan(fault, operations);
      const bool returned =
          server->rig().Post("/v1/runs/r/erase", R"({"reason":"asked"})").status == 200;
      const bool struck = disk.struck() != Disk::Fault::kNone;
      if (!struck) disk.Plan(fault, 0);
      server.reset();
      disk.Mend();
      EXPECT_FALSE(returned && (disk.Holds("Qx7-kV9z!Lp2") || disk.Holds("Wm4+hT1y?Bn8")));

      auto restarted = Server::Start(disk);
      ASSERT_TRUE(restarted) << restarted.error().message;
      Rig& rig = (*restarted)->rig();
      const Answer run = rig.Get("/v1/runs/r");
      EXPECT_TRUE(run.status == 410 || (!returned && run["version"].Integer() == 2)) << run.body;
      EXPECT_EQ(disk.Holds("Qx7-kV9z!Lp2") || disk.Holds("Wm4+hT1y?Bn8"), run.status != 410);
      EXPECT_EQ(rig.Get("/v1/runs/other")["version"].Integer(), 1);
      EXPECT_TRUE(rig.Post("/v1/verify", "{}")["ok"].is_true());
      if (!struck) break;
    }
  }
}

// What the first seeds say, up to the first that says `wanted`.
std::vector<std::string> Violations(Sabotage sabotage, std::string_view wanted) {
  Tally tally;
  std::vector<std::string> violations;
  for (std::uint64_t seed = 1; seed <= 50; ++seed) {
    violations.push_back(Simulate(seed, tally, sabotage));
    if (violations.back().find(wanted) != std::string::npos) break;
  }
  return violations;
}

TEST(TheChecksFail, WithoutTheSyncOfTheWal) {
  // Where the high-water mark survives, the store notices the loss first, and does not open.
  EXPECT_THAT(Violations({.ignore = Disk::Ignore::kWalSyncs}, "acknowledged event"),
              Contains(HasSubstr("acknowledged event")));
}

TEST(TheChecksFail, WithoutTheSyncsOfDirectories) {
  EXPECT_THAT(Violations({.ignore = Disk::Ignore::kDirectorySyncs}, "acknowledged event"),
              Contains(HasSubstr("acknowledged event")));
}

TEST(TheChecksFail, WithAToolThatBreaksItsSeals) {
  EXPECT_THAT(Violations({.seals_broken = true}, "made twice"), Contains(HasSubstr("made twice")));
}

struct Ailment {
  Disk::Fault fault;
  std::size_t operations;
  unsigned status;
  const char* code;
  const char* name;
};

class AFailingDisk : public testing::TestWithParam<Ailment> {};

TEST_P(AFailingDisk, PermitsNoToolAndLosesNothingAndWritesComeBack) {
  const Ailment& ailment = GetParam();
  Disk disk{Dice(1)};
  auto server = Server::Start(disk).value();
  Rig& rig = server->rig();
  ASSERT_EQ(rig.Post("/v1/runs/r/resume", R"({"worker":"w"})").status, 200U);
  for (int i = 0; i < 10; ++i) {
    ASSERT_EQ(rig.Post("/v1/runs/r/events", BatchJson({EventJson("x.note", "{}")})).status, 200U);
  }
  const auto reads = [&] {
    std::vector<std::string> bodies;
    for (const char* target : {"/v1/runs/r", "/v1/runs/r/events", "/v1/runs/r/calls", "/v1/runs",
                               "/v1/runs/r/transcript", "/v1/events"}) {
      bodies.push_back(MustGet(server->rig(), target));
    }
    return bodies;
  };
  const std::vector<std::string> before = reads();

  disk.Plan(ailment.fault, ailment.operations);
  const std::string ask = R"({"epoch":1,"id":"c","attempt_id":"a","tool":"pay","input":{}})";
  for (int i = 0; i < 3; ++i) {
    const Answer refused = rig.Post("/v1/runs/r/calls", ask);
    EXPECT_EQ(refused.status, ailment.status);
    EXPECT_EQ(refused.code(), ailment.code);
    EXPECT_FALSE(refused["execute"]);
    EXPECT_EQ(reads(), before);
  }

  disk.Mend();
  Answer asked;
  ASSERT_TRUE(Eventually([&] {
    MustGet(rig, "/v1/runs/r/events");
    asked = rig.Post("/v1/runs/r/calls", ask);
    return asked.status != ailment.status;
  }));
  EXPECT_TRUE(asked["execute"].is_true()) << asked.body;
  EXPECT_EQ(asked["attempt"].Integer(), 1);
  EXPECT_EQ(rig.Get("/v1/runs/r")["version"].Integer(), 13);

  const std::vector<std::string> after = reads();
  disk.Plan(Disk::Fault::kPowerCut, 0);
  server.reset();
  ASSERT_EQ(disk.struck(), Disk::Fault::kPowerCut);
  disk.Mend();
  server = Server::Start(disk).value();
  EXPECT_EQ(reads(), after);
}

INSTANTIATE_TEST_SUITE_P(
    , AFailingDisk,
    testing::Values(Ailment{Disk::Fault::kNoSpace, 0, 507, "disk_full", "FullInAWrite"},
                    Ailment{Disk::Fault::kNoSpace, 1, 507, "disk_full", "FullInASync"},
                    Ailment{Disk::Fault::kIoError, 0, 503, "outcome_unknown", "BrokenInAWrite"},
                    Ailment{Disk::Fault::kIoError, 1, 503, "outcome_unknown", "BrokenInASync"}),
    [](const auto& instance) { return instance.param.name; });

}  // namespace
}  // namespace oncelog::test
