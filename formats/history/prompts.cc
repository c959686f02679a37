#include "formats/history/prompts.h"

#include <algorithm>

#include "base/text.h"

namespace oncelog::history {

std::string_view Trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

bool BeginsWithAny(std::string_view text, std::initializer_list<std::string_view> starts) {
  text = Trimmed(text);
  return std::ranges::any_of(starts, [&](auto start) { return text.starts_with(start); });
}

std::optional<Prompt> TypedIn(std::string_view tag, std::string_view text) {
  const std::string close = fmt::format("</{}>", tag);
  const std::size_t open =
      std::min(text.find(fmt::format("<{}>", tag)), text.find(fmt::format("<{} ", tag)));
  const std::size_t begin = text.find('>', open);
  const std::size_t end = text.rfind(close);
  if (end == std::string_view::npos || begin >= end) return std::nullopt;
  return Prompt{text.substr(0, open), Trimmed(text.substr(begin + 1, end - begin - 1)),
                text.substr(end + close.size())};
}

std::string_view Enclosed(std::string_view text, std::string_view open, std::string_view close) {
  const std::size_t begin = text.find(open);
  if (begin == std::string_view::npos) return {};
  text.remove_prefix(begin + open.size());
  return text.substr(0, text.find(close));
}

std::optional<Recorder::Mark> Say(Recorder& run, json::Value content, const Voice& voice,
                                  std::string_view author) {
  struct Said {
    bool typed;
    std::vector<std::string> blocks = {};
  };
  std::vector<Said> all;
  const auto add = [&](bool typed, std::string block) {
    if (all.empty() || all.back().typed != typed) all.push_back({typed});
    all.back().blocks.push_back(std::move(block));
  };
  bool whole = true;
  for (const json::Value block : content.is_array() ? content.Items() : std::vector{content}) {
    const std::string text = (block.is_string() ? block : block["text"]).String();
    if (IsBlank(text)) {
      // An image goes with the text that announces it.
      add(all.empty() || all.back().typed, std::string(block.text()));
      continue;
    }
    const Prompt prompt = voice.split(text);
    whole &= prompt.typed.size() == text.size() || prompt.before.size() == text.size();
    for (const auto& [typed, piece] :
         {std::pair(false, prompt.before), {true, prompt.typed}, {false, prompt.after}}) {
      if (!IsBlank(piece)) add(typed, json::ObjectOf("type", "text", "text", piece));
    }
  }
  std::optional<Recorder::Mark> first;
  for (const Said& said : all) {
    const std::string blocks = ListOf(said.blocks);
    Recorder::Mark mark = run.User(whole && all.size() == 1 ? content : json::Value(blocks),
                                   said.typed ? author : voice.agent);
    if (!first) first = std::move(mark);
  }
  return std::ranges::any_of(all, &Said::typed) ? first : std::nullopt;
}

}  // namespace oncelog::history
