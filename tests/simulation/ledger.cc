#include "tests/simulation/ledger.h"

#include <algorithm>

namespace oncelog::test {
namespace {

std::string FeedPage(const std::string& cursor, int limit) {
  return fmt::format("/v1/events?limit={}{}{}", limit, cursor.empty() ? "" : "&cursor=", cursor);
}

}  // namespace

std::string MustGet(Rig& rig, const std::string& target) {
  Answer answer = rig.Get(target);
  Require(answer.status == 200, "GET {} failed: {}", target, answer.body);
  return std::move(answer.body);
}

void Ledger::Sent(const std::string& run, std::vector<std::string> ids) {
  batches_.emplace_back(run, std::move(ids));
}

void Ledger::Acknowledged(const std::string& run, const std::string& id, Seq seq,
                          std::string data) {
  Stored& known = acknowledged_[{run, id}];
  if (seq == 0) return;
  Require(known.seq == 0 || known.seq == seq, "event {} of {} was acknowledged at two seqs", id,
          run);
  known = {seq, std::move(data)};
}

void Ledger::SawEvents(json::Value events) {
  for (const json::Value event : events.Items()) {
    const json::Object fields(event);
    const Name name(fields["run"].String(), fields["id"].String());
    const std::string& before = seen_.try_emplace(name, event.text()).first->second;
    Require(before == event.text(), "readers saw both {:.300} and {:.300}", before, event.text());
  }
}

void Ledger::SawView(const std::string& target, const Answer& view) {
  // Whether a retry is due depends on the time of asking, and so on more than the version.
  if (view.body.find(R"("retry_at")") != std::string::npos) return;
  const std::string at = fmt::format("{}?at={}", target, view["version"].text());
  const std::string& before = views_.try_emplace(at, view.body).first->second;
  Require(before == view.body, "readers saw two versions of {}: {} and {}", at, before, view.body);
}

std::string Ledger::NextFeedPage() const { return FeedPage(cursor_, 100); }

void Ledger::SawFeedPage(const Answer& page) {
  for (const json::Value event : page["events"].Items()) feed_.emplace_back(event.text());
  cursor_ = page["cursor"].String();
}

std::map<Ledger::Name, Ledger::Stored> Ledger::ReadFeed(Rig& rig) const {
  std::map<Name, Stored> stored;
  std::map<std::string, Seq> versions;
  for (std::string cursor;;) {
    const std::string body = MustGet(rig, FeedPage(cursor, 1000));
    const json::Object page{json::Value(body)};
    const std::vector<json::Value> events = page["events"].Items();
    if (events.empty()) break;
    cursor = page["cursor"].String();
    for (const json::Value event : events) {
      const json::Object fields(event);
      const Name name(fields["run"].String(), fields["id"].String());
      const Seq seq = fields["seq"].Integer().value_or(0);
      Require(seq == ++versions[name.first], "the feed is out of order at {:.300}", event.text());
      Require(stored.size() >= feed_.size() || feed_[stored.size()] == event.text(),
              "a reader saw another event at position {} of the feed", stored.size() + 1);
      Stored entry{seq, std::string(fields["data"].text()), std::string(event.text())};
      Require(stored.emplace(name, std::move(entry)).second, "event {} of {} is there twice",
              name.second, name.first);
    }
  }
  for (const auto& [run, version] : versions) {
    const std::string view = MustGet(rig, "/v1/runs/" + run);
    Require(json::Value(view)["version"].Integer() == static_cast<std::int64_t>(version),
            "the feed has {} events of {}", version, view);
  }
  return stored;
}

void Ledger::Check(Rig& rig) {
  const std::map<Name, Stored> stored = ReadFeed(rig);
  for (const auto& [name, promised] : acknowledged_) {
    const auto found = stored.find(name);
    Require(found != stored.end() && (promised.seq == 0 || promised.seq == found->second.seq) &&
                (promised.data.empty() || promised.data == found->second.data),
            "acknowledged event {} of {} is gone or changed", name.second, name.first);
  }
  for (const auto& [run, ids] : batches_) {
    std::vector<Seq> seqs;
    for (const std::string& id : ids) {
      const auto found = stored.find({run, id});
      if (found != stored.end()) seqs.push_back(found->second.seq);
    }
    Require(seqs.empty() || (seqs.size() == ids.size() && std::ranges::is_sorted(seqs) &&
                             seqs.back() - seqs.front() + 1 == ids.size()),
            "the batch {} of {} is neither whole nor absent", fmt::join(ids, ","), run);
  }
  Require(stored.size() >= feed_.size(), "a reader saw {} events in the feed, and {} are left",
          feed_.size(), stored.size());
  MustGet(rig, NextFeedPage());
  for (const auto& [name, text] : seen_) {
    const auto found = stored.find(name);
    Require(found != stored.end() && found->second.text == text,
            "a reader saw what is now gone: {:.300}", text);
  }
  for (const auto& [target, body] : std::exchange(views_, {})) {
    const std::string now = MustGet(rig, target);
    Require(now == body, "a reader saw {} as {}, and it is now {}", target, body, now);
  }
}

}  // namespace oncelog::test
