#include <gmock/gmock.h>

#include "tests/support/program.h"

namespace oncelog::test {
namespace {

using Waits = ProgramTest;
constexpr Millis kDay = 86'400'000;

TEST_F(Waits, ARunIsStartedOnceAndOfferedWithItsInput) {
  Begin();
  EXPECT_EQ(View()["input"].Integer(), 41);
  EXPECT_EQ(rig_.Get(path_ + "/transcript")["messages"].text(), "[]");
  Release();
  EXPECT_TRUE(Append("run.started", R"({"input":41})", 0, "run:started")["events"]
                  .At("/0/duplicate")
                  .is_true());
  EXPECT_EQ(Append("run.started", R"({"input":42})", 0, "run:started").code(), "id_conflict");
  EXPECT_EQ(Append("run.started", "{}").code(), "wrong_state");
  EXPECT_FALSE(Claim());
}

TEST_F(Waits, ASleepKeepsItsFirstDeadlineAndNeedsNoWorkerAndNoWatching) {
  Begin();
  const Answer first = Wait("pause", json::ObjectOf("ms", 3 * kDay));
  EXPECT_EQ(first["wait"]["until"].String(), FormatTime(rig_.clock->Now() + 3 * kDay));
  rig_.Wait(1000);
  EXPECT_EQ(Wait("pause", R"({"ms":1})").body, first.body);
  Release();
  rig_.Restart(/*reindex=*/true);
  rig_.tap.events_read = 0;
  rig_.Wait(3 * kDay - 1001);
  EXPECT_EQ(rig_.tap.events_read, 0);
  EXPECT_FALSE(Claim());
  EXPECT_EQ(rig_.Get("/v1/alerts")["alerts"].text(), "[]");
  rig_.Wait(1);
  ASSERT_TRUE(Claim());
  EXPECT_EQ(Wait("pause", R"({"ms":1})")["wait"]["woke"].String(), "time");
  Release();
  EXPECT_FALSE(Claim());
}

TEST_F(Waits, SignalsAreKeptAndEachIsTakenOnceInOrder) {
  EXPECT_EQ(Signal("reply", 0).code(), "no_such_run");
  Begin();
  Signal("other", 9);
  for (const int value : {1, 1, 2}) Signal("reply", value, fmt::format("signal:{}", value));
  EXPECT_EQ(View()["signals"].Integer(), 3);
  rig_.Restart();
  for (int replay = 0; replay < 2; ++replay) {
    EXPECT_EQ(Wait("a", R"({"signal":"reply","ms":0})")["value"].Integer(), 1);
    EXPECT_EQ(Wait("b", R"({"signal":"reply"})")["value"].Integer(), 2);
    EXPECT_EQ(Wait("c", R"({"signal":"reply"})")["next"].String(), "wait_signal");
  }
  Wait("d", R"({"signal":"reply"})");
  Release();
  EXPECT_FALSE(Claim()) << "its worker has heard of all that has ended";
  Signal("reply", 3);
  EXPECT_EQ(Call("c")["value"].Integer(), 3);
  EXPECT_EQ(Call("d")["next"].String(), "wait_signal");
  EXPECT_TRUE(Claim()) << "though another step still waits";
}

TEST_F(Waits, ASignalAtTheDeadlineIsTooLateEvenBeforeTheTimerHasLooked) {
  Begin();
  Wait("early", R"({"signal":"a","ms":1000})");
  Wait("late", R"({"signal":"b","ms":1000})");
  rig_.clock->Pass(999);
  Signal("a", 1);
  rig_.clock->Pass(1);
  Signal("b", 2);
  EXPECT_EQ(Call("early")["wait"]["woke"].String(), "signal");
  EXPECT_EQ(Call("late")["wait"]["woke"].String(), "time");
  EXPECT_EQ(Wait("next", R"({"signal":"b"})")["value"].Integer(), 2);
}

TEST_F(Waits, OneThatEndsJustBeforeTheReleaseBringsTheRunBack) {
  Begin();
  Wait("a", R"({"signal":"reply"})");
  Signal("reply", 1);
  Release();
  EXPECT_TRUE(Claim());
}

TEST_F(Waits, AModelReadsWhatItsWaitCameTo) {
  Begin();
  Append("user.message", R"({"content":"Ask them."})");
  Append("model.request", "{}", epoch_);
  Append("tool.intent", R"({"tool":"send","input":"m"})", epoch_, "m");
  Append("model.done", R"({"stop":"tools"})", epoch_);
  EXPECT_EQ(Ask("m", R"("wait":{"signal":"reply","ms":500})")["next"].String(), "wait_signal");
  EXPECT_EQ(Append("tool.call", R"({"call":"m"})", epoch_).code(), "not_callable");
  rig_.Wait(500);
  EXPECT_THAT(rig_.Get(path_ + "/transcript").body, testing::HasSubstr("No signal came in time."));
  EXPECT_EQ(View()["cursor"]["next"].String(), "call_model");
}

TEST_F(Waits, AWrongOneIsRefusedAndLeavesNothing) {
  Begin();
  for (const char* wait :
       {"{}", R"({"ms":-1})", R"({"ms":1,"until":"2030-01-01T00:00:00Z"})", R"({"secs":1})", "5"})
    EXPECT_EQ(Wait("a", wait).code(), "invalid") << wait;
  EXPECT_EQ(Append("signal.sent", R"({"signal":"a","vlaue":1})").code(), "invalid");
  EXPECT_EQ(View()["cursor"]["step"].Integer(), 0);
  EXPECT_EQ(Wait("past", R"({"until":"1960-01-01T00:00:00Z"})")["state"].String(), "done");
}

}  // namespace
}  // namespace oncelog::test
