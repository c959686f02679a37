#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/limits.h"
#include "base/result.h"

// Reading JSON with simdjson. Values stay slices of their text, so nothing is respelled.
namespace oncelog::json {

// Checks all of `text`, and returns it less the white space between tokens. kInvalid names the
// byte.
Result<std::string> Parse(std::string_view text, std::size_t depth_max = kJsonDepthMax);

class Object;

// Where a value lies within its parent. The nodes of what it holds follow it.
struct Node {
  std::uint32_t offset = 0;
  std::uint32_t size = 0;
  std::uint32_t name_size = 0;  // Of the name in front of it, with its quotes.
  std::uint32_t nodes = 1;      // Its own and those that follow. 1 if its inside was not noted.
};

// A view of text that came from Parse or a Writer, which must outlive it. Asking a value for what
// it is not gives an empty answer, so look-ups can be chained.
class Value {
 public:
  Value() = default;
  explicit Value(std::string_view text) : text_(text) {}

  std::string_view text() const { return text_; }
  // Neither missing nor null.
  explicit operator bool() const { return !text_.empty() && text_ != "null"; }
  bool missing() const { return text_.empty(); }
  bool is_object() const { return text_.starts_with('{'); }
  bool is_array() const { return text_.starts_with('['); }
  bool is_string() const { return text_.starts_with('"'); }
  bool is_true() const { return text_ == "true"; }
  bool is_bool() const { return is_true() || text_ == "false"; }
  // Whether this is the string `text`.
  bool is(std::string_view text) const {
    return text_.size() >= text.size() + 2 && is_string() && Spells(text);
  }

  std::string String() const;
  std::optional<double> Number() const;
  // A whole number within kIntegerMax of zero, however it is spelled.
  std::optional<std::int64_t> Integer() const;

  // Visits an array's items or an object's members, until `visit` returns false.
  void ForEach(const std::function<bool(Value name, Value value)>& visit) const;
  std::vector<Value> Items() const;
  std::vector<Object> Objects() const;  // The same, each read once.
  // Reads the whole object each time: for several members, use an Object.
  Value operator[](std::string_view name) const;
  // What a JSON Pointer (RFC 6901) leads to.
  Value At(std::string_view pointer) const;

 private:
  friend class Document;
  friend class Object;

  Value(std::string_view text, const Node* node) : text_(text), node_(node) {}
  bool Spells(std::string_view text) const;
  bool noted() const { return node_ != nullptr && node_->nodes > 1; }
  template <class Visit>
  void ForEachNoted(const Visit& visit) const;

  std::string_view text_;
  const Node* node_ = nullptr;  // If it is a document's.
};

// The members of an object, in order. Of two with one name the last counts, as in most readers.
class Object {
 public:
  struct Member {
    Value name;
    Value value;
  };

  explicit Object(Value value);
  Value operator[](std::string_view name) const;
  const std::vector<Member>& members() const { return members_; }
  // Whether one of its own members has that name.
  bool IsNamed(const Member& member, std::string_view name) const {
    const std::string_view quoted = member.name.text();
    return escaped_ ? member.name.is(name)
                    : quoted.size() == name.size() + 2 &&
                          std::equal(name.begin(), name.end(), quoted.begin() + 1);
  }

 private:
  std::vector<Member> members_;
  bool escaped_ = false;  // Some name has an escape.
};

// Text that has been read once, and where its values lie. Looking into them reads nothing again.
class Document {
 public:
  // As json::Parse.
  static Result<Document> Parse(std::string text, std::size_t depth_max = kJsonDepthMax);
  // An object of those members.
  static Document Of(std::span<const Object::Member> members);

  // The document must stay where it is while this is used.
  Value root() const { return {text_, nodes_.empty() ? nullptr : nodes_.data()}; }

 private:
  std::string text_;
  std::vector<Node> nodes_;
};

// One spelling for equal values: members sorted, strings escaped alike.
enum Numbers : bool { kAsSpelled, kByValue };
std::string Canonical(Value value, Numbers numbers = kAsSpelled);
bool Equal(Value left, Value right);

}  // namespace oncelog::json
