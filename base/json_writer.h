#pragma once

#include <rapidjson/writer.h>

#include <concepts>
#include <ranges>
#include <string>
#include <string_view>
#include <utility>

#include "base/json.h"
#include "base/json_tokens.h"

namespace oncelog::json {

// The value of a field that is left out unless `given`. Make it where it is written.
template <class T>
struct OnlyIf {
  OnlyIf(bool condition, const T& wanted) : given(condition), value(wanted) {}
  bool given;
  const T& value;
};

// RapidJSON's writer, but strings may hold lone surrogates and a Value goes in as it is.
class Writer {
 public:
  Writer() = default;
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;

  Writer& BeginObject() { return Then(writer_.StartObject()); }
  Writer& EndObject() { return Then(writer_.EndObject()); }
  Writer& BeginArray() { return Then(writer_.StartArray()); }
  Writer& EndArray() { return Then(writer_.EndArray()); }
  Writer& BeginObject(std::string_view name) { return Name(name).BeginObject(); }
  Writer& BeginArray(std::string_view name) { return Name(name).BeginArray(); }
  Writer& Name(std::string_view name) { return Add(name); }

  Writer& Add(std::string_view text);
  // A missing value is written as null.
  Writer& Add(Value value);
  Writer& Add(double number) { return Then(writer_.Double(number)); }
  template <std::integral T>
  Writer& Add(T number) {
    if constexpr (std::same_as<T, bool>) return Then(writer_.Bool(number));
    if constexpr (std::signed_integral<T>) return Then(writer_.Int64(number));
    return Then(writer_.Uint64(number));
  }

  template <std::ranges::range List>
    requires(!std::convertible_to<List, std::string_view>)
  Writer& Add(const List& items) {
    BeginArray();
    for (const auto& item : items) Add(item);
    return EndArray();
  }

  // None is written as null.
  template <class T>
  Writer& Add(const std::optional<T>& value) {
    return value ? Add(*value) : Add(Value());
  }

  // One field or several, as names and values in turn.
  template <class T, class... Rest>
  Writer& Field(std::string_view name, const T& value, const Rest&... rest) {
    AddField(name, value);
    if constexpr (sizeof...(rest) > 0) Field(rest...);
    return *this;
  }
  // A whole object of such fields: Flat("call", id, "attempt", 1).
  template <class... Fields>
  Writer& Flat(const Fields&... fields) {
    return BeginObject().Field(fields...).EndObject();
  }
  // These leave the field out if the value is missing, null or empty text.
  Writer& Optional(std::string_view name, Value value) {
    return value ? Field(name, value) : *this;
  }
  Writer& Optional(std::string_view name, std::string_view text) {
    return text.empty() ? *this : Field(name, text);
  }

  Writer& Reserve(std::size_t bytes) {
    out_.text.reserve(bytes);
    return *this;
  }
  std::size_t size() const { return out_.size; }
  std::string Finish() {
    out_.text.resize(std::exchange(out_.size, 0));
    return std::move(out_.text);
  }

 private:
  // The text runs ahead of what is written, so that most writes need not resize it.
  struct Stream {
    using Ch = char;
    char* Extend(std::size_t bytes) {
      if (size + bytes > text.size()) Grow(bytes);
      return text.data() + std::exchange(size, size + bytes);
    }
    void Grow(std::size_t bytes);
    void Put(char byte) { *Extend(1) = byte; }
    void Flush() {}
    std::string text;
    std::size_t size = 0;
  };

  void AddField(std::string_view name, const auto& value) { Name(name).Add(value); }
  template <class T>
  void AddField(std::string_view name, const OnlyIf<T>& field) {
    if (field.given) AddField(name, field.value);
  }

  Writer& Then(bool written) {
    ONCELOG_ASSERT(written);
    return *this;
  }
  // Has RapidJSON write what comes before a value, and makes room for the caller to write that.
  char* Slot(std::size_t bytes);

  Stream out_;
  rapidjson::Writer<Stream> writer_{out_};
};

// `text` as a JSON string.
inline std::string Quoted(std::string_view text) {
  std::string quoted;
  AppendQuoted(quoted, text);
  return quoted;
}

// Writer::Flat, as text.
template <class... Fields>
std::string ObjectOf(const Fields&... fields) {
  return Writer().Flat(fields...).Finish();
}

}  // namespace oncelog::json
