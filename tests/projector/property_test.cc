// What must hold of any history. A failure names its seed; run that alone with --gtest_filter.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <deque>
#include <map>

#include "base/json_writer.h"
#include "formats/provider.h"
#include "projector/snapshot.h"
#include "service/engine/history.h"
#include "tests/support/provider_rules.h"
#include "tests/support/random_history.h"

namespace oncelog::test {
namespace {

using json::Value;

// What users and the model have said, less all that tells of a call's outcome.
std::vector<std::string> WordsOf(const Answer& transcript) {
  std::vector<std::string> words;
  for (const Value message : transcript["messages"].Items()) {
    if (!message["call"])
      words.push_back(message["role"].String().append(message["content"].text()));
  }
  return words;
}

class Property : public testing::TestWithParam<unsigned> {
 protected:
  Answer Get(std::string_view route) { return rig_.Get(RandomHistory::kPath + std::string(route)); }

  void Steps(int count) {
    for (int i = 0; i < count; ++i) history_.Step();
  }

  std::vector<Event> Events() const {
    std::vector<Event> events;
    EXPECT_TRUE(rig_.log->Read("r", {}, [&](const Event& event) {
      events.push_back(event);
      return true;
    }));
    return events;
  }

  static std::string ViewsAt(Rig& rig, Seq seq) {
    std::string all;
    for (const char* route : {"?", "/transcript?", "/calls?limit=1000&", "/facts?", "/tasks?"}) {
      all += rig.Get(fmt::format("{}{}at={}", RandomHistory::kPath, route, seq)).body + '\n';
    }
    return all;
  }

  // Replaces or deletes the service's entries that begin with `prefix`. Returns how many.
  std::size_t Spoil(const std::string& prefix, bool remove) {
    log::Batch batch;
    EXPECT_TRUE(rig_.log->Scan(prefix, "", [&](std::string_view key, std::string_view value) {
      std::string damaged(value);
      if (!remove) damaged[damaged.size() / 2] ^= 1;
      batch.entries.push_back({std::string(key), remove ? std::nullopt : std::optional(damaged)});
      return true;
    }));
    const std::size_t count = batch.entries.size();
    EXPECT_TRUE(log::AppendAndWait(*rig_.log, std::move(batch)));
    rig_.Restart();
    return count;
  }

