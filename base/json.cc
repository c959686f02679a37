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
  const auto is_space = [](char byte) {
    return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n';
  };
  while (!token.empty() && is_space(token.back())) token.remove_suffix(1);
  return token;
}

std::string_view Inside(std::string_view quoted) { return quoted.substr(1, quoted.size() - 2); }

// simdjson takes no text that is longer.
std::uint32_t Narrow(std::size_t size) { return static_cast<std::uint32_t>(size); }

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

// On-Demand checks only what is visited, so this visits everything. On its way it notes where each
// value will lie once the white space is gone.
class Checker {
 public:
  // With no `nodes`, it only checks.
  explicit Checker(std::vector<Node>* nodes) : nodes_(nodes) {}

  error_code Check(ondemand::value value, std::size_t depth_left, std::size_t parent = 0,
                   std::size_t name_size = 0) {
    const std::string_view token = TrimEnd(value.raw_json_token());
    place_ = token.data();
    const std::size_t begin = size_;
    size_ += token.size();
    const std::size_t own = Reserve();
    error_code error = simdjson::SUCCESS;
    if (token != "{" && token != "[") {
      // A string that is left unread, and that a colon follows, would be skipped as a name.
      const bool read =
          !token.starts_with('"') || value.get_raw_json_string().error() == simdjson::SUCCESS;
      error = read ? CheckScalar(token) : simdjson::TAPE_ERROR;
    } else if (depth_left == 0) {
      error = simdjson::DEPTH_ERROR;
    } else {
      error = token == "{" ? CheckObject(value, depth_left - 1, begin)
                           : CheckArray(value, depth_left - 1, begin);
      // Each item has counted the comma or the bracket that follows it.
      if (size_ == begin + 1) ++size_;
    }
    if (nodes_ != nullptr)
      (*nodes_)[own] = {Narrow(begin - parent), Narrow(size_ - begin), Narrow(name_size),
                        Narrow(nodes_->size() - own)};
    return error;
  }
  const char* place() const { return place_; }
  // Of what has been checked, without white space.
  std::size_t size() const { return size_; }

 private:
  // A long list of numbers would take many times its text.
  static constexpr std::size_t kNodesMax = 65'536;

  std::size_t Reserve() {
    if (nodes_ != nullptr && nodes_->size() == kNodesMax) *std::exchange(nodes_, nullptr) = {};
    if (nodes_ == nullptr) return 0;
    nodes_->emplace_back();
    return nodes_->size() - 1;
  }

  static error_code CheckScalar(std::string_view token) {
    if (token.starts_with('"')) {
      return HasValidEscapes(Inside(token)) ? simdjson::SUCCESS : simdjson::STRING_ERROR;
    }
    const bool valid =
        token == "true" || token == "false" || token == "null" || IsNumberToken(token);
    return valid ? simdjson::SUCCESS : simdjson::TAPE_ERROR;
  }

  error_code CheckArray(ondemand::value array, std::size_t depth_left, std::size_t begin) {
    for (auto item : array.get_array()) {
      if (item.error() != simdjson::SUCCESS) return item.error();
      if (const error_code error = Check(item.value_unsafe(), depth_left, begin)) return error;
      ++size_;
    }
    return simdjson::SUCCESS;
  }

  error_code CheckObject(ondemand::value object, std::size_t depth_left, std::size_t begin) {
    for (auto member : object.get_object()) {
      if (member.error() != simdjson::SUCCESS) return member.error();
      ondemand::field& field = member.value_unsafe();
      const std::string_view name = NameToken(field);
      if (const error_code error = CheckScalar(name)) return error;
      size_ += name.size() + 1;
      if (const error_code error = Check(field.value(), depth_left, begin, name.size()))
        return error;
      ++size_;
    }
    return simdjson::SUCCESS;
  }

