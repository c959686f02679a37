#include <gmock/gmock.h>

#include "tests/support/program.h"

namespace oncelog::test {
namespace {

class Streams : public ProgramTest {
 protected:
  void SetUp() override { Begin(); }
  Answer Emit(std::string_view text, std::string_view call = "", int attempt = 1) {
    return Append(
        "stream.text",
        json::ObjectOf("text", text, "call", json::OnlyIf(!call.empty(), call), "attempt", attempt),
        epoch_);
  }
  // Read one at a time, as by a reader whose connection always breaks.
  std::string Watched() {
    std::string all;
    for (std::string after = "0";;) {
      const Answer page = rig_.Get(path_ + "/watch?limit=1&after=" + after);
      const json::Value item = page["events"].At("/0");
      if (!item) return all;
      all += (item["text"] ? item["text"].String() : "[" + item["type"].String() + "]") + ' ';
      after = item["seq"].text();
    }
  }
};

TEST_F(Streams, ATurnThatIsCutOffOrFailsIsDroppedAndOneThatEndsStands) {
  EXPECT_EQ(Emit("early").code(), "no_turn");
  for (const char* stop : {"", "error", "end"}) {
    Append("model.request", "{}", epoch_);
    Emit("Hel");
    rig_.Restart();
    Emit("lo");
    *stop == '\0' ? TakeOver() : void(Append("model.done", json::ObjectOf("stop", stop), epoch_));
  }
  EXPECT_EQ(Watched(), "Hel lo [drop] Hel lo [drop] Hel lo [done] ");
  EXPECT_THAT(rig_.Get(path_ + "/transcript").body, testing::Not(testing::HasSubstr("Hel")));
}

TEST_F(Streams, ATurnThatRanOutOfRoomStandsThoughItsCallsAreCancelled) {
  Append("model.request", "{}", epoch_);
  Emit("Hel");
  Append("tool.intent", R"({"tool":"send","input":{}})", epoch_, "call");
  Append("model.done", R"({"stop":"length"})", epoch_);
  EXPECT_EQ(Watched(), "Hel [done] ");
}

TEST_F(Streams, AReopenedTurnAddsNothingToThePartThatWasClosed) {
  Release();
  epoch_ = 0;
  for (const char* request : {"{}", R"({"continues":true})"}) {
    Append("model.request", request);
    Emit("Hel");
    Append("x.note", "{}");
    Emit("lo");
    Append("model.done", R"({"stop":"end"})");
  }
  EXPECT_EQ(Watched(), "Hel lo [done] Hel lo [done] ");
  const Answer watched = rig_.Get(path_ + "/watch");
  std::vector<std::string_view> parts;
  for (const json::Value item : watched["events"].Items()) parts.push_back(item["part"].text());
  EXPECT_THAT(parts, testing::ElementsAre("4", "4", "4", "11", "11", "11"));
}

TEST_F(Streams, EachAttemptIsAPartOfItsOwnAndTheEndComesLast) {
  for (const char* call : {"a", "b"}) {
    Ask(call, R"("repeat":"safe")");
    Emit(call, call);
  }
  Report("a", "unknown");
  Ask("a");
  EXPECT_EQ(Emit("stale", "a", 1).code(), "wrong_state");
  Emit("again", "a", 2);
  Report("a", "done");
  Append("run.ended", R"({"outcome":"failed"})");
  EXPECT_EQ(Watched(), "a b [drop] again [done] [drop] [end] ");
}

}  // namespace
}  // namespace oncelog::test
