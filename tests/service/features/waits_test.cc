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

TEST_F(Waits, AWorkerThatDiesOrRaisesBesideOneIsReplaced) {
  Begin();
  Wait("reply", R"({"signal":"reply"})");
  rig_.Wait(2 * kLeaseTtlMsMax);
  rig_.Wait(1000);
  ASSERT_TRUE(Claim());
  rig_.Post(path_ + "/lease", json::ObjectOf("epoch", epoch_, "release", true, "error", "A bug"));
  rig_.Wait(1000);
  ASSERT_TRUE(Claim());
  Release();
  rig_.Wait(60'000);
  EXPECT_FALSE(Claim());
}

TEST_F(Waits, WhatOneCameToStands) {
  Begin();
  Append("signal.sent", R"({"signal":"go"})");
  Wait("go", R"({"signal":"go"})");
  Release();
  EXPECT_EQ(
      Append("tool.settled", R"({"call":"go","attempt":0,"outcome":"done","value":1})").code(),
      "wrong_state");
}

TEST_F(Waits, AParentIsNotOverdueWhileItsChildSleeps) {
  Begin();
  Append("tool.intent", R"({"tool":"delegate","input":{}})", epoch_, "child");
  ASSERT_EQ(
      rig_.Post(path_ + "/calls/child/child", json::ObjectOf("epoch", epoch_, "content", "Go"))
          .status,
      200);
  Release();
  ASSERT_TRUE(Claim());
  Wait("nap", R"({"ms":86400000})");
  Release();
  rig_.Wait(3'600'000);
  EXPECT_EQ(rig_.Get("/v1/alerts")["alerts"].text(), "[]");
}

TEST_F(Waits, AForkHasItsOriginsInput) {
  Begin();
  EXPECT_EQ(rig_.Post(path_ + "/fork", R"({"run":"fork"})")["input"].Integer(), 41);
  EXPECT_EQ(rig_.Post("/v1/runs/fork/fork", R"({"run":"again"})")["input"].Integer(), 41);
}

TEST_F(Waits, ARetryIsOfferedThoughAnEarlierOneNeedsAPerson) {
  Begin();
  Ask("unsafe");
  Ask("keyed", R"("repeat":"keyed")");
  Append("tool.result",
         R"({"call":"unsafe","attempt":1,"outcome":"unknown","retry":{"first_ms":600}})", epoch_);
  Append("tool.result",
         R"({"call":"keyed","attempt":1,"outcome":"unknown","retry":{},"retry_after_ms":9000})",
         epoch_);
  Release();
  rig_.Wait(8000);
  EXPECT_FALSE(Claim());
  rig_.Wait(4000);
  EXPECT_TRUE(Claim());
}

TEST_F(Waits, AValueIsNotSuppliedOnceTheProgramHasGoneOnWithout) {
  Begin();
  const auto supply = [&](std::string_view call, int attempt) {
    return Append("tool.settled",
                  json::ObjectOf("call", call, "attempt", attempt, "outcome", "done", "value", 7))
        .status;
  };
  for (const char* call : {"first", "second"}) {
    Ask(call);
    Report(call, "unknown");
    Append("tool.settled", json::ObjectOf("call", call, "attempt", 1, "outcome", "done"));
  }
  EXPECT_EQ(supply("second", 1), 409);
  Release();
  EXPECT_EQ(supply("first", 1), 409);
  EXPECT_EQ(supply("second", 7), 409);
  EXPECT_EQ(supply("second", 1), 200);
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
