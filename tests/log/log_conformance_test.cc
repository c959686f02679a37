// What every store behind log::Log must do.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <latch>
#include <random>
#include <thread>

#include "base/io/scratch.h"
#include "log/memory_log.h"
#include "log/postgres/connection.h"
#include "log/postgres/log.h"
#include "log/rocks/log.h"
#include "tests/support/log_fixtures.h"

namespace oncelog::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

// tests/postgres/run starts one, and names it here, less the database.
const char* PostgresServer() {
  return std::getenv("ONCELOG_TEST_POSTGRES");  // NOLINT(concurrency-mt-unsafe): we set none.
}

std::string NewDatabase() {
  const std::string name = "test_" + Hex(Random());
  const std::string server = PostgresServer();
  const auto admin = log::postgres::Connection::Open(server + "postgres", [] { return true; });
  EXPECT_TRUE(admin.value()->RunScript("CREATE DATABASE " + name));
  return server + name;
}

std::vector<std::string> Stores() {
  if (PostgresServer() != nullptr) return {"Postgres"};
  return {"Memory", "RocksDb"};
}

class Conformance : public testing::TestWithParam<std::string> {
 protected:
  std::unique_ptr<log::Log> Open(const std::string& name) {
    const log::Observer observer{nullptr, [this](std::string_view) { ++grown_; }};
    if (GetParam() == "Memory") return log::NewMemoryLog(observer);
    if (GetParam() == "Postgres") return log::OpenPostgresLog({NewDatabase(), observer}).value();
    return log::OpenRocksLog({scratch_.path() / name, 8 * kMiB, observer}).value();
  }

  std::optional<Code> Write(log::Batch batch) {
    return CodeOf(log::AppendAndWait(*log_, std::move(batch)));
  }

  log::Head Add(const std::string& run, log::Head head, const std::vector<std::string>& types) {
    const log::Extension extension = Extend(run, head, types);
    EXPECT_EQ(Write(BatchOf(extension)), std::nullopt);
    return log::HeadAfter(extension);
  }

  std::vector<Seq> Seqs(const std::string& run, const log::Range& range,
                        std::size_t limit = SIZE_MAX) {
    std::vector<Seq> seqs;
    EXPECT_TRUE(log_->Read(run, range, [&](const Event& event) {
      seqs.push_back(event->seq());
      return seqs.size() < limit;
    }));
    return seqs;
  }

  const ScratchDirectory scratch_;
  std::atomic<int> grown_ = 0;
  std::unique_ptr<log::Log> log_ = Open("store");
};

TEST_P(Conformance, EventsComeBackBySeqIdAndRange) {
  const log::Extension written = Extend("r", {}, {"a", "b", "a", "b", "a"});
  ASSERT_EQ(Write(BatchOf(written)), std::nullopt);
  EXPECT_EQ(log_->Get("r", 2).value().value().bytes(), written.events[1].bytes());
  EXPECT_FALSE(log_->Get("r", 0).value());
  EXPECT_FALSE(log_->Get("r", 6).value());
  EXPECT_EQ(log_->Find("r", "id4").value(), 4U);
  EXPECT_FALSE(log_->Find("r", "id").value());
  EXPECT_THAT(Seqs("r", {}), ElementsAre(1, 2, 3, 4, 5));
  EXPECT_THAT(Seqs("r", {1, 5}), ElementsAre(2, 3, 4));
  EXPECT_THAT(Seqs("r", {1, 5, true}, 2), ElementsAre(4, 3));
  EXPECT_THAT(Seqs("r", {.descending = true, .type = "a"}), ElementsAre(5, 3, 1));
  EXPECT_THAT(Seqs("r", {.after = 2, .type = "b"}), ElementsAre(4));
  for (const log::Range& empty :
       {log::Range{3, 4}, log::Range{4, 2}, log::Range{9}, log::Range{0, 0, true}}) {
    EXPECT_THAT(Seqs("r", empty), IsEmpty());
  }
}

TEST_P(Conformance, RunsAndTypesWithACommonPrefixStayApart) {
  for (const char* run : {"a", "a/b", "ab", "é"}) Add(run, {}, {"x.a", "x.ab"});
  EXPECT_THAT(Seqs("a", {.descending = true}), ElementsAre(2, 1));
  EXPECT_THAT(Seqs("a", {.type = "x.a"}), ElementsAre(1));
  EXPECT_THAT(Seqs("a/", {}), IsEmpty());
}

