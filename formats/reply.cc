#include "formats/reply.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace oncelog::formats {
namespace {

// An input must fit under the depth limit inside any request that carries it.
constexpr std::size_t kArgumentsDepthMax = kJsonDepthMax - 8;

// A figure above this is no cost, and must not get its response refused.
constexpr double kResponseCostUsdMax = 1e9;

// The input that a call's arguments spell. Some servers send none at all for a call that has none.
Result<std::string> InputOf(const Reply::Call& call) {
  if (!call.arguments.is_string()) {
    const json::Value given = call.arguments ? call.arguments : call.input;
    return std::string(given ? given.text() : "{}");
  }
  const std::string text = call.arguments.String();
  return IsBlank(text) ? std::string("{}") : json::Parse(text, kArgumentsDepthMax);
}

bool HasValue(const Reply::Members::value_type& member) { return static_cast<bool>(member.second); }

}  // namespace

std::string TextBlock(json::Value text, std::string_view native) {
  json::Writer out;
  out.BeginObject().Field("type", "text").Field("text", text);
  return out.Optional("native", json::Value(native)).EndObject().Finish();
}

std::string MediaBlock(json::Value media_type, json::Value data, std::string_view native) {
  json::Writer out;
  out.BeginObject().Field("type", "media").Field("media_type", media_type).Field("data", data);
  return out.Optional("native", json::Value(native)).EndObject().Finish();
}

std::string OpaqueBlock(std::string_view format, json::Value block) {
  return json::ObjectOf("type", "opaque", "format", format, "block", block);
}

std::string ListOf(const std::vector<std::string>& items) {
  return fmt::format("[{}]", fmt::join(items, ","));
}

std::string Without(json::Value object, std::initializer_list<std::string_view> names) {
  return Envelope(json::Object(object), "", "", names);
}

std::string Envelope(const json::Object& object, std::string_view read, std::string_view rest,
                     std::initializer_list<std::string_view> left_out) {
  json::Writer out;
  out.BeginObject();
  for (const auto& [name, value] : object.members()) {
    if (name.is(read)) {
      out.Optional(read, json::Value(rest));
    } else if (!IsOneOf(name, left_out)) {
      out.Add(name).Add(value);
    }
  }
  return out.EndObject().Finish();
}

void Reply::Usage::Write(json::Writer& out, const Members& terms) const {
  out.BeginObject("usage").Field("input", input, "output", output);
  out.Field("cache_read", cache_read, "cache_write", cache_write);
  const auto some = [&](std::string_view name, std::int64_t count, std::int64_t count_max) {
    if (std::min(count, count_max) > 0) out.Field(name, std::min(count, count_max));
  };
  some("cache_write_1h", cache_write_1h, cache_write);
  some("input_audio", input_audio, input);
  some("cache_read_audio", cache_read_audio, cache_read);
  some("output_audio", output_audio, output);
  some("output_image", output_image, output);
  some("web_searches", web_searches, web_searches);
  for (const auto& [name, word] : terms) out.Optional(name, word);
  out.EndObject();
}

void Reply::AddOpaque(std::string_view format, json::Value block, bool lasting) {
  Add(json::ObjectOf("type", "opaque", "format", format, "block", block, "lasting",
                     json::OnlyIf(!portable, lasting)));
}

void Reply::AddTerm(std::string_view name, json::Value word) {
  if (word.is_string() &&
      !IsOneOf(word, {"", "standard", "default", "auto", "global", "not_available", "ON_DEMAND"})) {
    terms.emplace_back(name, word);
  }
}

void Reply::Add(std::string block) {
  if (pieces.empty() || !pieces.back().intent.empty()) pieces.emplace_back();
  pieces.back().blocks.push_back(std::move(block));
}

void Reply::Add(const Call& call) {
  Piece& piece = pieces.emplace_back();
  const Result<std::string> input = InputOf(call);
  const bool prefixed = !portable && !call.prefix.empty();
  const std::string tool = (prefixed ? call.prefix + '.' : "") + call.name.String();
  const bool named = IsId(call.name.String()) && IsId(tool);
  if (!named) piece.broken = "it names no tool";
  if (!input) piece.broken = "its arguments are cut off or are not JSON";
  if (call.cut_off) piece.broken = "its arguments were cut off";

  json::Writer out;
  out.BeginObject().Field("tool", named ? tool : "unnamed");
  out.Field("input", json::Value(input.value_or("{}")));
  if (call.provider_id.is_string()) out.Field("provider_id", call.provider_id);
  if (call.approval) out.Field("approval", true);
  out.BeginObject("native").Field("format", call.format);
  // The model's own spacing is part of the prompt that a provider has cached.
  if (call.arguments.is_string() && input.value_or("") != call.arguments.String()) {
    out.Field("arguments", call.arguments);
  }
  if (!named) out.Optional("name", call.name);
  for (const auto& [name, value] : call.native) out.Optional(name, value);
  if (!portable && std::ranges::any_of(call.lasting, HasValue)) {
    out.BeginObject("lasting").Field("name", json::OnlyIf(prefixed && named, call.name));
    for (const auto& [name, value] : call.lasting) out.Optional(name, value);
    out.EndObject();
  }
  piece.intent = out.EndObject().EndObject().Finish();
}

bool Reply::HasCalls() const {
  return std::ranges::any_of(pieces, [](const Piece& piece) { return !piece.intent.empty(); });
}

void Reply::Unfinished(fb::Stop how, json::Value reason, json::Value error) {
  unfinished = true;
  stop = how;
  provider_stop = reason;
  provider_error = error;
}

bool IsOneOf(json::Value word, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [&](std::string_view one) { return word.is(one); });
}

std::optional<double> ReportedCost(json::Value usage) {
  const json::Object fields(usage);
  const double charged = fields["cost"].Number().value_or(-1);
  // With the user's own key, the gateway charges only its fee, and the provider the rest.
  const double upstream =
      fields["is_byok"].is_true()
          ? fields["cost_details"]["upstream_inference_cost"].Number().value_or(-1)
          : 0;
  if (charged < 0 || upstream < 0 || charged + upstream > kResponseCostUsdMax) return std::nullopt;
  return charged + upstream;
}

std::int64_t Tokens(json::Value count) {
  return std::max<std::int64_t>(count.Integer().value_or(0), 0);
}

}  // namespace oncelog::formats
