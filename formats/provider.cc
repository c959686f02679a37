#include "formats/provider.h"

#include <algorithm>
#include <array>

namespace oncelog::formats {
namespace {

constexpr std::array kProviders = {Anthropic, OpenAiChat, OpenAiResponses, Gemini};

}  // namespace

const std::vector<std::string_view>& ProviderNames() {
  static const std::vector<std::string_view> kNames = [] {
    std::vector<std::string_view> names;
    names.reserve(kProviders.size());
    for (const auto provider : kProviders) names.push_back(provider().dialect.format);
    return names;
  }();
  return kNames;
}

const Provider* FindProvider(std::string_view format) {
  for (const auto provider : kProviders) {
    if (provider().dialect.format == format) return &provider();
  }
  return nullptr;
}

namespace openai {

bool ValidName(std::string_view name) { return IsPlainWord(name, 64); }

bool ValidId(std::string_view id, std::size_t size_max) {
  return !id.empty() && id.size() <= size_max &&
         std::ranges::all_of(id, [](char byte) { return byte >= ' ' && byte <= '~'; });
}

bool TakesMedia(std::string_view media_type, Dialect::Place place) {
  return place != Dialect::kAssistant && (IsCommonImage(media_type) || media_type == kPdf);
}

std::string DataUrl(const Piece& media) {
  return fmt::format("data:{};base64,{}", media.media_type, media.text);
}

std::string OutcomeText(const Outcome& outcome) {
  return outcome.error && !outcome.text.starts_with("Error") ? "Error: " + outcome.text
                                                             : outcome.text;
}

Reply::Usage ReadUsage(json::Value usage, const std::string& input, const std::string& output) {
  const json::Object counts(usage);
  const json::Object details(counts[input + "_details"]);
  const std::int64_t read = Tokens(details["cached_tokens"]);
  const std::int64_t written = Tokens(details["cache_write_tokens"]);
  return {std::max<std::int64_t>(Tokens(counts[input]) - read - written, 0), Tokens(counts[output]),
          read, written};
}

}  // namespace openai
}  // namespace oncelog::formats
