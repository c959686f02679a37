#include "tools/client/suggest.h"

#include <boost/algorithm/string/replace.hpp>

#include "base/text.h"

namespace oncelog::client {

std::string ShellWord(std::string_view text) {
  const auto plain = [](unsigned char byte) {
    return std::isalnum(byte) != 0 ||
           std::string_view("%+,-./:@_").find(char(byte)) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, plain)) return std::string(text);
  if (Printable(text) == text)
    return '\'' + boost::replace_all_copy(std::string(text), "'", R"('\'')") + '\'';
  // What a terminal must not be shown is spelled in octal, which any shell's printf reads.
  std::string octal;
  for (const unsigned char byte : text) {
    octal += std::isalnum(byte) != 0 ? std::string(1, char(byte)) : fmt::format("\\{:03o}", byte);
  }
  return fmt::format(R"sh("$(printf '{}')")sh", octal);
}

std::string Suggest(const Api& api, std::string_view command,
                    const std::vector<std::string>& operands, std::string_view options) {
  std::string flags = options.empty() ? "" : fmt::format(" {}", options);
  if (api.url_given) flags += " --url " + ShellWord(api.url());
  std::string words;
  for (const std::string& operand : operands) words += ' ' + ShellWord(operand);
  const bool dashed = std::ranges::any_of(
      operands, [](auto& word) { return word.starts_with('-') || word == "++"; });
  return fmt::format("oncelog {}{}", command, dashed ? flags + " --" + words : words + flags);
}

std::string SuggestDecision(const Api& api, std::string_view command, const std::string& run,
                            const json::Object& call) {
  std::string seen = "--key " + ShellWord(call["key"].String());
  if (const auto hold = call["hold"].Integer()) seen += fmt::format(" --hold {}", *hold);
  return Suggest(api, command, {run, call["call"].String()}, seen);
}

}  // namespace oncelog::client
