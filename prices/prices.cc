#include "prices/prices.h"

#include <fmt/format.h>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <regex>

#include "base/hash.h"
#include "base/json.h"

extern "C" const char oncelog_prices_table[];  // NOLINT: table.js writes it, and embed.cc has it.

namespace oncelog::prices {
namespace {

constexpr std::size_t kFoundMax = 1'000;

// `name` is in lower case.
bool Matches(json::Value rule, const std::string& name) {
  const json::Object one(rule);
  if (one.members().empty()) return false;
  const auto [kind, operand] = one.members().front();
  const auto matches = [&](json::Value part) { return Matches(part, name); };
  if (kind.is("or")) return std::ranges::any_of(operand.Items(), matches);
  if (kind.is("and")) return std::ranges::all_of(operand.Items(), matches);
  const std::string text = operand.String();
  if (kind.is("regex")) return std::regex_search(name, std::regex(text));
  if (kind.is("starts_with")) return boost::istarts_with(name, text);
  if (kind.is("ends_with")) return boost::iends_with(name, text);
  return kind.is("contains") ? boost::icontains(name, text) : boost::iequals(name, text);
}

// The prices of that provider's model, or of the provider that the name points to.
json::Value ListingOf(const std::string& name, std::string_view provider_id = {}) {
  static const std::vector<json::Object> kProviders = json::Value(oncelog_prices_table).Objects();
  static const std::regex kDate(R"(-(20\d\d)(0[1-9]|1[0-2])([0-3]\d)(?=-|:|$))");
  const auto provider = std::ranges::find_if(kProviders, [&](const json::Object& one) {
    return provider_id.empty() ? Matches(one["match"], name) : one["id"].is(provider_id);
  });
  if (provider == kProviders.end()) return {};
  const std::vector<json::Object> models = (*provider)["models"].Objects();
  for (const std::string& spelled : {name, std::regex_replace(name, kDate, "-$1-$2-$3")}) {
    for (const json::Object& model : models) {
      if (Matches(model["match"], spelled)) return model["prices"];
    }
  }
  return {};
}

json::Value Search(const std::string& name) {
  if (const json::Value own = ListingOf(name)) return own;
  const std::size_t slash = name.rfind('/');
  // Bedrock's "us.anthropic.claude-…", OpenRouter's "anthropic/claude-…", and "models/gemini-…".
  if (slash == std::string::npos)
    return name.find('.') < name.find('-') ? ListingOf(name, "aws") : json::Value();
  const json::Value routed = ListingOf(name, "openrouter");
  return routed ? routed : Search(name.substr(slash + 1));
}

bool Holds(const json::Object& period, Millis at) {
  constexpr Millis kDayMs = 86'400'000;
  if (const std::optional<Millis> from = period["from"].Integer()) return at >= *from;
  const Millis opens = period["opens"].Integer().value_or(0);
  const Millis closes = period["closes"].Integer().value_or(kDayMs);
  const Millis time = at % kDayMs;
  return closes < opens ? time >= opens || time < closes : time >= opens && time < closes;
}

// A long prompt raises the price of all of a response's tokens.
Rates RatesOf(const json::Object& period, std::uint64_t prompt) {
  Rates rates{};
  for (std::size_t unit = 0; unit < kUnits; ++unit) {
    const json::Value price = period[kUnitNames.at(unit).name];
    rates.at(unit) = price ? price.Number().value_or(0) : rates.at(kUnitNames.at(unit).whole);
    for (const json::Object& tier : price.Objects()) {
      if (static_cast<std::int64_t>(prompt) > tier["start"].Integer())
        rates.at(unit) = tier["price"].Number().value_or(0);
    }
  }
  return rates;
}

double CostAt(const Rates& rates, Use use) {
  double cost = 0;
  // The parts come first, and leave the rest to their whole.
  for (std::size_t unit = kUnits; unit-- > 0;) {
    std::uint64_t& whole = use.counts.at(kUnitNames.at(unit).whole);
    const std::uint64_t count = std::min(use.counts.at(unit), whole);
    whole -= count;
    cost += static_cast<double>(count) * rates.at(unit);
  }
  return cost / 1e6;
}

}  // namespace

Prices::Prices(Configured configured) : configured_(std::move(configured)) {
  static const std::string kListed = Hex(Sha256(oncelog_prices_table));
  Hasher hasher;
  hasher.Text(kListed);
  for (const auto& [model, rates] : configured_)
    hasher.Text(model).Text(fmt::to_string(fmt::join(rates, " ")));
  version_ = ShortHex(hasher.Finish());
}

std::optional<double> Prices::Cost(std::string_view model, const Use& use, Millis at) const {
  if (const Rates* rates = FindConfigured(model)) return CostAt(*rates, use);
  const json::Object by_tier{json::Value(FindListed(model))};
  const json::Value special = by_tier[use.service_tier];
  const std::vector<json::Object> periods = (special ? special : by_tier["standard"]).Objects();
  if (periods.empty()) return std::nullopt;
  // The last that holds, or else the first.
  const json::Object& period =
      *std::find_if(periods.rbegin(), std::prev(periods.rend()),
                    [&](const json::Object& one) { return Holds(one, at); });
  if (!period["input"]) return std::nullopt;
  const std::uint64_t prompt =
      use.earlier_prompt + use.counts[kInput] + use.counts[kCacheRead] + use.counts[kCacheWrite];
  const double request = use.earlier_prompt == 0 ? period["request"].Number().value_or(0) : 0;
  return CostAt(RatesOf(period, use.several ? 0 : prompt), use) + request;
}

const Rates* Prices::FindConfigured(std::string_view model) const {
  const Rates* best = nullptr;
  std::size_t longest = 0;
  for (const auto& [name, rates] : configured_) {
    if (name == model) return &rates;
    if (name.ends_with('*') && name.size() > longest &&
        model.starts_with(std::string_view(name).substr(0, name.size() - 1))) {
      best = &rates;
      longest = name.size();
    }
  }
  return best;
}

std::string_view Prices::FindListed(std::string_view model) const {
  // std::regex recurses for each character.
  if (model.size() > kIdBytesMax) return {};
  const std::lock_guard lock(mutex_);
  if (const auto known = found_.find(model); known != found_.end()) return known->second;
  if (found_.size() >= kFoundMax) found_.clear();
  std::string name(model);
  return found_[name] = Search(boost::trim_copy(boost::to_lower_copy(name))).text();
}

}  // namespace oncelog::prices