  Rig rig_;
  RandomHistory history_{rig_, GetParam()};
};

TEST_P(Property, ReplayEqualsTheLiveStateWithSnapshotsAndWithout) {
  std::map<Seq, std::string> live;
  for (int i = 0; i < 12; ++i) {
    Steps(25);
    const Seq version = Get("")["version"].Integer().value_or(0);
    live[version] = ViewsAt(rig_, version);
  }
  const auto listed = [&] {
    return rig_.Get("/v1/runs?label=team:a").body + rig_.Get("/v1/runs?status=idle").body +
           rig_.Get("/v1/alerts").body + rig_.Get("/v1/approvals").body;
  };
  // The alert of a jump is the process's own. A start corrects the run, and the next forgets it.
  while (rig_.Get("/v1/alerts").body.find(R"("kind":"clock")") != std::string::npos) rig_.Restart();
  const std::string lists = listed();
  const auto expect_same = [&](const char* when) {
    for (const auto& [seq, views] : live)
      ASSERT_EQ(ViewsAt(rig_, seq), views) << when << ", at " << seq;
    EXPECT_EQ(listed(), lists) << when;
  };
  EXPECT_EQ(rig_.Post("/v1/verify", "")["findings"].text(), "[]");
  rig_.Restart();
  expect_same("after a restart");
  Spoil(Key(service::index::kSnapshots), false);
  expect_same("with damaged snapshots");
  Spoil(Key(service::index::kSnapshots), true);
  expect_same("without snapshots");
  EXPECT_GT(Spoil("", true), 0U);
  expect_same("without any index");
}

TEST_P(Property, ASnapshotHoldsTheWholeState) {
  Steps(300);
  const service::History history({*rig_.log}, "r");
  projector::State state;
  for (const Event& event : Events()) {
    const auto closed = history.Replay(state, event);
    ASSERT_TRUE(closed) << closed.error().message;
    ASSERT_TRUE(projector::UnpackState(projector::PackState(state)) == state)
        << "at " << state.version;
    for (const projector::Call& call : *closed)
      ASSERT_TRUE(projector::UnpackCall(projector::PackCall(call)) == call);
  }
}

// The promise, checked from the events alone and without the projector.
TEST_P(Property, NoSecondPermissionWithoutProofOrAHarmlessRepeat) {
  struct Known {
    Event intent;
    std::map<std::uint64_t, Event> may_have_happened = {};  // By attempt.
    std::uint64_t attempts = 0;
    bool closed = false;
  };
  Steps(600);
  std::map<std::string_view, Known> calls;
  Epoch open_epoch = 0;
  bool proof = false;
  for (const Event& event : Events()) {
    if (event.type() == "lease.began") open_epoch = event->epoch();
    if (event.type() == "lease.ended") open_epoch = 0;
    if (event.type() == "tool.intent") calls.emplace(event.id(), Known{event});
    if (event->call() == nullptr || calls.count(Text(event->call())) == 0) continue;
    Known& call = calls.at(Text(event->call()));
    const Value outcome = event.data()["outcome"];
    if (event.type() == "tool.result" && outcome.is("not_done"))
      call.may_have_happened.erase(event->attempt());
    if (event.type() == "tool.settled" && outcome.is("not_done")) {
      EXPECT_TRUE(proof || !event.id().starts_with("oncelog:"))
          << "settled without a seal at " << event->seq();
      call.may_have_happened.clear();
    }
    proof = event.data()["answer"].is("absent") && event.data()["sealed"].is_true();
    call.closed |=
        outcome.is("done") || (event.type() == "tool.settled" && !outcome.is("not_done"));
    if (event.type() != "tool.call") continue;

    EXPECT_FALSE(call.closed) << "at " << event->seq();
    EXPECT_EQ(event->epoch(), open_epoch) << "at " << event->seq();
    for (const auto& [number, earlier] : call.may_have_happened) {
      const bool key_holds = call.intent->repeat() == fb::Repeat::keyed && earlier->epoch() != 0 &&
                             event->at() - earlier->at() < call.intent->key_ttl_ms();
      EXPECT_TRUE(call.intent->repeat() == fb::Repeat::safe || key_holds) << "at " << event->seq();
    }
    call.may_have_happened.emplace(++call.attempts, event);
  }
  EXPECT_GT(calls.size(), 0U);
}

TEST_P(Property, EachRequestIsAPrefixOfTheNextAndBreaksNoProvidersRule) {
  Steps(200);
  std::map<std::string_view, std::vector<std::string>> before;
  std::map<std::string_view, std::string> waiting;
  for (const Event& event : Events()) {
    // These rewrite the past on purpose.
    if (event.type() == "compaction" || event.type() == "run.rewound" || event->continues())
      before.clear();
    if (event.type() == "run.configured")
      std::erase_if(before, [](auto& entry) { return entry.first != "neutral"; });
    const bool request = event.type() == "model.request" && !event->continues();
    if (!request && event->seq() % 7 != 0) continue;
    const Seq idle_or_not = request ? event->seq() - 1 : event->seq();
    const bool ready = Get(fmt::format("?at={}", idle_or_not))["cursor"]["next"].is("call_model");

    std::vector<std::string_view> formats = formats::ProviderNames();
    formats.emplace_back("neutral");
    for (const std::string_view format : formats) {
      const Answer body = Get(fmt::format("/transcript?format={}&at={}", format, event->seq()));
      if (format != "neutral") {
        ASSERT_THAT(BrokenRules(format, Value(body.body), ready), testing::IsEmpty())
            << format << ": " << body.body;
      }
      if (!request) continue;
      std::vector<std::string> now;
      for (const Value message : MessagesOf(Value(body.body))) now.emplace_back(message.text());
      std::vector<std::string> old = std::exchange(before[format], now);
      // A program that was interrupted is taken out.
      const std::string program = std::exchange(waiting[format], WaitingProgram(Value(body.body)));
      if (!program.empty() && body.body.find(json::Quoted(program)) == std::string::npos) continue;
      // The other exception: the words that prompted a turn which left nothing give way to a
      // user's.
      const auto prompts = [](const std::string& message) {
        return message.find(R"x("(Continue.)")x") != std::string::npos;
      };
      if (!old.empty() && now.size() >= old.size() && prompts(old.back()) &&
          Value(now[old.size() - 1])["role"].is("user"))
        old.pop_back();
      now.resize(old.size());
      ASSERT_EQ(now, old) << format << " at " << event->seq();
    }
  }
}

TEST_P(Property, AnyCutCanBeCompactedAndPartsNoCallFromItsResult) {
  for (int round = 0; round < 8; ++round) {
    Steps(25);
    Seq through = 0;
    for (const int keep : {100'000, 2000, 300, 40 * round}) {
      const Answer older = Get(fmt::format("/transcript?format=anthropic&keep_tokens={}", keep));
      ASSERT_THAT(BrokenRules("anthropic", Value(older.body), false), testing::IsEmpty());
      ASSERT_GE(older["through"].Integer(), std::int64_t(through));
      through = older["through"].Integer().value_or(0);
    }
    const Answer view = Get("");
    if (through == 0 || view["status"].is("ended")) continue;
    const Answer compacted = rig_.Post(
        std::string(RandomHistory::kPath) + "/events",
        BatchJson({EventJson("compaction", json::ObjectOf("through", through, "summary", "s"))},
                  view["lease"]["epoch"].Integer().value_or(0)));
    ASSERT_EQ(compacted.status, 200U) << compacted.body;
  }
}

TEST_P(Property, NoAttemptWithoutItsApprovalOrAfterItsRewindOrItsOnce) {
  Steps(500);
  struct Known {
    Event intent;
    bool approved = false;
    bool rewound = false;
  };
  std::map<std::string, Known> calls;
  std::map<std::string, std::string> done_once;  // The call that did it, by tool and string.
  for (const Event& event : Events()) {
    const json::Object data(event.data());
    if (event.type() == "tool.intent") calls.emplace(event.id(), Known{event});
    for (auto& [id, call] : calls)
      call.rewound |=
          event.type() == "run.rewound" && std::int64_t(call.intent->seq()) > data["to"].Integer();
    const auto named = calls.find(data["call"].String());
    if (named == calls.end()) continue;
    Known& call = named->second;
    const json::Object intent(call.intent.data());
    const std::string once =
        intent["once"] ? intent["tool"].String() + intent["once"].String() : "";
    call.approved |= data["decision"].is("approve") || data["decision"].is("change");
    if (data["outcome"].is("done") && event.type() == "tool.result" && !once.empty())
      done_once.emplace(once, named->first);
    if (event.type() != "tool.call" || event->epoch() == 0) continue;
    EXPECT_TRUE(call.approved || !intent["approval"].is_true()) << "at " << event->seq();
    EXPECT_FALSE(call.rewound) << "at " << event->seq();
    EXPECT_FALSE(done_once.contains(once)) << "at " << event->seq();
  }
  EXPECT_GT(calls.size(), 0U);
}

TEST_P(Property, EachChildIsMadeOnceAndHeardOnce) {
  Steps(400);
  rig_.Post("/v1/runs/r/events", BatchJson({EventJson("run.ended", R"({"outcome":"cancelled"})")}));
  rig_.Restart();
  rig_.Wait(0);
  std::map<std::string, int> heard;  // By call.
  for (const Event& event : Events()) {
    const json::Object data(event.data());
    if (event.type() == "tool.call" && data["child"]) {
      EXPECT_TRUE(heard.emplace(data["call"].String(), 0).second) << "at " << event->seq();
      EXPECT_TRUE(rig_.Get("/v1/runs/" + data["child"].String())["status"].is("ended"));
    }
    if (event.type() == "tool.settled" && heard.contains(data["call"].String()))
      ++heard[data["call"].String()];
  }
  EXPECT_THAT(heard, testing::Each(testing::Pair(testing::_, 1)));
  EXPECT_EQ(rig_.Get("/v1/runs?limit=1000")["runs"].Items().size(), heard.size() + 1);
}

TEST_P(Property, EachSignalIsTakenOnceAndInOrder) {
  Steps(500);
  std::map<std::string, std::deque<Seq>> kept;  // By name.
  std::map<std::string, Event> waits;           // By call.
  for (const Event& event : Events()) {
    const json::Object data(event.data());
    if (event.type() == "signal.sent") kept[data["signal"].String()].push_back(event->seq());
    if (event.type() == "tool.waiting") {
      EXPECT_TRUE(waits.emplace(data["call"].String(), event).second) << "at " << event->seq();
    }
    if (!event.id().starts_with("oncelog:woke:")) continue;
    const Event& began = waits.at(data["call"].String());
    std::deque<Seq>& signals = kept[began.data()["signal"].String()];
    if (!data["signal_seq"]) {
      EXPECT_THAT(signals, testing::IsEmpty()) << "at " << event->seq();
      continue;
    }
    ASSERT_FALSE(signals.empty()) << "at " << event->seq();
    EXPECT_EQ(data["signal_seq"].Integer(), std::int64_t(signals.front())) << "at " << event->seq();
    signals.pop_front();
  }
  std::size_t left = 0;
  for (const auto& [name, signals] : kept) left += signals.size();
  EXPECT_EQ(Get("")["signals"].Integer().value_or(0), left);
}

TEST_P(Property, EachPartOfAStreamIsClosedOnceAndAfterItsText) {
  Steps(400);
  rig_.Post("/v1/runs/r/events", BatchJson({EventJson("run.ended", R"({"outcome":"failed"})")}));
  std::map<std::int64_t, bool> open;
  const Answer watched = Get("/watch?limit=1000");
  for (const Value item : watched["events"].Items()) {
    if (item["type"].is("end")) continue;
    const bool text = item["type"].is("text");
    bool& is_open = open.emplace(item["part"].Integer().value_or(0), text).first->second;
    EXPECT_TRUE(std::exchange(is_open, text)) << item.text();
  }
  EXPECT_THAT(open, testing::Each(testing::Pair(testing::_, false)));
  EXPECT_TRUE(watched["events"].Items().back()["type"].is("end"));
}

TEST_P(Property, NoCallThatACancelFoundUnstartedEverStarts) {
  Steps(150);
  const Answer before = Get("");
  if (before["cancel"]) return;
  rig_.Post("/v1/runs/r/events", BatchJson({EventJson("cancel.requested", "{}")}));
  Steps(100);
  for (const Value call : before["calls"].Items()) {
    if (call["inner"] || (!call["state"].is("intended") && !call["state"].is("awaiting_approval")))
      continue;
    EXPECT_EQ(Get("/calls/" + call["call"].String())["attempt"].text(), call["attempt"].text());
  }
}

TEST_P(Property, ARewindGoesBackToWhatWasShownThen) {
  Steps(300);
  for (const Event& event : Events()) {
    if (event.type() != "run.rewound") continue;
    const std::int64_t to =
        Get(fmt::format("/effects?after={}", event.data()["to"].text()))["to"].Integer().value_or(
            0);
    if (to == 0) continue;
    const auto both = [&](const char* route) {
      return std::pair(Get(fmt::format("{}?at={}", route, to)),
                       Get(fmt::format("{}?at={}", route, event->seq())));
    };
    const auto [tasks, tasks_now] = both("/tasks");
    EXPECT_EQ(tasks.body, tasks_now.body);
    const auto [facts, facts_now] = both("/facts");
    const auto seqs = [](const Answer& answer) {
      std::string all;
      for (const Value fact : answer["facts"].Items()) all += std::string(fact["seq"].text()) + ' ';
      return all;
    };
    EXPECT_EQ(seqs(facts), seqs(facts_now));
    // Only what has become of a call may differ, or be added as news.
    const auto [transcript, transcript_now] = both("/transcript");
    EXPECT_EQ(WordsOf(transcript), WordsOf(transcript_now)) << "at " << event->seq();
  }
}

TEST_P(Property, AForkShowsItsOriginsWordsAndCanBeCompactedAnywhere) {
  for (int round = 0; round < 5; ++round) {
    Steps(30);
    std::string from = "r";
    for (const char* level : {"a", "b"}) {
      const std::string run = fmt::format("fork{}{}", round, level);
      const std::string path = "/v1/runs/" + run;
      const Answer origin = rig_.Get("/v1/runs/" + from + "/transcript");
      const Answer view =
          rig_.Post("/v1/runs/" + std::exchange(from, run) + "/fork", json::ObjectOf("run", run));
      ASSERT_EQ(view["calls"].text(), "[]") << view.body;
      const Answer transcript = rig_.Get(path + "/transcript");
      EXPECT_EQ(WordsOf(transcript), WordsOf(origin));
      const std::vector<Value> messages = transcript["messages"].Items();

      const Answer older = rig_.Get(fmt::format("{}/transcript?keep_tokens={}", path, 30 * round));
      const std::string compaction = json::ObjectOf("through", older["through"], "summary", "s");
      ASSERT_EQ(
          rig_.Post(path + "/events", BatchJson({EventJson("compaction", compaction)})).status,
          200U);
      const std::size_t covered = older["messages"].Items().size();
      EXPECT_EQ(rig_.Get(path + "/transcript")["messages"].Items().size(),
                messages.size() - covered + 1)
          << transcript.body << compaction;
      EXPECT_EQ(rig_.Get(path)["cursor"]["next"].text(),
                messages.empty() ? R"("call_model")" : view["cursor"]["next"].text());
      for (const std::string_view format : formats::ProviderNames()) {
        const Answer body = rig_.Get(fmt::format("{}/transcript?format={}", path, format));
        ASSERT_THAT(BrokenRules(format, Value(body.body), view["cursor"]["next"].is("call_model")),
                    testing::IsEmpty())
            << body.body;
      }
    }
  }
  EXPECT_EQ(rig_.Post("/v1/verify", "")["findings"].text(), "[]");
}

TEST_P(Property, AnExportGivesAnotherStoreTheSameRun) {
  history_.spawns = false;  // They would be other runs' exports.
  Steps(200);
  Rig other;
  other.Wait(rig_.clock->Now() - other.clock->Now());  // Or it would correct the run's times.
  const Seq version = Get("")["version"].Integer().value_or(0);
  for (Seq after = 0; after < version; after += 37) {
    std::string lines;
    // The pages overlap, as when an import is run again.
    const Answer page = Get(fmt::format("/export?after={}&limit=50", after));
    for (const Value event : page["events"].Items()) lines += std::string(event.text()) + '\n';
    const Answer imported =
        other.Post(after + 50 < version ? "/v1/import?more=true" : "/v1/import", lines);
    ASSERT_EQ(imported.status, 200U) << imported.body;
    if (after + 50 >= version) break;
    other.Restart();
    other.Wait(60'000);
    ASSERT_EQ(other.Get(fmt::format("/v1/runs/r/events?after={}", after + 50))["events"].text(),
              "[]");
  }
  const std::string events = fmt::format("/events?limit=1000&before={}", version + 1);
  EXPECT_EQ(other.Get("/v1/runs/r" + events)["events"].text(), Get(events)["events"].text());
  const Answer here = Get("");
  const bool open = !here["status"].is("ended") && (here["lease"] || here["calls"].text() != "[]");
  const Answer added = other.Get(fmt::format("/v1/runs/r/events?after={}", version));
  std::vector<Value> own = added["events"].Items();
  // Text that was under way is dropped with its lease.
  std::erase_if(own, [&](Value event) { return open && event["type"].is("stream.closed"); });
  ASSERT_EQ(own.size(), open ? 1U : 0U) << added.body;
  EXPECT_TRUE(!open || own.front()["type"].is("run.restored"));
  EXPECT_TRUE(other.Post("/v1/verify", "")["ok"].is_true());
  EXPECT_EQ(ViewsAt(other, version), ViewsAt(rig_, version));
}

INSTANTIATE_TEST_SUITE_P(Seed, Property, testing::Range(0U, SeedCount()));

}  // namespace
}  // namespace oncelog::test
