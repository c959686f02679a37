#include "recovery/lookup.h"

#include <boost/algorithm/string/replace.hpp>

#include "base/io/http_client.h"
#include "base/json_writer.h"
#include "base/text.h"

namespace oncelog::recovery {
namespace {

bool Fits(const Lookup::Rule& rule, json::Value reply) {
  const json::Value found = reply.At(rule.at.value_or(""));
  if (rule.equals.empty()) return static_cast<bool>(found);
  return found &&
         Canonical(found, json::kByValue) == Canonical(json::Value(rule.equals), json::kByValue);
}

}  // namespace

std::string LookupUrl(const Lookup& lookup, std::string_view key) {
  return boost::algorithm::replace_all_copy(lookup.url, Lookup::kKeyPlace, PercentEncoded(key));
}

Result<std::string> AsProbesReply(const Lookup& lookup, unsigned status, std::string_view body) {
  const Result<std::string> parsed = json::Parse(WithoutByteOrderMark(body));
  const json::Value reply(parsed ? std::string_view(*parsed) : "");
  // A rule that looks into the reply goes before one that does not.
  const Lookup::Rule* close = nullptr;
  const Lookup::Rule* loose = nullptr;
  for (const Lookup::Rule& rule : lookup.rules) {
    if (rule.status != status) continue;
    if (!rule.at) {
      loose = &rule;
    } else if (!parsed) {
      return Fail(fmt::format("status {}", status), parsed);
    } else if (Fits(rule, reply) && std::exchange(close, &rule) != nullptr) {
      return Fail(Code::kInvalid, "the reply fits two of the look-up's rules");
    }
  }
  const Lookup::Rule* rule = close != nullptr ? close : loose;
  if (rule == nullptr)
    return Fail(Code::kIo, "the reply, with status {}, fits none of the look-up's rules", status);
  json::Writer out;
  out.BeginObject().Field("answer", EnumNameAnswer(rule->answer));
  if (rule->answer != fb::Answer::absent) out.Optional("value", reply.At(lookup.value_at));
  return out.EndObject().Finish();
}

}  // namespace oncelog::recovery
