#include "projector/redaction.h"

#include <charconv>

#include "base/json_writer.h"
#include "projector/features/repeats.h"

namespace oncelog::projector {
namespace {

// JSON's numbers are too short for these.
std::uint64_t WholeIn(json::Value decimal) {
  const std::string digits = decimal.String();
  std::uint64_t number = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), number);
  return number;
}

Hash HashIn(json::Value hex) {
  Hash hash{};
  return ParseHex(hex.String(), hash) ? hash : Hash();
}

}  // namespace

std::size_t MarksIn(std::string_view text) {
  std::size_t count = 0;
  for (std::size_t at = 0; (at = text.find(kRedactedMark, at)) != std::string::npos; ++at) ++count;
  return count;
}

void ReadRedacted(Fields& data, Draft& /*draft*/) { data.Array("events", Fields::kRequired); }

std::string KeptOf(const Event& event, std::string_view tool) {
  if (event.redacted()) return std::string(Text(event->kept()));
  json::Writer kept;
  kept.BeginObject().Optional("once", Text(event->once()));
  if (event->kind() == fb::Kind::tool_intent || event->kind() == fb::Kind::tool_approval) {
    kept.Field("input", Hex(InputDigestOf(event)));
    kept.Field("action", std::to_string(InputActionOf(event, tool)));
  }
  if (event->prompt_digest() != 0) kept.Field("prompt", std::to_string(event->prompt_digest()));
  return kept.EndObject().Finish();
}

void TakeKept(Draft& draft) {
  fb::EventT& event = draft.event;
  if (event.kept.empty()) return;
  const json::Object kept{json::Value(event.kept)};
  event.once = kept["once"].String();
  event.prompt_digest = WholeIn(kept["prompt"]);
  if (event.kind != fb::Kind::tool_intent) return;
  event.action = WholeIn(kept["action"]);
  draft.input_digest = HashIn(kept["input"]);
}

Hash InputDigestOf(const Event& event) {
  return event.redacted() ? HashIn(json::Value(Text(event->kept()))["input"])
                          : Sha256(event.data()["input"].text());
}

std::uint64_t InputActionOf(const Event& event, std::string_view tool) {
  return event.redacted() ? WholeIn(json::Value(Text(event->kept()))["action"])
                          : ActionOf(tool, event.data()["input"]);
}

bool MayBeLeftOf(json::Value data, const Event& stored) {
  if (!stored.redacted() && !stored.decided()["masked"]) return false;
  // Its id comes from its place in a file, and a member's name may have gone, and with it its
  // order.
  if (stored->imported()) return true;
  const std::string whole = json::Canonical(data);
  const std::string left = json::Canonical(stored.data());
  std::size_t at = 0;
  for (std::size_t begin = 0; begin < left.size() && at != std::string::npos;) {
    const std::size_t end = std::min(left.find(kRedactedMark, begin), left.size());
    std::string_view piece = std::string_view(left).substr(begin, end - begin);
    // A number has become a string.
    if (begin > 0 && piece.starts_with('"')) piece.remove_prefix(1);
    if (end < left.size() && piece.ends_with('"')) piece.remove_suffix(1);
    at = whole.find(piece, at);
    if (at != std::string::npos) at += piece.size();
    begin = end + kRedactedMark.size();
  }
  return at != std::string::npos;
}

}  // namespace oncelog::projector