  std::vector<Node>* nodes_;
  const char* place_ = nullptr;
  std::size_t size_ = 0;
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
    value.ForEach([&](Value name, Value member) {
      sorted[name.String()] = member;
      return true;
    });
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
// copy. Returns the size without white space.
Result<std::size_t> CheckText(std::string_view text, std::size_t depth_max,
                              std::vector<Node>* nodes) {
  if (TrimEnd(text).empty()) return Fail(Code::kInvalid, "not JSON: it is empty");
  Reader reader(text);
  ondemand::document document;
  if (const error_code error = reader.Open(document)) {
    return Fail(Code::kInvalid, "not JSON: {}", simdjson::error_message(error));
  }
  Checker checker(nodes);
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
  return checker.size();
}

std::string Minified(std::string_view text, std::size_t expected_size) {
  std::string minified(text.size() + simdjson::SIMDJSON_PADDING, '\0');
  std::size_t size = 0;
  ONCELOG_ASSERT(simdjson::minify(text.data(), text.size(), minified.data(), size) == 0 &&
                 size == expected_size);
  minified.resize(size);
  return minified;
}

}  // namespace

Result<std::string> Parse(std::string_view text, std::size_t depth_max) {
  const Result<std::size_t> size = CheckText(text, depth_max, nullptr);
  if (!size) return Fail(size);
  return *size == text.size() ? std::string(text) : Minified(text, *size);
}

Result<Document> Document::Parse(std::string text, std::size_t depth_max) {
  Document document;
  document.nodes_.reserve(32);
  const Result<std::size_t> size = CheckText(text, depth_max, &document.nodes_);
  if (!size) return Fail(size);
  document.text_ = *size == text.size() ? std::move(text) : Minified(text, *size);
  return document;
}

Document Document::Of(std::span<const Object::Member> members) {
  Document made;
  std::size_t size = 2;
  for (const auto& [name, value] : members) size += name.text_.size() + value.text_.size() + 2;
  made.text_.reserve(size);
  made.nodes_.reserve(16);
  made.nodes_.emplace_back();
  made.text_ += '{';
  for (const auto& [name, value] : members) {
    if (made.text_.size() > 1) made.text_ += ',';
    made.text_.append(name.text_) += ':';
    const std::uint32_t nodes = value.noted() ? value.node_->nodes : 1;
    made.nodes_.push_back(
        {Narrow(made.text_.size()), Narrow(value.text_.size()), Narrow(name.text_.size()), nodes});
    if (nodes > 1) made.nodes_.insert(made.nodes_.end(), value.node_ + 1, value.node_ + nodes);
    made.text_ += value.text_;
  }
  made.text_ += '}';
  made.nodes_.front() = {0, Narrow(made.text_.size()), 0, Narrow(made.nodes_.size())};
  return made;
}

bool Value::Spells(std::string_view text) const {
  const std::string_view inside = Inside(text_);
  if (!inside.starts_with('\\') && !text.empty() && inside.front() != text.front()) return false;
  return inside.find('\\') == std::string_view::npos ? inside == text : String() == text;
}

template <class Visit>
void Value::ForEachNoted(const Visit& visit) const {
  for (const Node* node = node_ + 1; node != node_ + node_->nodes; node += node->nodes) {
    const char* const begin = text_.data() + node->offset;
    const Value name(std::string_view(begin - 1 - node->name_size, node->name_size));
    if (!visit(name, Value(std::string_view(begin, node->size), node))) return;
  }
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
  if (noted()) return ForEachNoted(visit);
  if ((!is_object() && !is_array()) || text_.size() == 2) return;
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

Value Value::operator[](std::string_view name) const {
  return is_object() ? Object(*this)[name] : Value();
}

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
  const auto add = [this](Value name, Value member) {
    escaped_ |= name.text_.find('\\') != std::string_view::npos;
    members_.push_back({name, member});
    return true;
  };
  value.noted() ? value.ForEachNoted(add) : value.ForEach(add);
}

Value Object::operator[](std::string_view name) const {
  for (auto member = members_.rbegin(); member != members_.rend(); ++member) {
    if (IsNamed(*member, name)) return member->value;
  }
  return {};
}

std::string Canonical(Value value, Numbers numbers) {
  Writer out;
  WriteCanonical(out.Reserve(value.text().size() + 16), value, numbers);
  return out.Finish();
}

bool Equal(Value left, Value right) {
  return left.text() == right.text() || Canonical(left) == Canonical(right);
}

}  // namespace oncelog::json
