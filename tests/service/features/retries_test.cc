// Retries, and a worker's probes in a pool, on a clock that the tests step.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/json_writer.h"
#include "tests/support/rig.h"

namespace oncelog::test {
namespace {

using json::ObjectOf;
using json::Value;
using testing::AllOf;
using testing::Ge;
using testing::Le;

class Retries : public testing::Test {
 protected:
  void SetUp() override { Resume(); }

  void Resume() {
    epoch_ = rig_.Post("/v1/runs/r/resume",
                       R"({"worker":"w","ttl_ms":86400000,"take_over":true})")["epoch"]
                 .Integer()
                 .value_or(0);
  }
  void Release() { rig_.Post("/v1/runs/r/lease", ObjectOf("epoch", epoch_, "release", true)); }
  bool Claim() {
    const Answer claimed =
        rig_.Post("/v1/claim", ObjectOf("worker", "w", "id", fmt::format("claim{}", ++ids_)));
    if (claimed.status == 200) epoch_ = claimed["epoch"].Integer().value_or(0);
    return claimed.status == 200;
  }
  // `more` is further members of the request.
  bool Ask(std::string_view more = R"("repeat":"keyed")") {
    return rig_
        .Post("/v1/runs/r/calls",
              fmt::format(R"({{"epoch":{},"id":"a","attempt_id":"t{}","tool":"pay","input":1,{}}})",
                          epoch_, ++ids_, more))["execute"]
        .is_true();
  }
  Answer Call() { return rig_.Get("/v1/runs/r/calls/a"); }
  std::string Next() { return Call()["next"].String(); }
  Answer Append(std::string_view type, std::string_view more, Epoch epoch) {
    const std::string data =
        fmt::format(R"({{"call":"a","attempt":{},{}}})", Call()["attempt"].text(), more);
    return rig_.Post("/v1/runs/r/events", BatchJson({EventJson(type, data)}, epoch));
  }
  // The pause that it sets, or -1.
  Millis Report(std::string_view outcome, std::string_view more = R"("retry":{})") {
    const Answer reply =
        Append("tool.result", fmt::format(R"("outcome":"{}",{})", outcome, more), epoch_);
    EXPECT_EQ(reply.status, 200) << reply.body;
    return Call()["retry_in_ms"].Integer().value_or(-1);
  }
  void Say(std::string_view more) {
    const Answer reply = rig_.Post("/v1/runs/r/recover",
                                   fmt::format(R"({{"answers":[{{"call":"a","attempt":{},{}}}]}})",
                                               Call()["attempt"].text(), more));
    EXPECT_EQ(reply.status, 200) << reply.body;
  }
  void Configure(const recovery::Tool& tool) {
    rig_.tools.named["pay"] = tool;
    rig_.Restart();
  }

