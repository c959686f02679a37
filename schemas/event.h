#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "base/clock.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/result.h"
#include "event_generated.h"

namespace oncelog {

using Seq = std::uint64_t;
using Epoch = std::uint64_t;
using Step = std::uint64_t;

// Empty for a string that the buffer leaves out.
inline std::string_view Text(const flatbuffers::String* text) {
  return text != nullptr ? std::string_view(text->c_str(), text->size()) : std::string_view();
}

Hash ToHash(const fb::Sha256& stored);

// On whose word an event stands.
enum class Author : std::uint8_t {
  kWorker,    // The holder of a lease, under its epoch.
  kOutsider,  // Anyone else: a person, or whoever records what is already over.
  kServer,
};

// A stored event. It never changes, and copies share its bytes.
class Event {
 public:
  static Event Pack(const fb::EventT& fields);
  // kCorrupt unless the bytes pass FlatBuffers' verifier.
  static Result<Event> Load(std::string bytes);

  const fb::Event* operator->() const { return fb::GetEvent(bytes_->data()); }
  const std::string& bytes() const { return *bytes_; }

  std::string_view run() const { return Text((*this)->run()); }
  std::string_view id() const { return Text((*this)->id()); }
  std::string_view type() const { return Text((*this)->type()); }
  Hash hash() const { return ToHash(*(*this)->hash()); }
  Author author() const;
  // Erasure has taken its payload.
  bool stripped() const { return (*this)->payload_digest() != nullptr && !redacted(); }
  // Some text has been taken out of its payload.
  bool redacted() const { return (*this)->kept() != nullptr; }
  json::Value data() const { return json::Value(Text((*this)->data())); }
  json::Value decided() const { return json::Value(Text((*this)->decided())); }
  // When it happened. That is its `at`, unless the run was once dated ahead by a wrong clock.
  Millis time() const {
    return decided().missing() ? (*this)->at()
                               : decided()["time"].Integer().value_or((*this)->at());
  }
  json::Value meta() const { return json::Value(Text((*this)->meta())); }

 private:
  explicit Event(std::string bytes);

  std::shared_ptr<const std::string> bytes_;
};

}  // namespace oncelog
