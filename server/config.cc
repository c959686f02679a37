#include "server/config.h"

#include <fmt/format.h>
#include <toml++/toml.h>

#include "base/http_client.h"
#include "base/text.h"

namespace oncelog::server {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kDurationMsMax = std::int64_t{10} * 365 * 86'400'000;

// Reads one table. The first fault is kept, with its line; keys that nobody read are faults too.
class Section {
 public:
  Section(const toml::table& table, const fs::path& file, Result<void>& status)
      : table_(table), file_(file), status_(status) {}

  void Refuse(std::string_view key, std::string_view problem) {
    if (!status_) return;
    status_ = Fail(Code::kInvalid, "{}, line {}: {} {}", file_.native(),
                   table_.find(key)->first.source().begin.line, Printable(key, 100), problem);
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
      Refuse(key, R"(must be a list of strings, such as ["./probe", "--quick"])");
      return texts;
    }
    for (const toml::node& item : *node->as_array()) texts.push_back(item.value_or(std::string()));
    return texts;
  }

  // The table under `key`, if there is one.
  std::optional<Section> Table(std::string_view key) {
    const toml::node* node = Take(key);
    if (node == nullptr) return std::nullopt;
    if (node->is_table()) return Section(*node->as_table(), file_, status_);
    Refuse(key, "must be a table, as in [tools.NAME]");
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
  fs::path directory() const { return fs::absolute(file_).parent_path(); }

 private:
  const toml::table& table_;
  const fs::path& file_;
  Result<void>& status_;
  std::vector<std::string_view> known_;
};

void ReadProbe(Section& section, recovery::Tool& tool) {
  if (const auto url = section.Text("probe_url")) {
    if (const auto parsed = ParseUrl(*url); !parsed) {
      section.Refuse("probe_url", "is wrong: " + parsed.error().message);
    }
    tool.probe_url = *url;
  }
  if (const auto file = section.Text("probe_ca_file")) {
    tool.probe_ca_file = section.directory() / *file;
    std::error_code error;
    if (!fs::is_regular_file(tool.probe_ca_file, error))
      section.Refuse("probe_ca_file", "names no file");
  }
  tool.probe_command = section.Texts("probe_command");
  tool.probe_directory = section.directory();
  if (!tool.probe_command.empty() && !tool.probe_url.empty()) {
    section.Refuse("probe_command", "cannot go with probe_url; keep one");
  }
  section.Read("probe_timeout_ms", tool.probe_timeout_ms, 1, 600'000);
  tool.quiet_after_ms = section.Integer("quiet_after_ms", 0, kDurationMsMax);
}

recovery::Tool ReadTool(Section& section) {
  recovery::Tool tool;
  if (const auto word = section.Text("repeat")) {
    for (const fb::Repeat repeat : {fb::Repeat::safe, fb::Repeat::keyed, fb::Repeat::unsafe}) {
      if (*word == EnumNameRepeat(repeat)) tool.policy.repeat = repeat;
    }
    if (tool.policy.repeat == fb::Repeat::none) {
      section.Refuse("repeat", R"(must be "safe", "keyed" or "unsafe")");
    }
  }
  section.Read("key_ttl_ms", tool.policy.key_ttl_ms, 1, kDurationMsMax);
  section.Read("max_attempts", tool.max_attempts, 1, 1'000'000);
  section.Read("overdue_ms", tool.overdue_ms, 1, kDurationMsMax);
  ReadProbe(section, tool);
  section.RefuseTheRest();
  return tool;
}

Config ReadTop(Section& top) {
  Config config;
  if (const auto data = top.Text("data")) {
    config.data = *data == kInMemory ? *data : (top.directory() / *data).native();
  }
  config.listen = top.Text("listen").value_or(config.listen);
  if (const auto url = ParseUrl("http://" + config.listen); !url || url->authority == url->host) {
    top.Refuse("listen", R"(must be HOST:PORT, such as "127.0.0.1:7447")");
  }
  constexpr std::int64_t kMiBMax = 1 << 20;
  top.Read("run_cache_mib", config.run_cache_bytes, 0, kMiBMax, kMiB);
  top.Read("block_cache_mib", config.block_cache_bytes, 8, kMiBMax, kMiB);
  top.Read("request_mib", config.request_bytes, kRequestBytesMax / kMiB, kMiBMax, kMiB);
  top.Read("max_connections", config.max_connections, 1, 1'000'000);
  if (auto tools = top.Table("tools")) {
    for (const auto& [name, node] : tools->table()) {
      if (auto tool = tools->Table(name.str()))
        config.tools.named.emplace(name.str(), ReadTool(*tool));
    }
  }
  top.RefuseTheRest();
  return config;
}

}  // namespace

Result<Config> LoadConfig(const fs::path& file) {
  std::error_code missing;
  if (!fs::exists(file, missing) || fs::is_directory(file, missing)) {
    return Fail(Code::kInvalid, "there is no configuration file {}", file.native());
  }
  toml::table table;
  try {
    table = toml::parse_file(file.native());
  } catch (const toml::parse_error& error) {
    return Fail(Code::kInvalid, "{}, line {}: {}", file.native(), error.source().begin.line,
                Printable(error.description()));
  }
  Result<void> status;
  Section top(table, file, status);
  Config config = ReadTop(top);
  if (!status) return Fail(status);
  return config;
}

}  // namespace oncelog::server
