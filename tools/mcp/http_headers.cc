#include "tools/mcp/http_headers.h"

#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/trim.hpp>

#include "base/hash.h"
#include "base/text.h"
#include "tools/mcp/messages.h"

namespace oncelog::mcp {
namespace {

// A shorter text would also be found where it is no secret.
constexpr std::size_t kSecretBytesMin = 8;
// A header cannot hold much more, and a server would refuse it.
constexpr std::size_t kHeaderBytesMax = 16 * kKiB;

bool IsHeaderName(std::string_view name) {
  return !name.empty() && name.size() <= kIdBytesMax && std::ranges::all_of(name, [](char byte) {
    return byte > ' ' && byte < 0x7F &&
           std::string_view(R"("(),/:;<=>?@[\]{})").find(byte) == std::string_view::npos;
  });
}

bool IsHeaderText(std::string_view text) {
  return std::ranges::all_of(text, [](char byte) { return byte >= ' ' && byte < 0x7F; });
}

Result<std::string> WithVariables(std::string text) {
  for (std::size_t from = text.find("${"); from != std::string::npos;) {
    const std::size_t to = text.find('}', from);
    if (to == std::string::npos) return Fail(Code::kInvalid, "a ${{ has no }}");
    const std::string name = text.substr(from + 2, to - from - 2);
    const std::string value = boost::trim_copy(client::FromEnvironment(name.c_str()));
    if (value.empty()) return Fail(Code::kInvalid, "the variable {} is not set", Printable(name));
    from = text.replace(from, to + 1 - from, value).find("${", from + value.size());
  }
  return text;
}

void AddMirrored(Headers& headers, std::string name, json::Value value) {
  if (!value || value.is_object() || value.is_array()) return;
  std::string text = value.is_string() ? value.String() : std::string(value.text());
  if (const auto number = value.Integer()) text = std::to_string(*number);
  const bool plain = IsHeaderText(text) && !text.starts_with(' ') && !text.ends_with(' ') &&
                     !(text.starts_with("=?base64?") && text.ends_with("?="));
  if (text.size() <= kHeaderBytesMax)
    headers.emplace_back(std::move(name), plain ? text : "=?base64?" + Base64(text) + "?=");
}

void AddParameters(Headers& headers, json::Value schema, json::Value input) {
  if (const std::string name = schema["x-mcp-header"].String(); IsHeaderName(name))
    AddMirrored(headers, "Mcp-Param-" + name, input);
  if (!input.is_object()) return;
  const json::Object given(input);
  for (const json::Object all(schema["properties"]); const auto& [name, inner] : all.members())
    AddParameters(headers, inner, given[name.String()]);
}

void WriteMasked(json::Writer& out, json::Value value, const std::vector<std::string>& secrets,
                 std::size_t depth_left) {
  if (!value.is_object() && !value.is_array()) {
    const std::string text = value.is_string() ? value.String() : std::string(value.text());
    std::string masked = text;
    for (const std::string& secret : secrets) boost::replace_all(masked, secret, "[header]");
    masked == text ? out.Add(value) : out.Add(masked);
    return;
  }
  // What is so deep is not stored at all.
  if (depth_left == 0) return void(out.Add(value));
  value.is_object() ? out.BeginObject() : out.BeginArray();
  value.ForEach([&](json::Value name, json::Value inner) {
    if (value.is_object()) WriteMasked(out, name, secrets, 0);
    WriteMasked(out, inner, secrets, depth_left - 1);
    return true;
  });
  value.is_object() ? out.EndObject() : out.EndArray();
}

}  // namespace

Result<Headers> ReadHeaders(const std::vector<std::string>& lines) {
  Headers headers;
  for (const std::string& line : lines) {
    const std::size_t colon = line.find(':');
    const std::string name = line.substr(0, colon);
    if (colon == std::string::npos || !IsHeaderName(name))
      return Fail(Code::kInvalid, "--header must be 'NAME: VALUE'");
    const Result<std::string> value = WithVariables(boost::trim_copy(line.substr(colon + 1)));
    if (!value) return Fail("the header " + name, value);
    if (!IsHeaderText(*value) || value->size() > kHeaderBytesMax)
      return Fail(Code::kInvalid, "the header {} must be one line of ASCII, up to 16 KiB", name);
    headers.emplace_back(name, *value);
  }
  return headers;
}

std::vector<std::string> SecretsIn(const Headers& headers) {
  std::vector<std::string> secrets;
  for (const auto& [name, value] : headers) {
    // The whole, and what follows a scheme such as Bearer.
    for (const std::string& part : {value, value.substr(value.rfind(' ') + 1)}) {
      if (part.size() < kSecretBytesMin) continue;
      // A result's text may itself be JSON, or hold a URL.
      secrets.insert(secrets.end(),
                     {part, boost::replace_all_copy(part, "/", "\\/"), PercentEncoded(part)});
    }
  }
  return secrets;
}

std::string Masked(json::Value value, const std::vector<std::string>& secrets) {
  json::Writer out;
  WriteMasked(out, value, secrets, kJsonDepthMax);
  return out.Finish();
}

Headers HeadersFor(json::Value message, const Upstream::About& about) {
  const json::Object params(message["params"]);
  Headers headers;
  if (about.key) {
    // An answer to the tool's question must not be taken for a repeat of the request before it.
    const std::string answer =
        json::Canonical(params["inputResponses"]) + json::Canonical(params["requestState"]);
    const bool answers = params["inputResponses"] || params["requestState"];
    headers.emplace_back("Idempotency-Key",
                         about.key.String() + (answers ? '-' + ShortHex(Sha256(answer)) : ""));
    headers.emplace_back("Oncelog-Attempt", params["_meta"]["oncelog/attempt"].text());
  }
  const json::Value revision = RevisionIn(message);
  if (!revision) return headers;
  AddMirrored(headers, "MCP-Protocol-Version", revision);
  AddMirrored(headers, "Mcp-Method", message["method"]);
  const json::Value other = params[params["uri"] ? "uri" : "taskId"];
  AddMirrored(headers, "Mcp-Name", params["name"] ? params["name"] : other);
  AddParameters(headers, about.tool["inputSchema"], params["arguments"]);
  return headers;
}

}  // namespace oncelog::mcp