TEST_P(Conformance, AnAppendNeedsTheVeryHeadThatItExpects) {
  const log::Head head = Add("r", {}, {"a"});
  const log::Head same_length = log::HeadAfter(Extend("r", {}, {"a"}));
  for (const log::Head& wrong : {log::Head{}, same_length, log::Head{2, head.hash}}) {
    EXPECT_EQ(Write(BatchOf(Extend("r", wrong, {"b"}))), Code::kHeadMoved);
  }
  EXPECT_EQ(Write(BatchOf(Extend("new", head, {"b"}))), Code::kHeadMoved);
  EXPECT_THAT(FeedOf(*log_), ElementsAre("r:1"));
}

TEST_P(Conformance, ABatchAcrossRunsAndKeysIsWholeOrAbsent) {
  const log::Head head = Add("a", {}, {"x"});
  const auto batch = [&](log::Head expected, std::optional<std::string> held) {
    return log::Batch{{Extend("b", {}, {"x"}), Extend("a", expected, {"x"})},
                      {{{"once", "b"}, std::move(held)}},
                      {{"index", "1"}}};
  };
  EXPECT_EQ(Write(batch({}, std::nullopt)), Code::kHeadMoved);
  EXPECT_EQ(Write(batch(head, "other")), Code::kKeyTaken);
  EXPECT_THAT(FeedOf(*log_), ElementsAre("a:1"));
  EXPECT_FALSE(log_->GetEntry("once").value() || log_->GetEntry("index").value());

  EXPECT_EQ(Write(batch(head, std::nullopt)), std::nullopt);
  EXPECT_THAT(FeedOf(*log_), ElementsAre("a:1", "b:1", "a:2"));
  EXPECT_EQ(Write({{}, {{{"once", "c"}, std::nullopt}}, {}}), Code::kKeyTaken);
  EXPECT_EQ(Write({{}, {{{"once", std::nullopt}, "b"}}, {}}), std::nullopt);
  EXPECT_FALSE(log_->GetEntry("once").value());
}

TEST_P(Conformance, BatchesUnderWayBuildOnEachOtherAndFinishInOrder) {
  std::vector<int> finished;
  std::latch all(300);
  log::Head head;
  for (int i = 0; i < 300; ++i) {
    const log::Extension extension = Extend("r", head, {"x"});
    head = log::HeadAfter(extension);
    log_->Append(std::make_shared<log::Batch>(BatchOf(extension)),
                 [&, i](const Result<void>& result) {
                   finished.push_back(result ? i : -1);
                   all.count_down();
                 });
  }
  all.wait();
  for (int i = 0; i < 300; ++i) ASSERT_EQ(finished[i], i);
  log_.reset();
  EXPECT_EQ(grown_, 300);
}

TEST_P(Conformance, OneOfManyWinsAHeadOrAKey) {
  std::atomic<int> heads = 0;
  std::atomic<int> keys = 0;
  {
    std::vector<std::jthread> rivals(16);
    for (std::jthread& rival : rivals) {
      rival = std::jthread([&] {
        heads += Write(BatchOf(Extend("r", {}, {"x"}))) ? 0 : 1;
        keys += Write({{}, {{{"key", "mine"}, std::nullopt}}, {}}) ? 0 : 1;
      });
    }
  }
  EXPECT_EQ(heads, 1);
  EXPECT_EQ(keys, 1);
}

TEST_P(Conformance, TheFeedGoesOnFromAnyCursor) {
  const log::Head head = Add("a", {}, std::vector<std::string>(600, "x"));
  Add("b", {}, {"y"});
  Add("a", head, {"y"});
  const std::vector<std::string> all = FeedOf(*log_);
  ASSERT_EQ(all.size(), 602U);
  std::size_t left = all.size();
  std::string cursor;
  for (const std::string& expected : all) {
    std::string past;
    cursor = log_->Follow(cursor, "",
                          [&](const Event& event, std::string_view place) {
                            EXPECT_EQ(fmt::format("{}:{}", event.run(), event->seq()), expected);
                            past = place;
                            return false;
                          })
                 .value();
    ASSERT_EQ(cursor, past);
    ASSERT_EQ(log_->CountAfter(cursor).value(), --left);
  }
  EXPECT_THAT(FeedOf(*log_, cursor), IsEmpty());
  EXPECT_THAT(FeedOf(*log_, "", "y"), ElementsAre("b:1", "a:601"));
  EXPECT_EQ(log_->Follow("", "none", nullptr).value(), cursor);
}

