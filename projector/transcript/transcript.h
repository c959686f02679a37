#pragma once

#include <deque>
#include <string>
#include <vector>

#include "base/json.h"
#include "base/json_writer.h"
#include "base/result.h"
#include "projector/views.h"

namespace oncelog::projector {

struct Block {
  enum class Kind : std::uint8_t { kText, kMedia, kOpaque, kCall };
  Kind kind = Kind::kText;
  json::Value text = {};    // For text: a JSON string.
  json::Value source = {};  // The block as it was sent, if it was; for a call, the intent's data.
  std::string_view call = {};
};

enum class Role : std::uint8_t { kUser, kAssistant, kTool };

// A seq in a transcript. An inherited message has one below 0.
using Place = std::int64_t;

struct Message {
  Place seq = 0;
  Place shift = 0;  // What that was moved by, if the message is inherited.
  Role role = Role::kUser;
  std::vector<Block> content = {};
  bool summary = false;
  bool final_answer = false;
  bool silent = false;
  // For a tool message, and for a user message that brings news of a call.
  std::string_view call = {};
  CallState state = CallState::intended;
  bool stand_in = false;
  json::Value value = {};  // Of the call's result.
};

// What the model is to be sent, in no provider's format. Its values point into what it keeps.
struct Transcript {
  Seq version = 0;
  Millis at = 0;  // The time of that version.
  Place signed_from = 0;
  Place opaque_from = 0;
  bool older_part = false;  // Its later messages were taken off.
  json::Value system;
  json::Value tools;
  std::vector<Message> messages;

  std::vector<Event> kept_events;
  std::deque<std::string> kept_texts;
  std::shared_ptr<const Transcript> kept_origin;
};

Result<void> BuildTranscript(const Viewpoint& view, Transcript& transcript);

// The blocks of checked content, which may be absent.
std::vector<Block> BlocksOf(json::Value content);

// The members of the neutral form.
void WriteTranscript(json::Writer& out, const Transcript& transcript);

}  // namespace oncelog::projector
