#include "tools/cli/copy/import_upgrade.h"

#include <array>

#include "base/bytes.h"
#include "base/json_writer.h"
#include "base/text.h"
#include "tools/client/pages.h"

namespace oncelog::cli {
namespace {

constexpr std::string_view kUpgradeReason = "replaced by `oncelog import --upgrade`";

// "COUNT-HASH".
std::optional<std::pair<std::uint64_t, std::uint64_t>> ParsePlace(std::string_view place) {
  const std::size_t dash = place.find('-');
  const auto count = ParseCount(place.substr(0, dash));
  std::array<std::uint8_t, 8> hash{};
  if (!count || !ParseHex(place.substr(dash + 1), hash)) return std::nullopt;
  return std::pair(*count, LastNumber(AsText(hash)));
}

Result<void> ForEachInFeed(client::Api& api, std::string_view type,
                           const std::function<void(const json::Object&)>& visit) {
  for (std::string cursor;;) {
    const auto page = api.Get(fmt::format("/v1/events?type={}&limit={}{}", type, kPageItemsMax,
                                          client::Parameter("cursor", cursor)));
    if (!page) return Fail(page);
    const json::Object reply{json::Value(*page)};
    for (const json::Object& event : reply["events"].Objects()) visit(event);
    if (const std::string next = reply["cursor"].String(); std::exchange(cursor, next) == next)
      return {};
  }
}

}  // namespace

bool OutdatedRun::HasPlace(std::string_view place) { return ParsePlace(place).has_value(); }

Result<OutdatedRun> OutdatedRun::Load(client::Api& api, const std::string& run) {
  OutdatedRun outdated;
  const auto read = client::FindEvent(
      api, {.run = run, .latest_first = false, .first_page = kPageItemsMax},
      [&](json::Value value) {
        const json::Object event(value);
        const auto place = ParsePlace(event["meta"]["record"].String());
        if (!place || !event["imported"].is_true()) {
          outdated.touched_ = true;
        } else if (outdated.places_.empty() || outdated.places_.back().first < place->first) {
          outdated.places_.push_back(*place);
        }
        return false;
      });
  if (!read) return Fail(read);
  return outdated;
}

// Such a record took a place, though no event shows its hash: it only added to a turn's usage.
bool OutdatedRun::LeftNoEvent(json::Value record) {
  const json::Object fields(record);
  const json::Object inner(fields[fields["payload"] ? "payload" : "message"]);
  if (const json::Value total = inner["info"]["total_token_usage"])
    return !json::Equal(total, json::Value(std::exchange(total_usage_, total.text())));
  return (fields["type"].is("assistant") || inner["role"].is("assistant")) &&
         inner["content"].text() == "[]";
}

void OutdatedRun::Compare(const Hash& digest, json::Value record) {
  matched_ = false;
  if (places_.empty()) return;
  const bool silent = LeftNoEvent(record);
  const Hash chain = Hasher().Bytes(AsText(chain_)).Bytes(AsText(digest)).Finish();
  const auto [count, hash] = places_.front();
  matched_ = count == count_ + 1 ? hash == LastNumber(AsText(chain).substr(0, 8)) : silent;
  if (!matched_) return;
  chain_ = chain;
  if (++count_ < count) return;
  places_.pop_front();
  has_more_ = false;
}

Result<Upgrade> Upgrade::Begin(client::Api& api) {
  Upgrade upgrade;
  Result<void> read = ForEachInFeed(api, "run.forked", [&](const json::Object& event) {
    upgrade.forked_.insert(event["data"]["from"].String());
  });
  if (!read) return Fail(read);
  read = ForEachInFeed(api, "run.erased", [&](const json::Object& event) {
    upgrade.erased_.erase(event["run"].String());
    if (event["data"]["reason"].is(kUpgradeReason)) upgrade.erased_.insert(event["run"].String());
  });
  if (!read) return Fail(read);
  return upgrade;
}

Result<void> Upgrade::Erase(client::Api& api, const std::string& run) {
  const auto erased =
      api.Post(client::RunPath(run) + "/erase", json::ObjectOf("reason", kUpgradeReason));
  if (!erased) return Fail(fmt::format("run '{}' is not replaced", run), erased);
  erased_.insert(run);
  return {};
}

}  // namespace oncelog::cli