TEST_P(Conformance, ACursorFromElsewhereIsRefused) {
  Add("r", {}, {"x"});
  const std::string foreign = Open("other")->Follow("", "", nullptr).value();
  const std::string malformed = log_->Follow("", "none", nullptr).value() + "0";
  for (const std::string& cursor : {foreign, malformed, std::string("7"), std::string("-")}) {
    const auto followed = log_->Follow(cursor, "", nullptr);
    ASSERT_FALSE(followed) << cursor;
    EXPECT_EQ(followed.error().code, Code::kInvalid);
  }
}

TEST_P(Conformance, EntriesAreScannedInByteOrder) {
  ASSERT_EQ(Write({{},
                   {},
                   {{"a", "0"},
                    {"b\xFF", "3"},
                    {"b\xFF\xFF", "4"},
                    {std::string("b\0", 2), "1"},
                    {"ba", "2"},
                    {"c", "5"},
                    {"bz", "gone"}}}),
            std::nullopt);
  ASSERT_EQ(Write({{}, {}, {{"bz", std::nullopt}}}), std::nullopt);
  const auto values = [&](std::string_view prefix, std::string_view from) {
    std::string found;
    EXPECT_TRUE(log_->Scan(prefix, from, [&](std::string_view, std::string_view value) {
      found += value;
      return true;
    }));
    return found;
  };
  EXPECT_EQ(values("", ""), "012345");
  EXPECT_EQ(values("b", "a"), "1234");
  EXPECT_EQ(values("b", "ba"), "234");
  EXPECT_EQ(values("b\xFF", ""), "34");
  EXPECT_EQ(values("b", "d"), "");
}

TEST_P(Conformance, AReadByTypeFindsEachEventOnceHoweverDenseItsTypeIs) {
  std::mt19937 random(1);
  std::vector<std::string> types;
  for (log::Head head; types.size() < 500;) {
    std::vector<std::string> more(1 + random() % 40);
    for (std::string& type : more)
      type = random() % 30 == 0 ? "rare" : random() % 3 == 0 ? "a" : "b";
    head = Add("r", head, more);
    types.insert(types.end(), more.begin(), more.end());
    // Its writer then knows nothing of the keys that it has written.
    if (GetParam() == "RocksDb" && random() % 4 == 0) {
      log_ = nullptr;
      log_ = Open("store");
    }
  }
  for (int i = 0; i < 300; ++i) {
    const log::Range range{random() % 520, random() % 600, i % 2 == 1,
                           std::array{"rare", "a", "b"}.at(i % 3)};
    const std::size_t limit = i % 5 == 0 ? 7 : SIZE_MAX;
    std::vector<Seq> expected;
    for (Seq seq = range.after + 1; seq < range.before && seq <= types.size(); ++seq) {
      if (types[seq - 1] == range.type) expected.push_back(seq);
    }
    if (range.descending) std::ranges::reverse(expected);
    expected.resize(std::min(expected.size(), limit));
    ASSERT_EQ(Seqs("r", range, limit), expected) << i;
  }
  for (Seq seq = 1; seq <= types.size(); ++seq)
    ASSERT_EQ(log_->PositionOf(log_->Get("r", seq).value().value()).value(), seq);
  ASSERT_TRUE(log_->Erase("r", {}));
  EXPECT_THAT(Seqs("r", {.type = "b"}), IsEmpty());
  EXPECT_EQ(FeedOf(*log_).size(), types.size());
}

