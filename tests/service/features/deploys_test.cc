#include <gmock/gmock.h>

#include "tests/support/program.h"

namespace oncelog::test {
namespace {

class Deploys : public ProgramTest {
 protected:
  void SetUp() override { Begin(); }
  // All have the same input.
  bool Runs(std::string_view call, int passed, std::string_view more = R"("n":0)") {
    return Ask(call, fmt::format(R"("input":"ada","passed":{},{})", passed, more))["execute"]
        .is_true();
  }
  void Do(std::string_view call, int passed, std::string_view more = R"("n":0)") {
    ASSERT_TRUE(Runs(call, passed, more)) << call;
    Report(call, "done");
  }
};

TEST_F(Deploys, ARenamedStepIsHeldUnlessItIsMeant) {
  Do("mail", 0);
  TakeOver();
  EXPECT_FALSE(Runs("renamed", 0));
  EXPECT_TRUE(Call("renamed")["skipped_twin"].is_true());
  EXPECT_TRUE(Runs("harmless", 0, R"("repeat":"safe")"));
  EXPECT_TRUE(Ask("meant", R"("input":"ada")")["execute"].is_true());
}

TEST_F(Deploys, AStepThatIsMeantAgainLetsNoRenamedOnePass) {
  Do("mail", 0);
  TakeOver();
  Ask("meant", R"("input":"ada")");
  Report("meant", "done");
  EXPECT_FALSE(Runs("renamed", 1));
}

TEST_F(Deploys, EqualStepsGoOnAfterACrashAndEachIsCounted) {
  Do("a", 0);
  Do("b", 1);
  TakeOver();
  Do("c", 2);
  Do("d", 3);
  for (const bool reindex : {false, true}) {
    rig_.Restart(reindex);
    TakeOver();
    EXPECT_FALSE(Runs(reindex ? "x" : "y", 3));
  }
  EXPECT_TRUE(Runs("e", 4));
}

TEST_F(Deploys, StepsThatRanSideBySideAreBothCounted) {
  ASSERT_TRUE(Runs("b", 1));
  ASSERT_TRUE(Runs("a", 0));
  Report("a", "done");
  Report("b", "done");
  TakeOver();
  EXPECT_FALSE(Runs("renamed", 1));
  EXPECT_TRUE(Runs("third", 2));
}

TEST_F(Deploys, AStepInsideAToolIsNoneOfTheProgramsOwn) {
  Ask("outer");
  Do("inner", 0, R"("inner":true)");
  Append("x.memo", R"({"value":1,"inner":true})", epoch_, "memo:inner");
  Report("outer", "done");
  EXPECT_EQ(View()["last_step"].String(), "outer");
  TakeOver();
  Do("own", 0);
  Append("x.memo", R"({"value":1})", epoch_, "memo:draft");
  EXPECT_EQ(View()["last_step"].String(), "memo:draft");
}

TEST_F(Deploys, AnUnfitCallWaitsIfAPersonHadApprovedIt) {
  Append("tool.intent", R"({"tool":"refund","input":1,"approval":true})", epoch_, "approved");
  Append("tool.intent", R"({"tool":"refund","input":2})", epoch_, "plain");
  Append("tool.approval", R"({"call":"approved","decision":"approve"})");
  for (const char* call : {"approved", "plain"})
    Append("tool.unfit", json::ObjectOf("call", call, "content", "currency is missing"), epoch_);
  EXPECT_EQ(Call("plain")["state"].String(), "cancelled");
  EXPECT_EQ(Call("plain")["content"].String(), "currency is missing");
  EXPECT_EQ(rig_.Get("/v1/approvals")["calls"].At("/0/error").String(), "currency is missing");
  Append("tool.approval", R"({"call":"approved","decision":"change","input":3})");
  EXPECT_EQ(Call("approved")["next"].String(), "call");
  EXPECT_FALSE(Call("approved")["unfit"]);
}

TEST_F(Deploys, TheEndNamesAStepThatWasRemovedAndTheWayOut) {
  Wait("gone", R"({"signal":"reply"})");
  const Answer refused = Append("run.ended", R"({"outcome":"completed"})", epoch_);
  EXPECT_EQ(refused["open_call"].String(), "gone");
  EXPECT_THAT(refused["detail"].String(), testing::HasSubstr("settle it as cancelled"));
  Append("tool.settled", R"({"call":"gone","attempt":0,"outcome":"cancelled"})");
  EXPECT_EQ(Append("run.ended", R"({"outcome":"completed"})", epoch_).status, 200);
}

}  // namespace
}  // namespace oncelog::test
