#include "server/config_tools.h"

#include <sstream>

#include "recovery/lookup.h"

namespace oncelog::server {
namespace {

using recovery::Lookup;

constexpr std::int64_t kToolMsMax = std::int64_t{10} * 365 * 86'400'000;

std::optional<std::string> ReadPointer(Section& section, std::string_view key) {
  std::optional<std::string> pointer = section.Text(key);
  if (pointer && !pointer->starts_with('/'))
    section.Refuse(key, R"(must be a JSON Pointer, such as "/data/0")");
  return pointer;
}

Lookup::Rule ReadRule(Section& section, fb::Answer answer) {
  Lookup::Rule rule;
  rule.answer = answer;
  // A redirect, a 429 or a 5xx says nothing of a key.
  section.Read("status", rule.status, 200, 499);
  rule.at = ReadPointer(section, "at");
  if (const toml::node* equals = section.Take("equals")) {
    std::ostringstream text;
    text << toml::json_formatter(*equals);
    const Result<std::string> parsed = json::Parse(text.str());
    if (!parsed) section.Refuse("equals", "must be a value that JSON has");
    rule.equals = parsed.value_or("");
    if (!rule.at) rule.at = "";
  }
  section.RefuseTheRest();
  if (rule.status == 0) section.Refuse("status", "is required");
  if (rule.status / 100 == 3 || rule.status == 401 || rule.status == 403 || rule.status == 408 ||
      rule.status == 429)
    section.Refuse("status", "does not tell whether a call happened");
  return rule;
}

Lookup ReadLookup(Section& section) {
  Lookup lookup;
  lookup.url = section.Text("url").value_or("");
  for (const fb::Answer answer : {fb::Answer::done, fb::Answer::failed, fb::Answer::absent}) {
    auto table = section.Table(EnumNameAnswer(answer));
    if (!table) continue;
    const Lookup::Rule rule = ReadRule(*table, answer);
    for (const Lookup::Rule& other : lookup.rules) {
      if (other.status == rule.status && other.at == rule.at && other.equals == rule.equals)
        section.Refuse(EnumNameAnswer(answer),
                       fmt::format("is the same as {}", EnumNameAnswer(other.answer)));
    }
    lookup.rules.push_back(rule);
  }
  lookup.value_at = ReadPointer(section, "value").value_or("");
  section.RefuseTheRest();

  const Result<Url> one = ParseUrl(LookupUrl(lookup, "1"));
  const Result<Url> other = ParseUrl(LookupUrl(lookup, "2"));
  if (!one || !other) {
    section.Refuse("url", "is wrong: " + (one ? other : one).error().message);
  } else if (one->authority != other->authority || one->target == other->target) {
    section.Refuse("url", "must have {key} in its path or its query, and nowhere else");
  }
  if (!section.table().contains("done"))
    section.Refuse("done", "is required, such as { status = 200 }");
  return lookup;
}

void ReadProbe(Section& section, recovery::Tool& tool) {
  tool.probe_url = section.Address("probe_url");
  if (auto lookup = section.Table("lookup")) tool.lookup = ReadLookup(*lookup);
  tool.probe_ca_file = section.File("probe_ca_file");
  tool.probe_headers = section.HeaderTable("probe_headers");
  if (section.table().contains("probe_headers") && tool.probe_url.empty() &&
      tool.lookup.url.empty())
    section.Refuse("probe_headers", "needs a probe_url or a lookup");
  tool.probe_command = section.Texts("probe_command");
  tool.probe_directory = section.directory();
  if (!tool.probe_command.empty() && !tool.probe_url.empty())
    section.Refuse("probe_command", "cannot go with probe_url; keep one");
  if (!tool.lookup.url.empty() && (!tool.probe_command.empty() || !tool.probe_url.empty()))
    section.Refuse("lookup", "cannot go with probe_url or probe_command; keep one");
  section.Read("probe_timeout_ms", tool.probe_timeout_ms, 1, 600'000);
  tool.quiet_after_ms = section.Integer("quiet_after_ms", 0, kToolMsMax);
}

}  // namespace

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
  section.Read("key_ttl_ms", tool.policy.key_ttl_ms, 1, kToolMsMax);
  tool.policy.approval = section.Flag("approval");
  section.Read("approval_ttl_ms", tool.policy.approval_ttl_ms, 1, kToolMsMax);
  section.Read("max_attempts", tool.max_attempts, 1, 1'000'000);
  section.Read("overdue_ms", tool.overdue_ms, 1, kToolMsMax);
  ReadProbe(section, tool);
  section.RefuseTheRest();
  return tool;
}

}  // namespace oncelog::server