TEST_P(Conformance, TheFeedUnderAPrefixIsTheSameEachTimeItIsRead) {
  const auto under = [&](std::string_view cursor) {
    std::vector<std::string> runs;
    EXPECT_TRUE(log_->FollowOnly(cursor, {"", "own"}, [&](const Event& event, std::string_view) {
      runs.emplace_back(event.run());
      return true;
    }));
    return runs;
  };
  Add("other", {}, {"a", "a"});
  EXPECT_THAT(under(""), IsEmpty());
  Add("own1", {}, {"a"});
  Add("ow", {}, {"a", "a", "a", "a"});
  Add("own2", {}, {"a"});
  for (int again = 0; again < 2; ++again) {
    EXPECT_THAT(under(log_->CursorAt(3)), ElementsAre("own2"));
    EXPECT_THAT(under(log_->CursorAt(2)), ElementsAre("own1", "own2"));
    EXPECT_THAT(under(""), ElementsAre("own1", "own2"));
  }
}

TEST_P(Conformance, SeveralEntriesAreReadInTheOrderAskedFor) {
  ASSERT_EQ(Write({{}, {}, {{"a", "1"}, {"b", ""}}}), std::nullopt);
  EXPECT_THAT(log_->GetEntries({"b", "none", "a"}).value(), ElementsAre("", std::nullopt, "1"));
}

TEST_P(Conformance, ErasureLeavesTrueHashesInTheFeedAndFreesTheRun) {
  const log::Head head = Add("r", {}, {"a", "b"});
  Add("r2", {}, {"a"});
  Add("r", head, {"last"});
  ASSERT_EQ(Write({{}, {}, {{"own/1", "v"}, {"own0", "v"}}}), std::nullopt);
  EXPECT_EQ(log_->PositionOf(log_->Get("r", 3).value().value()).value(), 4U);

  ASSERT_TRUE(log_->Erase("r", {"own/"}));
  ASSERT_TRUE(log_->Scrub({"r"}, {"own/"}));
  EXPECT_THAT(Seqs("r", {}), IsEmpty());
  EXPECT_THAT(Seqs("r", {.type = "a"}), IsEmpty());
  EXPECT_FALSE(log_->Find("r", "id1").value());
  EXPECT_FALSE(log_->GetEntry("own/1").value());
  EXPECT_TRUE(log_->GetEntry("own0").value());
  EXPECT_THAT(Seqs("r2", {}), ElementsAre(1));
  EXPECT_EQ(Write(BatchOf(Extend("r", head, {"late"}))), Code::kHeadMoved);
  Add("r", {}, {"anew"});

  std::vector<std::string> seen;
  log::Head chain;
  ASSERT_TRUE(log_->Follow("", "", [&](const Event& event, std::string_view) {
    seen.push_back(fmt::format("{} {}{}", event.run(), event.type(), event.data().text()));
    if (event.run() == "r" && event.type() != "anew") {
      EXPECT_TRUE(log::CheckLink(std::exchange(chain, {event->seq(), event.hash()}), event));
    }
    return true;
  }));
  EXPECT_THAT(seen, ElementsAre("r a", "r b", "r2 a{}", "r last{}", "r anew{}"));
}

TEST_P(Conformance, AReplacementIsWrittenWithItsBatchOrNotAtAll) {
  const log::Head head = Add("r", {}, {"a", "b"});
  fb::EventT fields;
  log_->Get("r", 1).value().value()->UnPackTo(&fields);
  fields.data = R"({"new":1})";
  const auto first = [&] {
    std::string in_feed;
    EXPECT_TRUE(log_->Follow("", "a", [&](const Event& event, std::string_view) {
      in_feed = event.data().text();
      return false;
    }));
    EXPECT_EQ(log_->Get("r", 1).value().value().data().text(), in_feed);
    return in_feed;
  };
  for (const bool follows : {false, true}) {
    log::Batch batch = BatchOf(Extend("r", follows ? head : log::Head(), {"c"}));
    batch.replacements = {Event::Pack(fields)};
    EXPECT_EQ(Write(std::move(batch)).has_value(), !follows);
    EXPECT_EQ(first(), follows ? fields.data : "{}");
  }
  EXPECT_EQ(log_->Find("r", "id1").value(), 1U);
}

INSTANTIATE_TEST_SUITE_P(Store, Conformance, testing::ValuesIn(Stores()),
                         [](const auto& named) { return named.param; });

}  // namespace
}  // namespace oncelog::test
