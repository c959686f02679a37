#pragma once

#include "formats/provider.h"

// What the two OpenAI formats have in common.
namespace oncelog::formats::openai {

inline std::string DataUrl(const Piece& media) {
  return fmt::format("data:{};base64,{}", media.media_type, media.text);
}

// These formats have no flag for an error, so the text has to say it.
inline std::string OutcomeText(const Outcome& outcome) {
  return outcome.error && !outcome.text.starts_with("Error") ? "Error: " + outcome.text
                                                             : outcome.text;
}

// `input` and `output` name the two counts, each of which has its "_details" beside it.
inline void ReadUsage(Fields& response, const std::string& input, const std::string& output,
                      Reply& reply) {
  const json::Value given = response.Object("usage");
  const json::Object counts(given);
  const json::Object details(counts[input + "_details"]);
  const json::Object made(counts[output + "_details"]);
  Reply::Usage& usage = reply.usage;
  usage.cache_read = Tokens(details["cached_tokens"]);
  if (!details["cached_tokens"] && !reply.portable)
    usage.cache_read = Tokens(counts["prompt_cache_hit_tokens"]);  // DeepSeek's word.
  usage.cache_write = Tokens(details["cache_write_tokens"]);
  usage.input =
      std::max<std::int64_t>(Tokens(counts[input]) - usage.cache_read - usage.cache_write, 0);
  usage.output = Tokens(counts[output]);
  usage.input_audio = Tokens(details["audio_tokens"]);
  usage.output_audio = Tokens(made["audio_tokens"]);
  usage.output_image = Tokens(made["image_tokens"]);
  reply.AddTerm("service_tier", response.Any("service_tier"));
  reply.cost_usd = ReportedCost(given);
  reply.model = response.String("model");
}

}  // namespace oncelog::formats::openai
