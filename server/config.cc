#include "server/config.h"

#include <fmt/format.h>
#include <toml++/toml.h>
#include <sstream>

#include "base/io/http_client.h"
#include "base/text.h"
#include "server/config_section.h"
#include "server/config_tools.h"

namespace oncelog::server {
namespace {

Finder ReadSecrets(Section& section) {
  std::vector<Finder> finders;
  if (section.Flag("credentials", true)) finders.push_back(CredentialFinder());
  for (std::size_t number = 1; const std::string& pattern : section.Texts("patterns")) {
    Result<Finder> finder = PatternFinder(pattern);
    if (finder) finders.push_back(std::move(*finder));
    if (!finder)
      section.Refuse("patterns", fmt::format("number {} {}", number, finder.error().message));
    ++number;
  }
  section.RefuseTheRest();
  return AllOf(std::move(finders));
}

namespace fs = std::filesystem;

void ReadToken(Section& section, std::string_view name, Tokens& tokens) {
  service::Caller caller{std::string(name), 0, section.Text("runs").value_or("")};
  for (const std::string& scope : section.Texts("scopes")) {
    const unsigned bit = service::ScopeNamed(scope);
    if (bit == 0)
      section.Refuse("scopes",
                     fmt::format("may hold only: {}", fmt::join(service::kScopeNames, ", ")));
    caller.scopes |= bit;
  }
  Hash hash{};
  const bool hashed = ParseHex(section.Text("sha256").value_or(""), hash);
  section.RefuseTheRest();
  if (!hashed) section.Refuse("sha256", "must be 64 hex digits, as `oncelog token` prints them");
  if (caller.scopes == 0) section.Refuse("scopes", "is required");
  if (!tokens.emplace(hash, std::move(caller)).second)
    section.Refuse("sha256", "is another token's too");
}

void ReadAccess(Section& top, Config& config) {
  if (auto tokens = top.Table("tokens")) {
    for (const auto& [name, node] : tokens->table()) {
      if (!IsId(name.str())) tokens->Refuse(name.str(), fmt::format("must be {}", kIdRule));
      if (auto token = tokens->Table(name.str())) ReadToken(*token, name.str(), config.tokens);
    }
  }
  if (auto section = top.Table("tls")) {
    const std::string certificate = section->File("certificate");
    const std::string key = section->File("key");
    section->RefuseTheRest();
    if (certificate.empty() || key.empty())
      return top.Refuse("tls", "needs a certificate and a key");
    const Result<Tls> tls = LoadTls(certificate, key);
    if (!tls) top.Refuse("tls", "is wrong: " + tls.error().message);
    config.tls = tls.value_or(nullptr);
  }
}

service::Recipient ReadRecipient(Section& section, std::string_view name) {
  service::Recipient recipient;
  recipient.name = name;
  recipient.url = section.Address("url");
  const std::string secret = section.Text("secret").value_or("");
  constexpr std::string_view kSecretPrefix = "whsec_";
  recipient.secret = FromBase64(std::string_view(secret).substr(
      secret.starts_with(kSecretPrefix) ? kSecretPrefix.size() : 0));
  recipient.on = section.Texts("on");
  recipient.with_input = section.Flag("input");
  recipient.prefix = section.Text("runs").value_or("");
  recipient.console_url = section.Address("console_url");
  recipient.ca_file = section.File("ca_file");
  recipient.headers = section.HeaderTable("headers");
  section.RefuseTheRest();

  if (recipient.url.empty()) section.Refuse("url", "is required");
  constexpr std::size_t kSecretBytesMin = 24;
  if (recipient.secret.size() < kSecretBytesMin) {
    section.Refuse("secret",
                   "must be whsec_ and at least 24 bytes in base64; this makes one: echo "
                   "whsec_$(openssl rand -base64 32)");
  }
  const auto& types = service::kMatterTypes;
  if (!section.table().contains("on")) recipient.on.assign(types.begin(), types.end());
  for (const std::string& type : recipient.on) {
    if (std::ranges::count(types, type) == 0)
      section.Refuse("on", fmt::format("may hold only: {}", fmt::join(types, ", ")));
  }
  return recipient;
}

prices::Rates ReadRates(Section& section) {
  constexpr double kDollarsMax = 100'000;
  prices::Rates rates{};
  for (std::size_t unit = 0; unit < prices::kWebSearches; ++unit) {
    const auto [name, whole] = prices::kUnitNames.at(unit);
    rates.at(unit) = section.Number(name, kDollarsMax)
                         .value_or(rates.at(whole != unit ? whole : prices::kInput));
  }
  rates[prices::kWebSearches] = 1e6 * section.Number("web_search", 1).value_or(0);
  section.RefuseTheRest();
  for (const char* key : {"input", "output"}) {
    if (!section.table().contains(key)) section.Refuse(key, "is required");
  }
  return rates;
}

Config ReadTop(Section& top) {
  Config config;
  if (const auto data = top.Text("data")) {
    config.data = *data == kInMemory ? *data : (top.directory() / *data).native();
  }
  config.postgres = top.Text("postgres").value_or("");
  config.listen = top.Text("listen").value_or(config.listen);
  if (const auto url = ParseUrl("http://" + config.listen); !url || url->authority == url->host) {
    top.Refuse("listen", R"(must be HOST:PORT, such as "127.0.0.1:7447")");
  }
  constexpr std::int64_t kMiBMax = 1 << 20;
  // Room for the largest request, with its copies.
  constexpr std::int64_t kRequestMiBMin = 384;
  top.Read("run_cache_mib", config.run_cache_bytes, 0, kMiBMax, kMiB);
  top.Read("block_cache_mib", config.block_cache_bytes, 8, kMiBMax, kMiB);
  top.Read("request_mib", config.request_bytes, kRequestMiBMin, kMiBMax, kMiB);
  top.Read("max_connections", config.max_connections, 1, 1'000'000);
  top.Read("network_threads", config.network_threads, 1, 64);
  config.search = top.Flag("search", config.search);
  if (const auto name = top.Text("search_directory"))
    config.search_directory = (top.directory() / *name / "search").native();
  if (auto tools = top.Table("tools")) {
    for (const auto& [name, node] : tools->table()) {
      if (auto tool = tools->Table(name.str()))
        config.tools.named.emplace(name.str(), ReadTool(*tool));
    }
  }
  if (auto all = top.Table("notify")) {
    for (const auto& [name, node] : all->table()) {
      if (!IsId(name.str())) all->Refuse(name.str(), fmt::format("must be {}", kIdRule));
      if (auto one = all->Table(name.str()))
        config.recipients.push_back(ReadRecipient(*one, name.str()));
    }
  }
  if (auto all = top.Table("prices")) {
    for (const auto& [name, node] : all->table()) {
      if (auto one = all->Table(name.str())) config.prices.emplace(name.str(), ReadRates(*one));
    }
  }
  if (auto redact = top.Table("redact")) config.secrets = ReadSecrets(*redact);
  if (auto retention = top.Table("retention")) {
    config.retention = {retention->Integer("ended_ms", 1, kDurationMsMax),
                        retention->Integer("idle_ms", 1, kDurationMsMax),
                        retention->Flag("dry_run")};
    retention->RefuseTheRest();
  }
  ReadAccess(top, config);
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
  config.file = fs::absolute(file);
  return config;
}

std::string TokenConfig(std::string_view token, const service::Caller& caller) {
  toml::array scopes;
  for (const std::string_view scope : service::kScopeNames) {
    if ((caller.scopes & service::ScopeNamed(scope)) != 0) scopes.push_back(scope);
  }
  toml::table entry{{"sha256", Hex(Sha256(token))}, {"scopes", scopes}};
  if (!caller.prefix.empty()) entry.insert("runs", caller.prefix);
  const toml::table all{{"tokens", toml::table{{caller.name, entry}}}};
  std::ostringstream text;
  text << toml::toml_formatter(all, toml::format_flags::allow_unicode_strings) << '\n';
  return text.str();
}

}  // namespace oncelog::server
