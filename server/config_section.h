#pragma once

#include <fmt/format.h>
#include <toml++/toml.h>
#include <filesystem>

#include "base/io/http_client.h"
#include "base/text.h"

namespace oncelog::server {

// Reads one table. The first fault is kept, with its line; keys that nobody read are faults too.
class Section {
 public:
  Section(const toml::table& table, const std::filesystem::path& file, Result<void>& status)
      : table_(table), file_(file), status_(status) {}

  void Refuse(std::string_view key, std::string_view problem) {
    if (!status_) return;
    status_ =
        Fail(Code::kInvalid, "{}, line {}: {} {}", file_.native(),
             (table_.contains(key) ? table_.find(key)->first.source() : table_.source()).begin.line,
             Printable(key, 100), problem);
  }

  const toml::node* Take(std::string_view key) {
    known_.push_back(key);
    return table_.get(key);
  }

  std::optional<std::int64_t> Integer(std::string_view key, std::int64_t min, std::int64_t max) {
    const toml::node* node = Take(key);
    if (node == nullptr) return std::nullopt;
    const auto number = node->value_exact<std::int64_t>();
    if (number && *number >= min && *number <= max) return number;
    Refuse(key, fmt::format("must be a whole number from {} to {}", min, max));
    return std::nullopt;
  }

  std::optional<double> Number(std::string_view key, double max) {
    const toml::node* node = Take(key);
    if (node == nullptr) return std::nullopt;
    const double number = node->is_number() ? node->value_or(-1.0) : -1;
    if (number >= 0 && number <= max) return number;
    Refuse(key, fmt::format("must be a number from 0 to {}", max));
    return std::nullopt;
  }

  template <class T>
  void Read(std::string_view key, T& into, std::int64_t min, std::int64_t max,
            std::int64_t unit = 1) {
    if (const auto number = Integer(key, min, max)) into = static_cast<T>(*number * unit);
  }

  std::optional<std::string> Text(std::string_view key) {
    const toml::node* node = Take(key);
    if (node == nullptr) return std::nullopt;
    auto text = node->value_exact<std::string>();
    if (text && !text->empty()) return text;
    Refuse(key, "must be a string that is not empty");
    return std::nullopt;
  }

  std::vector<std::string> Texts(std::string_view key) {
    const toml::node* node = Take(key);
    std::vector<std::string> texts;
    if (node == nullptr) return texts;
    if (!node->is_array() || !node->is_homogeneous<std::string>()) {
      Refuse(key, R"(must be a list of strings, such as ["one", "two"])");
      return texts;
    }
    for (const toml::node& item : *node->as_array()) texts.push_back(item.value_or(std::string()));
    return texts;
  }

  bool Flag(std::string_view key, bool otherwise = false) {
    const toml::node* node = Take(key);
    if (node != nullptr && !node->is_boolean()) Refuse(key, "must be true or false");
    return node != nullptr ? node->value_or(otherwise) : otherwise;
  }

  // A file that must be there, if the key is.
  std::string File(std::string_view key) {
    const auto name = Text(key);
    std::error_code error;
    if (name && !std::filesystem::is_regular_file(directory() / *name, error))
      Refuse(key, "names no file");
    return name ? (directory() / *name).native() : "";
  }

  // An http or https URL, or empty.
  std::string Address(std::string_view key) {
    const auto url = Text(key);
    if (const auto parsed = url ? ParseUrl(*url) : Url(); !parsed)
      Refuse(key, "is wrong: " + parsed.error().message);
    return url.value_or("");
  }

  Headers HeaderTable(std::string_view key) {
    const auto in_name = [](unsigned char byte) {
      return std::isalnum(byte) != 0 || byte == '-' || byte == '_';
    };
    const auto in_value = [](unsigned char byte) { return std::isprint(byte) != 0; };
    Headers all;
    auto headers = Table(key);
    if (!headers) return all;
    for (const auto& [name, node] : headers->table()) {
      const std::string value = headers->Text(name.str()).value_or("");
      if (name.empty() || !std::ranges::all_of(name.str(), in_name) ||
          !std::ranges::all_of(value, in_value)) {
        headers->Refuse(name.str(), "must be a header's name, with a value of printable ASCII");
      }
      all.emplace_back(name.str(), value);
    }
    return all;
  }

  // The table under `key`, if there is one.
  std::optional<Section> Table(std::string_view key) {
    const toml::node* node = Take(key);
    if (node == nullptr) return std::nullopt;
    if (node->is_table()) return Section(*node->as_table(), file_, status_);
    Refuse(key, "must be a table");
    return std::nullopt;
  }

  void RefuseTheRest() {
    for (const auto& [key, node] : table_) {
      if (std::ranges::count(known_, key.str()) > 0) continue;
      Refuse(key.str(),
             fmt::format("is an unknown key; the keys here are: {}", fmt::join(known_, ", ")));
    }
  }

  const toml::table& table() const { return table_; }
  std::filesystem::path directory() const { return std::filesystem::absolute(file_).parent_path(); }

 private:
  const toml::table& table_;
  const std::filesystem::path& file_;
  Result<void>& status_;
  std::vector<std::string_view> known_;
};

}  // namespace oncelog::server
