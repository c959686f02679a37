#include <gmock/gmock.h>

#include "tests/support/program.h"

namespace oncelog::test {
namespace {

class Cancels : public ProgramTest {
 protected:
  void SetUp() override { Begin(); }
  void Cancel() { ASSERT_EQ(Append("cancel.requested", R"({"reason":"Withdrawn"})").status, 200); }
  bool Hears(std::string_view call, std::string_view more = "") {
    return Ask(call, more)["cancel_requested"].is_true();
  }
  Answer End() { return Append("run.ended", R"({"outcome":"cancelled"})", epoch_); }
};

TEST_F(Cancels, ItIsHeardOnceAtTheSameStepOfEveryReplay) {
  Ask("first");
  Cancel();
  EXPECT_TRUE(
      rig_.Post(path_ + "/lease", json::ObjectOf("epoch", epoch_))["cancel_requested"].is_true());
  Report("first", "done");
  for (int replay = 0; replay < 2; ++replay, rig_.Restart(true), TakeOver()) {
    EXPECT_FALSE(Hears("first"));
    EXPECT_TRUE(Hears("second"));
    Cancel();
    EXPECT_EQ(Ask("clean-up")["execute"].is_true(), replay == 0);
    if (replay == 0) Report("clean-up", "done");
  }
  EXPECT_EQ(View()["cancel"]["step"].String(), "second");
  EXPECT_EQ(End().status, 200);
}

TEST_F(Cancels, ItWakesWhateverWaits) {
  Wait("sleep", R"({"ms":86400000})");
  Ask("approval", R"("approval":true)");
  Ask("retry");
  Append("tool.result",
         R"({"call":"retry","attempt":1,"outcome":"not_done","retry_after_ms":9000})", epoch_);
  Release();
  EXPECT_FALSE(Claim());
  Cancel();
  ASSERT_TRUE(Claim());
  for (const char* call : {"sleep", "approval", "retry"})
    EXPECT_TRUE(Call(call)["cancel_requested"].is_true()) << call;
  EXPECT_EQ(Wait("clean-up", R"({"ms":5})")["next"].String(), "wait_time");
}

TEST_F(Cancels, ADoubtIsSettledFirstAndNotTriedAgain) {
  Ask("pay");
  Report("pay", "unknown");
  Cancel();
  EXPECT_EQ(Ask("pay")["next"].String(), "settle");
  EXPECT_TRUE(Hears("beside"));
  EXPECT_EQ(End().code(), "calls_open");
  Release();
  Append("tool.settled", R"({"call":"pay","attempt":1,"outcome":"not_done"})");
  ASSERT_TRUE(Claim());
  EXPECT_TRUE(Hears("pay"));
  EXPECT_EQ(End().status, 200);
}

TEST_F(Cancels, AToolMayFinishItsInnerStepsButNotWait) {
  Ask("outer");
  Cancel();
  EXPECT_TRUE(Ask("inner", R"("inner":true)")["execute"].is_true());
  EXPECT_TRUE(Hears("nap", R"("inner":true,"wait":{"ms":5000})"));
  EXPECT_FALSE(View()["cancel"]["step"]);
}

TEST_F(Cancels, AnInnerStepIsStoppedOnceItsToolHasEnded) {
  for (const char* call : {"outer", "inner"})
    Ask(call, call[0] == 'i' ? R"("inner":true,"approval":true)" : "");
  Append("tool.approval", R"({"call":"inner","decision":"approve"})");
  Cancel();
  EXPECT_EQ(Call("inner")["state"].String(), "intended");
  Report("outer", "done");
  EXPECT_EQ(Call("inner")["state"].String(), "cancelled");
  EXPECT_EQ(View()["cursor"]["next"].String(), "cancel");
}

TEST_F(Cancels, AChildGetsItAndItsParentHearsAfterItsCleanUp) {
  Append("tool.intent", R"({"tool":"send","input":"sub"})", epoch_, "sub");
  rig_.Post(path_ + "/calls/sub/child", json::ObjectOf("epoch", epoch_, "content", "Do it."));
  Cancel();
  EXPECT_EQ(End().code(), "calls_open");
  Release();
  ASSERT_TRUE(Claim());
  if (path_ == "/v1/runs/r") {
    Release();
    ASSERT_TRUE(Claim());
  }
  EXPECT_EQ(View()["cancel"]["reason"].String(), "Withdrawn");
  EXPECT_EQ(View()["cursor"]["next"].String(), "cancel");
  EXPECT_EQ(Append("cancel.raised", R"({"step":"agent"})", epoch_).status, 200);
  EXPECT_EQ(End().status, 200);
  ASSERT_TRUE(Claim());
  EXPECT_TRUE(Call("sub")["cancel_requested"].is_true());
  EXPECT_TRUE(Ask("clean-up")["execute"].is_true());
}

TEST_F(Cancels, AModelsCallsAreCancelledAndTheLoopIsTold) {
  Append("user.message", R"({"content":"Pay."})");
  Append("model.request", "{}", epoch_);
  Cancel();
  const Answer reply = rig_.Post(
      path_ + "/events", BatchJson({EventJson("tool.intent", R"({"tool":"pay","input":1})", "m"),
                                    EventJson("model.done", R"({"stop":"tools"})")},
                                   epoch_));
  EXPECT_EQ(reply["calls"].At("/0/state").String(), "cancelled");
  EXPECT_EQ(reply["cursor"]["next"].String(), "cancel");
}

TEST_F(Cancels, AHandlerThatKnowsOfItAndMeetsNoStepEndsTheRun) {
  const auto returns = [&] {
    rig_.Post(path_ + "/lease", json::ObjectOf("epoch", epoch_, "release", true, "returned", true));
  };
  Cancel();
  returns();
  rig_.Wait(500);
  ASSERT_TRUE(Claim()) << "that worker had not heard of it";
  rig_.Post(path_ + "/lease", json::ObjectOf("epoch", epoch_, "release", true, "error", "A bug"));
  rig_.Wait(1000);
  ASSERT_TRUE(Claim()) << "that one failed before its clean-up";
  Release();
  rig_.Wait(2000);
  ASSERT_TRUE(Claim()) << "that one was shutting down";
  returns();
  EXPECT_EQ(View()["outcome"].String(), "cancelled");
}

TEST_F(Cancels, AHardEndTellsItsWorkerWhatItIs) {
  Append("run.ended", R"({"outcome":"cancelled"})");
  EXPECT_EQ(Ask("a")["outcome"].String(), "cancelled");
}

}  // namespace
}  // namespace oncelog::test
