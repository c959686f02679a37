#include "base/json.h"

#include <simdjson.h>

#include <charconv>
#include <cmath>
#include <map>
#include <ranges>

#include "base/json_tokens.h"
#include "base/json_writer.h"

namespace oncelog::json {
namespace {

namespace ondemand = simdjson::ondemand;
using simdjson::error_code;

std::string_view TrimEnd(std::string_view token) {
  return token.substr(0, token.find_last_not_of(" \t\r\n") + 1);
}

std::string_view Inside(std::string_view quoted) { return quoted.substr(1, quoted.size() - 2); }

// A parser over a padded copy of some text. Small ones are kept for the thread's next use.
class Reader {
 public:
  // The brackets let a lone scalar be read like any other value.
  explicit Reader(std::string_view text) : text_(text) {
    if (Spares().empty()) Spares().push_back(std::make_unique<Space>());
    space_ = std::move(Spares().back());
    Spares().pop_back();
    space_->copy.reserve(text.size() + 2 + simdjson::SIMDJSON_PADDING);
    space_->copy.assign("[").append(text).append("]");
  }
  ~Reader() {
    if (text_.size() <= 256 * kKiB && Spares().size() < 8) Spares().push_back(std::move(space_));
  }
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;

  error_code Open(ondemand::document& document) {
    const std::string& copy = space_->copy;
    return space_->parser.iterate(copy.data(), copy.size(), copy.capacity()).get(document);
  }
  std::size_t Offset(const char* place) const { return place - space_->copy.data() - 1; }
  // The same slice, of the caller's text.
  Value Original(std::string_view slice) const {
    return Value(text_.substr(Offset(slice.data()), slice.size()));
  }

 private:
  struct Space {
    ondemand::parser parser;
    std::string copy;
  };
  static std::vector<std::unique_ptr<Space>>& Spares() {
    thread_local std::vector<std::unique_ptr<Space>> spares;
    return spares;
  }

  std::string_view text_;
  std::unique_ptr<Space> space_;
};

// A member's name with its quotes: all that stands before the colon in front of its value.
std::string_view NameToken(ondemand::field& field) {
  const std::string_view head(field.key().raw() - 1, field.value().raw_json_token().data());
  return head.substr(0, head.rfind('"') + 1);
}

// On-Demand checks only what is visited, so this visits everything.
class Checker {
 public:
  error_code Check(ondemand::value value, std::size_t depth_left) {
    const std::string_view token = TrimEnd(value.raw_json_token());
    place_ = token.data();
    // A string that is left unread, and that a colon follows, would be skipped as a name.
    if (token.starts_with('"') && value.get_raw_json_string().error() != simdjson::SUCCESS) {
      return simdjson::TAPE_ERROR;
    }
    if (token != "{" && token != "[") return CheckScalar(token);
    if (depth_left == 0) return simdjson::DEPTH_ERROR;
    return token == "{" ? CheckObject(value, depth_left - 1) : CheckArray(value, depth_left - 1);
  }
  const char* place() const { return place_; }

 private:
  static error_code CheckScalar(std::string_view token) {
    if (token.starts_with('"')) {
      return HasValidEscapes(Inside(token)) ? simdjson::SUCCESS : simdjson::STRING_ERROR;
    }
    const bool valid =
        token == "true" || token == "false" || token == "null" || IsNumberToken(token);
    return valid ? simdjson::SUCCESS : simdjson::TAPE_ERROR;
  }

  error_code CheckArray(ondemand::value array, std::size_t depth_left) {
    for (auto item : array.get_array()) {
      if (item.error() != simdjson::SUCCESS) return item.error();
      if (const error_code error = Check(item.value_unsafe(), depth_left)) return error;
    }
    return simdjson::SUCCESS;
  }

  error_code CheckObject(ondemand::value object, std::size_t depth_left) {
    for (auto member : object.get_object()) {
      if (member.error() != simdjson::SUCCESS) return member.error();
      ondemand::field& field = member.value_unsafe();
      if (const error_code error = CheckScalar(NameToken(field))) return error;
      if (const error_code error = Check(field.value(), depth_left)) return error;
    }
    return simdjson::SUCCESS;
  }

