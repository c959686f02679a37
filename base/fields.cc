#include "base/fields.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace oncelog {
namespace {

// Each takes several times its text in memory. Values that we only store have no such limit.
constexpr std::size_t kMembersMax = 100'000;
constexpr std::string_view kTooMany = "may have at most 100,000 members";

// The object, or nothing if it has too many.
json::Value Bounded(json::Value object) {
  if (object.text().size() < 5 * kMembersMax || !object.is_object()) return object;
  std::size_t members = 0;
  object.ForEach([&](json::Value, json::Value) { return ++members <= kMembersMax; });
  return members <= kMembersMax ? object : json::Value();
}

}  // namespace

Fields::Fields(json::Value object, std::string path)
    : members_(Bounded(object)), path_(std::move(path)) {
  if (!object.is_object()) {
    own_status_ = Fail(Code::kInvalid, "{} must be an object", path_.empty() ? "the body" : path_);
  } else if (members_.members().empty() && object.text() != "{}") {
    own_status_ = Fail(Code::kInvalid, "{} {}", path_.empty() ? "the body" : path_, kTooMany);
  }
}

Fields::Fields(Fields& parent, json::Value object, std::string_view name)
    : members_(Bounded(object)), path_(parent.PathOf(name)), status_(parent.status_) {
  if (!object.is_object()) parent.Refuse(name, "must be an object");
  if (members_.members().empty() && object.text() != "{}") parent.Refuse(name, kTooMany);
}

std::string Fields::PathOf(std::string_view name) const {
  return path_.empty() ? std::string(name) : fmt::format("{}.{}", path_, name);
}

void Fields::Refuse(std::string_view name, std::string_view problem) {
  if (*status_) *status_ = Fail(Code::kInvalid, "{} {}", Printable(PathOf(name), 200), problem);
}

json::Value Fields::Any(std::string_view name, Need need) {
  const json::Value value = members_[name];
  if (!value && need == kRequired) Refuse(name, "is required");
  return *status_ && value ? value : json::Value();
}

json::Value Fields::Typed(std::string_view name, Need need, char first, std::string_view kind) {
  const json::Value value = Any(name, need);
  if (!value || value.text().starts_with(first)) return value;
  Refuse(name, fmt::format("must be {}", kind));
  return {};
}

std::string Fields::Id(std::string_view name, Need need) {
  const json::Value value = String(name, need);
  std::string id = value.String();
  if (!value || IsId(id)) return id;
  Refuse(name, fmt::format("must be {}", kIdRule));
  return {};
}

bool Fields::Flag(std::string_view name) {
  const json::Value value = Any(name);
  if (value && !value.is_bool()) Refuse(name, "must be true or false");
  return value.is_true();
}

std::optional<std::int64_t> Fields::Integer(std::string_view name, Need need, std::int64_t min,
                                            std::int64_t max) {
  const json::Value value = Any(name, need);
  if (!value) return std::nullopt;
  const std::optional<std::int64_t> number = value.Integer();
  if (number && *number >= min && *number <= max) return number;
  Refuse(name, fmt::format("must be a whole number from {} to {}", min, max));
  return std::nullopt;
}

std::optional<double> Fields::Number(std::string_view name, double min, double max) {
  const json::Value value = Any(name);
  const std::optional<double> number = value.Number();
  if (!value || (number && *number >= min && *number <= max)) return number;
  Refuse(name, fmt::format("must be a number from {:.0f} to {:.0f}", min, max));
  return std::nullopt;
}

std::optional<Millis> Fields::Time(std::string_view name, Need need) {
  const json::Value value = String(name, need);
  if (!value) return std::nullopt;
  const std::optional<Millis> time = ParseTime(value.String());
  if (!time) Refuse(name, kTimeRule);
  return time;
}

std::string Fields::Text(std::string_view name, Need need, std::size_t bytes_max) {
  const json::Value value = String(name, need);
  std::string text = value.String();
  if (!value || (!text.empty() && text.size() <= bytes_max)) return text;
  Refuse(name, fmt::format("must have 1 to {} bytes", bytes_max));
  return {};
}

std::optional<std::size_t> Fields::Word(std::string_view name, Need need,
                                        const std::vector<std::string_view>& words) {
  const json::Value value = Any(name, need);
  if (!value) return std::nullopt;
  const auto found = std::ranges::find_if(words, [&](auto word) { return value.is(word); });
  if (found != words.end()) return found - words.begin();
  Refuse(name, fmt::format("must be one of: {}", fmt::join(words, ", ")));
  return std::nullopt;
}

void Fields::AllowOnly(std::initializer_list<std::string_view> names) {
  for (const json::Object::Member& member : members_.members()) {
    if (std::ranges::none_of(names, [&](auto name) { return members_.IsNamed(member, name); })) {
      Refuse(member.name.String(),
             fmt::format("is not a field here; the fields are: {}", fmt::join(names, ", ")));
      return;
    }
  }
}

Result<std::string> WithFields(const std::string& body,
                               const std::function<Result<std::string>(Fields&)>& act) {
  if (body.size() > kLightBytesMax)
    return Fail(Code::kTooLarge, "this body may have at most {} KiB", kLightBytesMax / kKiB);
  Result<std::string> text = json::Parse(body.empty() ? "{}" : body);
  if (!text) return text;
  Fields fields(json::Value(*text), "");
  return act(fields);
}

}  // namespace oncelog
