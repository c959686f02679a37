#include "tools/mcp/catalog.h"

#include <rapidjson/document.h>
#include <rapidjson/schema.h>

#include <algorithm>

namespace oncelog::mcp {
namespace {

bool IsAmong(json::Value word, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, word.String()) > 0;
}

// Whether it has only words that mean the same in every draft, and take no time to speak of.
bool IsPlainSchema(json::Value schema) {
  const json::Object members(schema);
  return schema.is_object() && std::ranges::all_of(members.members(), [](const auto& member) {
           const auto& [word, value] = member;
           if (word.is("items")) return IsPlainSchema(value);
           if (word.is("additionalProperties")) return value.is_bool() || IsPlainSchema(value);
           if (IsAmong(word, {"anyOf", "allOf", "oneOf"}))
             return std::ranges::all_of(value.Items(), IsPlainSchema);
           if (word.is("properties")) {
             const json::Object properties(value);
             return std::ranges::all_of(properties.members(), IsPlainSchema,
                                        &json::Object::Member::value);
           }
           return IsAmong(word, {"type", "required", "enum", "minimum", "maximum", "minLength",
                                 "maxLength", "minItems", "maxItems", "$schema", "$comment",
                                 "title", "description", "default", "examples"});
         });
}

}  // namespace

void Catalog::Learn(json::Value result) {
  const std::lock_guard lock(mutex_);
  for (const json::Value tool : result["tools"].Items())
    tools_[tool["name"].String()] = tool.text();
}

void Catalog::Forget() {
  const std::lock_guard lock(mutex_);
  tools_.clear();
}

std::string Catalog::operator[](json::Value name) const {
  const std::lock_guard lock(mutex_);
  const auto found = tools_.find(name.String());
  return found != tools_.end() ? found->second : "";
}

bool IsHintedSafe(json::Value tool) {
  const json::Object hints(tool["annotations"]);
  return hints["readOnlyHint"].is_true() || hints["idempotentHint"].is_true();
}

Accepted IsAccepted(json::Value tool, json::Value structured_content) {
  const json::Value schema = tool["outputSchema"];
  if (!schema) return Accepted::kYes;
  if (structured_content.missing()) return Accepted::kNo;
  rapidjson::Document rules, value;
  rules.Parse(schema.text().data(), schema.text().size());
  value.Parse(structured_content.text().data(), structured_content.text().size());
  if (!IsPlainSchema(schema) || rules.HasParseError() || value.HasParseError())
    return Accepted::kPerhaps;
  const rapidjson::SchemaDocument compiled(rules);
  rapidjson::SchemaValidator validator(compiled);
  return value.Accept(validator) ? Accepted::kYes : Accepted::kNo;
}

}  // namespace oncelog::mcp