  const char* place_ = nullptr;
};

// Throws if the text is not what Parse returns, which is a bug or a damaged store.
std::string_view Slice(ondemand::value value) {
  const std::string_view token = value.raw_json_token();
  if (token.starts_with('{')) return ondemand::object(value.get_object()).raw_json();
  if (token.starts_with('[')) return ondemand::array(value.get_array()).raw_json();
  return token;
}

void WriteCanonical(Writer& out, Value value, Numbers numbers) {
  if (value.is_object()) {
    std::map<std::string, Value> sorted;
    for (const Object object(value); const auto& member : object.members()) {
      sorted[member.name.String()] = member.value;
    }
    out.BeginObject();
    for (const auto& [name, member] : sorted) WriteCanonical(out.Name(name), member, numbers);
    out.EndObject();
  } else if (value.is_array()) {
    out.BeginArray();
    for (const Value item : value.Items()) WriteCanonical(out, item, numbers);
    out.EndArray();
  } else if (value.is_string()) {
    out.Add(value.String());
  } else if (const auto whole = numbers == kByValue ? value.Integer() : std::nullopt) {
    out.Add(*whole);
  } else if (const auto number = value.Number();
             number && numbers == kByValue &&
             value.text().find_first_of(".eE") != std::string_view::npos) {
    out.Add(*number);
  } else {
    out.Add(value);
  }
}

// Apart from Parse, so that the reader, which takes several times the text, is gone before the
// copy.
Result<void> CheckText(std::string_view text, std::size_t depth_max) {
  if (TrimEnd(text).empty()) return Fail(Code::kInvalid, "not JSON: it is empty");
  Reader reader(text);
  ondemand::document document;
  if (const error_code error = reader.Open(document)) {
    return Fail(Code::kInvalid, "not JSON: {}", simdjson::error_message(error));
  }
  Checker checker;
  std::size_t values = 0;
  error_code error = simdjson::SUCCESS;
  for (auto item : document.get_array()) {
    error = item.error() != simdjson::SUCCESS ? item.error()
                                              : checker.Check(item.value_unsafe(), depth_max);
    if (error != simdjson::SUCCESS || ++values > 1) break;
  }
  if (error == simdjson::DEPTH_ERROR) {
    return Fail(Code::kInvalid, "the JSON is nested deeper than {} levels", depth_max);
  }
  const bool at_end = values == 1 && document.current_location().error() != simdjson::SUCCESS;
  if (error != simdjson::SUCCESS || !at_end) {
    return Fail(Code::kInvalid, "not JSON: {} at or just after byte {}",
                error == simdjson::STRING_ERROR ? "a bad escape" : "an unexpected token",
                checker.place() != nullptr ? reader.Offset(checker.place()) : 0);
  }
  return {};
}

}  // namespace

Result<std::string> Parse(std::string_view text, std::size_t depth_max) {
  if (auto checked = CheckText(text, depth_max); !checked) return Fail(checked);
  std::string minified(text.size() + simdjson::SIMDJSON_PADDING, '\0');
  std::size_t size = 0;
  ONCELOG_ASSERT(simdjson::minify(text.data(), text.size(), minified.data(), size) == 0);
  minified.resize(size);
  return minified;
}

bool Value::is(std::string_view text) const {
  if (!is_string()) return false;
  return text_.find('\\') == std::string_view::npos ? Inside(text_) == text : String() == text;
}

std::string Value::String() const { return is_string() ? Unescape(Inside(text_)) : std::string(); }

std::optional<double> Value::Number() const {
  double number = 0;
  if (std::from_chars(text_.data(), text_.data() + text_.size(), number).ec != std::errc()) {
    return std::nullopt;
  }
  return number;
}

std::optional<std::int64_t> Value::Integer() const {
  const std::optional<double> number = Number();
  if (!number || std::trunc(*number) != *number) return std::nullopt;
  if (std::abs(*number) > static_cast<double>(kIntegerMax)) return std::nullopt;
  return static_cast<std::int64_t>(*number);
}

void Value::ForEach(const std::function<bool(Value, Value)>& visit) const {
  if (!is_object() && !is_array()) return;
  Reader reader(text_);
  ondemand::document document;
  if (const error_code error = reader.Open(document)) throw simdjson::simdjson_error(error);
  ondemand::value self = *document.get_array().begin();
  if (is_array()) {
    for (ondemand::value item : self.get_array()) {
      if (!visit(Value(), reader.Original(Slice(item)))) return;
    }
    return;
  }
  for (ondemand::field field : self.get_object()) {
    const Value name = reader.Original(NameToken(field));
    if (!visit(name, reader.Original(Slice(field.value())))) return;
  }
}

std::vector<Value> Value::Items() const {
  std::vector<Value> items;
  if (!is_array()) return items;
  ForEach([&](Value, Value item) {
    items.push_back(item);
    return true;
  });
  return items;
}

std::vector<Object> Value::Objects() const {
  const std::vector<Value> items = Items();
  return {items.begin(), items.end()};
}

Value Value::operator[](std::string_view name) const { return Object(*this)[name]; }

Value Value::At(std::string_view pointer) const {
  if (pointer.empty() || missing()) return *this;
  Reader reader(text_);
  ondemand::document document;
  ondemand::value found;
  if (reader.Open(document) != simdjson::SUCCESS ||
      document.at_pointer(fmt::format("/0{}", pointer)).get(found) != simdjson::SUCCESS)
    return {};
  return reader.Original(Slice(found));
}

Object::Object(Value value) {
  if (!value.is_object()) return;
  members_.reserve(8);
  value.ForEach([this](Value name, Value member) {
    members_.push_back({name, member});
    return true;
  });
}

Value Object::operator[](std::string_view name) const {
  const auto found = std::find_if(members_.rbegin(), members_.rend(),
                                  [&](const Member& member) { return member.name.is(name); });
  return found != members_.rend() ? found->value : Value();
}

std::string Canonical(Value value, Numbers numbers) {
  Writer out;
  WriteCanonical(out, value, numbers);
  return out.Finish();
}

bool Equal(Value left, Value right) {
  return left.text() == right.text() || Canonical(left) == Canonical(right);
}

}  // namespace oncelog::json
