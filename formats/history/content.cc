#include "formats/history/content.h"

#include "base/clock.h"
#include "base/text.h"

namespace oncelog::history {

std::string BlockOf(json::Value block, std::string_view format) {
  if (block.is_string()) return formats::TextBlock(block);
  const json::Object fields(block);
  // Such as a tool's own list of rows.
  if (!fields["type"].is_string()) return json::ObjectOf("type", "text", "text", block.text());
  if (fields["type"].String().ends_with("text") && fields["text"].is_string()) {
    return formats::TextBlock(fields["text"]);
  }
  if (fields["mimeType"].is_string() && fields["data"].is_string()) {
    return formats::MediaBlock(fields["mimeType"], fields["data"]);
  }
  if (const json::Object source(fields["source"]); source["type"].is("base64") &&
                                                   source["media_type"].is_string() &&
                                                   source["data"].is_string()) {
    return formats::MediaBlock(source["media_type"], source["data"]);
  }
  constexpr std::string_view kScheme = "data:";
  constexpr std::string_view kEncoding = ";base64,";
  for (const json::Value place : {fields["image_url"], fields["image_url"]["url"],
                                  fields["file_data"], fields["file"]["file_data"]}) {
    const std::string url = place.String();
    const std::size_t end = url.find(kEncoding);
    if (!url.starts_with(kScheme) || end == std::string::npos) continue;
    return json::ObjectOf("type", "media", "media_type",
                          url.substr(kScheme.size(), end - kScheme.size()), "data",
                          url.substr(end + kEncoding.size()));
  }
  return formats::OpaqueBlock(format, block);
}

std::string ContentOf(json::Value content, std::string_view format) {
  if (content.is_string()) return std::string(content.text());
  if (content && !content.is_array()) return json::Quoted(content.text());
  std::vector<std::string> blocks;
  for (const json::Value block : content.Items()) blocks.push_back(BlockOf(block, format));
  return ListOf(blocks);
}

std::int64_t TokensOf(json::Value count) {
  if (!count.is_string()) return formats::Tokens(count);
  return static_cast<std::int64_t>(ParseCount(count.String()).value_or(0));
}

bool IsSpent(const Usage& usage) {
  return std::ranges::any_of(kUsageCounts, [&](auto count) { return usage.*count > 0; });
}

Usage Gain(const Usage& stated, Usage& counted) {
  Usage gain;
  for (const auto count : kUsageCounts) {
    gain.*count = std::max<std::int64_t>(stated.*count - counted.*count, 0);
    counted.*count += gain.*count;
  }
  return gain;
}

Usage LessCached(Usage usage) {
  usage.input = std::max<std::int64_t>(usage.input - usage.cache_read - usage.cache_write, 0);
  return usage;
}

bool IsTime(json::Value time) {
  constexpr double kMillisMax = 1e14;
  if (time.text().size() > kIdBytesMax) return false;
  const double number = time.is_string() ? static_cast<double>(ParseTime(time.String()).value_or(0))
                                         : time.Number().value_or(0);
  return number > 0 && number < kMillisMax;
}

std::string PlainText(json::Value content) {
  std::string text = content.String();
  for (const json::Value block : content.Items()) {
    const json::Value part = block["text"];
    if (part.is_string()) text += (text.empty() ? "" : "\n\n") + part.String();
  }
  return text;
}

}  // namespace oncelog::history