  Rig rig_;
  Epoch epoch_ = 0;
  int ids_ = 0;
};

TEST_F(Retries, PausesDoubleWithJitterUpToTheLongestAndOutlastMaxAttempts) {
  std::set<Millis> longest;
  for (Millis full = 200, round = 0; round < 20; ++round, full = std::min<Millis>(2 * full, 5000)) {
    ASSERT_TRUE(Ask()) << round;
    EXPECT_EQ(Call()["began_in_doubt"].is_true(), round > 0);
    const Millis pause = Report("unknown", R"("retry":{"max_ms":5000})");
    ASSERT_THAT(pause, AllOf(Ge(full / 2), Le(full)));
    if (full == 5000) longest.insert(pause);
    rig_.Wait(pause - 1);
    EXPECT_EQ(Next(), "wait_retry");
    EXPECT_FALSE(Ask());
    EXPECT_EQ(Append("tool.call", R"("n":1)", epoch_).code(), "not_callable");
    rig_.Wait(1);
    EXPECT_EQ(Next(), "call_again");
  }
  EXPECT_GT(longest.size(), 5);
}

TEST_F(Retries, TheDueTimeOutlastsTheWorkerAndTheServerAndHoldsNoWorker) {
  ASSERT_TRUE(Ask());
  EXPECT_EQ(Report("not_done", R"("retry":{},"retry_after_ms":90000)"), 90'000);
  Release();
  rig_.Restart(/*reindex=*/true);
  rig_.Wait(89'999);
  EXPECT_FALSE(Claim());
  EXPECT_EQ(rig_.Get("/v1/runs/r")["cursor"]["next"].String(), "wait_tools");
  rig_.Wait(1);
  ASSERT_TRUE(Claim());
  EXPECT_TRUE(Ask());
}

TEST_F(Retries, ADoubtBesideItHoldsUpNoRetry) {
  rig_.Post("/v1/runs/r/calls",
            ObjectOf("epoch", epoch_, "id", "b", "attempt_id", "b1", "tool", "mail", "input", 1));
  ASSERT_TRUE(Ask());
  const Millis pause = Report("unknown");
  Release();
  EXPECT_FALSE(Claim());
  rig_.Wait(pause);
  EXPECT_TRUE(Claim());
}

TEST_F(Retries, ManyLeasesThatEachSetARetryRaiseNoAlert) {
  for (int round = 0; round < 12; ++round) {
    ASSERT_TRUE(Ask());
    const Millis pause = Report("not_done");
    Release();
    rig_.Wait(pause);
    ASSERT_TRUE(Claim()) << round;
  }
  EXPECT_EQ(rig_.Get("/v1/alerts")["alerts"].text(), "[]");
}

TEST_F(Retries, ACallThatKillsItsWorkerIsStillStopped) {
  ASSERT_TRUE(Ask());
  rig_.Wait(Report("unknown"));
  for (std::uint32_t crashes = 0; crashes < kMaxAttemptsDefault; ++crashes, Resume())
    ASSERT_TRUE(Ask());
  EXPECT_FALSE(Ask());
  EXPECT_THAT(Call()["why"].String(), testing::HasSubstr("max_attempts"));
}

TEST_F(Retries, TheLastIsDueAtForMsAndThenAPersonSettlesTheDoubt) {
  const Millis began = rig_.clock->Now();
  Millis pause = 0;
  for (; pause >= 0; pause = Report("unknown", R"("retry":{"for_ms":10000})")) {
    rig_.Wait(pause);
    ASSERT_TRUE(Ask());
  }
  EXPECT_EQ(rig_.clock->Now() - began, 10'000);
  EXPECT_TRUE(Call()["gave_up"].is_true());
  Say(R"("answer":"absent","sealed":true)");
  EXPECT_EQ(Next(), "settle");

  Append("tool.settled", R"("outcome":"not_done")", 0);
  ASSERT_TRUE(Ask());
  EXPECT_THAT(Report("unknown", R"("retry":{"for_ms":10000})"), AllOf(Ge(100), Le(200)));
}

TEST_F(Retries, OneThatWasOnlyTurnedAwayAwaitsApprovalAtTheEnd) {
  constexpr std::string_view kOften = R"("retry":{"first_ms":10,"max_ms":10,"for_ms":2000})";
  for (Millis pause = 0; pause >= 0; pause = Report("not_done", kOften)) {
    rig_.Wait(pause);
    ASSERT_TRUE(Ask());
  }
  EXPECT_GT(Call()["attempt"].Integer(), kTurnedAwayMax);
  EXPECT_EQ(Next(), "approve");
  Append("tool.approval", R"("decision":"approve")", 0);
  ASSERT_TRUE(Ask());
  EXPECT_GT(Report("not_done", kOften), 0);
}

TEST_F(Retries, NoneIsDueOnceTheKeyMayBeForgotten) {
  const Millis began = rig_.clock->Now();
  for (Millis pause = 0; pause >= 0; pause = Report("unknown")) {
    rig_.Wait(pause);
    ASSERT_TRUE(Ask(R"("repeat":"keyed","key_ttl_ms":20000)"));
  }
  EXPECT_EQ(rig_.clock->Now() - began, 18'000);
  EXPECT_EQ(Next(), "settle");
}

TEST_F(Retries, AutoIsOnlyForACallThatCanEndByItself) {
  constexpr std::string_view kUnsafe = R"("repeat":"unsafe")";
  ASSERT_TRUE(Ask(kUnsafe));
  EXPECT_EQ(Report("not_done", R"("retry":"auto")"), -1);
  ASSERT_TRUE(Ask(kUnsafe));
  rig_.Wait(Report("not_done", R"("retry":"auto","retry_after_ms":0)"));
  ASSERT_TRUE(Ask(R"("probe":true)"));
  rig_.Wait(Report("unknown", R"("retry":"auto")"));
  EXPECT_EQ(Call()["retry_in_ms"].Integer(), 0);
  EXPECT_FALSE(Ask(kUnsafe)) << "a retry is no proof";
  Say(R"("answer":"absent","sealed":true)");
  EXPECT_TRUE(Ask(kUnsafe));
}

TEST_F(Retries, AWrongPolicyIsRefusedByName) {
  ASSERT_TRUE(Ask());
  for (const auto& [more, name] : {std::pair(R"("retry":{"first":1})", "first"),
                                   {R"("retry":true)", "retry"},
                                   {R"("retry":{"for_ms":0})", "for_ms"},
                                   {R"("retry_after_ms":-1)", "retry_after_ms"}}) {
    const Answer reply =
        Append("tool.result", fmt::format(R"("outcome":"unknown",{})", more), epoch_);
    EXPECT_EQ(reply.code(), "invalid");
    EXPECT_THAT(reply["detail"].String(), testing::HasSubstr(name));
  }
}

class WorkersProbe : public Retries {
 protected:
  void Crash(std::string_view more = R"("probe":true)") {
    ASSERT_TRUE(Ask(more));
    Release();
  }
  void SayAbsent(Millis quiet_after_ms, Value looked_after = {}) {
    Say(fmt::format(R"("answer":"absent","quiet_after_ms":{},"looked_after":{})", quiet_after_ms,
                    looked_after ? looked_after.text() : "null"));
  }
};

TEST_F(WorkersProbe, ADoubtWithNoneCostsNoReplay) {
  Crash(R"("probe":false)");
  rig_.Wait(86'400'000);
  EXPECT_FALSE(Claim());
  EXPECT_FALSE(Call()["probed_by"]);
}

TEST_F(WorkersProbe, IsAskedAtOnceAndThenLessAndLessOften) {
  Crash();
  EXPECT_EQ(Call()["probed_by"].String(), "worker");
  std::vector<Millis> asked_at;
  for (Millis passed = 0; passed <= 20'000; passed += 50, rig_.Wait(50)) {
    if (!Claim()) continue;
    asked_at.push_back(passed);
    Say(R"("answer":"unknown","reason":"down")");
    Release();
  }
  EXPECT_THAT(asked_at,
              testing::ElementsAre(0, 500, 1000, 1500, 2250, 3400, 5100, 7650, 11500, 17250));
  EXPECT_EQ(Call()["probe"]["reason"].String(), "down");
  EXPECT_EQ(rig_.Get("/v1/alerts")["alerts"].text(), "[]");
}

TEST_F(WorkersProbe, AnAbsenceSettlesOnlyIfTheLookBeganAfterTheQuietTime) {
  Crash();
  ASSERT_TRUE(Claim());
  SayAbsent(30'000);
  const Answer early = Call();
  EXPECT_EQ(early["quiet_in_ms"].Integer(), 30'000);
  SayAbsent(30'000, early["quiet_at"]);
  EXPECT_EQ(Next(), "settle") << "that time has not come";
  Release();
  rig_.Wait(29'999);
  EXPECT_FALSE(Claim());
  rig_.Wait(1);
  ASSERT_TRUE(Claim());
  SayAbsent(30'000);
  EXPECT_EQ(Next(), "settle") << "this look may have begun long ago";
  SayAbsent(30'000, early["quiet_at"]);
  EXPECT_EQ(Next(), "call");
}

TEST_F(WorkersProbe, ADoubtThatIsSettledJustBeforeTheReleaseBringsTheRunBack) {
  Crash();
  ASSERT_TRUE(Claim());
  Append("tool.settled", R"("outcome":"done")", 0);
  Release();
  ASSERT_TRUE(Claim());
  Release();
  rig_.Wait(600'000);
  EXPECT_FALSE(Claim());
}

TEST_F(WorkersProbe, IsNeverLooserThanTheConfiguration) {
  recovery::Tool tool;
  tool.quiet_after_ms = 60'000;
  Configure(tool);
  Crash();
  Say(R"("answer":"absent")");
  EXPECT_FALSE(Call()["quiet_at"]) << "the worker has promised nothing";
  SayAbsent(0);
  EXPECT_EQ(Call()["quiet_in_ms"].Integer(), 60'000);

  tool.quiet_after_ms.reset();
  tool.probe_command = {"false"};
  Configure(tool);
  rig_.Wait(60'000);
  SayAbsent(0, Call()["quiet_at"]);
  EXPECT_EQ(Next(), "settle");
}

TEST_F(Retries, APersonSuppliesOnlyAValueThatWasLost) {
  ASSERT_TRUE(Ask());
  Report("done", R"("value":{"oncelog:unstorable":"a socket"})");
  rig_.Post("/v1/runs/r/lease", ObjectOf("epoch", epoch_, "release", true, "error", "Unstorable"));
  EXPECT_FALSE(Claim());
  EXPECT_EQ(Append("tool.settled", R"("outcome":"done")", 0).code(), "wrong_state");
  EXPECT_EQ(Append("tool.settled", R"("outcome":"failed","value":1)", 0).code(), "wrong_state");
  EXPECT_EQ(Append("tool.settled", R"("outcome":"done","value":7)", 0).status, 200);
  EXPECT_EQ(Append("tool.settled", R"("outcome":"done","value":8)", 0).code(), "wrong_state");
  rig_.Restart(/*reindex=*/true);
  EXPECT_EQ(Call()["value"].Integer(), 7);
  EXPECT_TRUE(Claim());
  EXPECT_FALSE(Ask());
}

}  // namespace
}  // namespace oncelog::test
