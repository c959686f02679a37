#include "projector/transcript/transcript.h"

#include <array>

#include "base/text.h"

namespace oncelog::projector {
namespace {

// A model may have seen these words, and what it has seen must not change: never reword them.
std::string_view Words(CallState state) {
  switch (state) {
    case CallState::intended:
      return "This call has not started.";
    case CallState::awaiting_approval:
      return "This call has not started, and waits for a person's approval.";
    case CallState::running:
      return "This call is still running, and has no result yet.";
    case CallState::maybe_done:
      return "This call was interrupted, and may or may not have happened. Do not repeat it "
             "without checking.";
    case CallState::done:
      return "This call is done, and returned nothing.";
    case CallState::failed:
      return "This call failed.";
    case CallState::cancelled:
      return "This call was cancelled, and was not run.";
    case CallState::abandoned:
      return "This call was abandoned: nobody knows whether it happened. Do not repeat it "
             "without checking.";
  }
  return "";
}

class Builder {
 public:
  Builder(const Viewpoint& view, Transcript& transcript) : view_(view), out_(transcript) {}

  Result<void> Build() {
    const State& state = view_.state;
    out_.version = state.version;
    out_.at = state.at;
    out_.signed_from = Place(state.signed_from);
    out_.opaque_from = Place(state.opaque_from);
    if (state.agent != 0) {
      const Result<Event> configured = Keep(state.agent);
      if (!configured) return Fail(configured);
      const json::Object agent(configured->data()["agent"]);
      out_.system = agent["system"];
      out_.tools = agent["tools"];
    }
    for (const Part& part : state.parts.All()) {
      if (state.turn.hidden() && part.message == state.turn.seq) continue;
      if (auto added = Add(part); !added) return added;
    }
    return {};
  }

 private:
  Result<Event> Keep(Seq seq) {
    Result<Event> event = view_.read(seq);
    if (event) out_.kept_events.push_back(*event);
    return event;
  }

  Block TextBlock(std::string_view text) {
    return {.text = json::Value(out_.kept_texts.emplace_back(json::Quoted(text)))};
  }

  Result<void> Add(const Part& part) {
    std::vector<Message>& messages = out_.messages;
    if (part.kind == PartKind::turn) {
      assistant_ = messages.size();
      messages.push_back({.seq = Place(part.message),
                          .role = Role::kAssistant,
                          .final_answer = part.final_answer,
                          .silent = part.silent});
      return {};
    }
    const Result<Event> event = Keep(part.event);
    if (!event) return Fail(event);
    switch (part.kind) {
      case PartKind::output:
        std::ranges::copy(BlocksOf(event->data()["content"]),
                          std::back_inserter(messages[assistant_].content));
        return {};
      case PartKind::call:
        messages[assistant_].content.push_back(
            {.kind = Block::Kind::kCall, .source = event->data(), .call = event->id()});
        return AddOutcome(part, *event);
      case PartKind::news:
        return AddOutcome(part, *event);
      default:
        const bool summary = part.kind == PartKind::summary;
        messages.push_back({.seq = Place(part.message),
                            .content = BlocksOf(event->data()[summary ? "summary" : "content"]),
                            .summary = summary,
                            .final_answer = part.final_answer});
        return {};
    }
  }

  Result<void> AddOutcome(const Part& part, const Event& intent) {
    Message message{.seq = Place(part.event), .role = Role::kTool, .call = intent.id()};
    message.stand_in = part.stand_in;
    message.state = part.state;
    // A stand-in follows its call until the model goes past it.
    const Call* open = part.stand_in ? view_.state.OpenCall(intent.id()) : nullptr;
    if (open != nullptr && !open->gone_past) message.state = open->state;

    const Result<Event> outcome = part.outcome != 0 ? Keep(part.outcome) : Result<Event>(intent);
    if (!outcome) return Fail(outcome);
    const json::Object closing(part.outcome != 0 ? outcome->data() : json::Value());
    message.content = Told(message.state, closing);
    message.value = closing["value"];
    if (part.changed != 0) {
      const Result<Event> change = Keep(part.changed);
      if (!change) return Fail(change);
      message.content.insert(message.content.begin(),
                             TextBlock(fmt::format("A person changed this call's input to: {}",
                                                   change->data()["input"].text())));
    }
    if (part.kind == PartKind::news) {
      message.seq = Place(part.message);
      message.role = Role::kUser;
      message.content.insert(message.content.begin(), TextBlock(Headline(intent, part.state)));
    }
    out_.messages.push_back(std::move(message));
    return {};
  }

  // What the model is told of a call in `state`, given the data of the event that closed it.
  std::vector<Block> Told(CallState state, const json::Object& data) {
    std::vector<Block> blocks = BlocksOf(data["content"]);
    if (blocks.empty() && data["value"]) blocks.push_back(TextBlock(data["value"].text()));
    // Content cannot stand for the fact that a call did not run, or may not have.
    if (blocks.empty() || (state != CallState::done && state != CallState::failed)) {
      std::string words(Words(state));
      if (data["reason"].is_string()) words += " Reason: " + data["reason"].String();
      blocks.insert(blocks.begin(), TextBlock(words));
    } else if (data["doubts"] && data["reason"].is_string()) {
      blocks.push_back(TextBlock("Note: " + data["reason"].String()));
    }
    return blocks;
  }

  // The model never saw our name for the call, so the start of its input tells it which is meant.
  static std::string Headline(const Event& intent, CallState state) {
    const std::string_view input = intent.data()["input"].text();
    const std::string_view start = Truncated(input, 200);
    return fmt::format("The earlier call of the tool {} with input {}{} is now {}.",
                       Text(intent->tool()), start, start.size() < input.size() ? "..." : "",
                       EnumNameCallState(state));
  }

  const Viewpoint& view_;
  Transcript& out_;
  std::size_t assistant_ = 0;  // The message of the turn being built.
};

void WriteBlock(json::Writer& out, const Block& block) {
  if (block.kind == Block::Kind::kCall) {
    const json::Object intent(block.source);
    out.BeginObject().Field("type", "tool_call").Field("call", block.call);
    out.Field("tool", intent["tool"]).Field("input", intent["input"]).EndObject();
  } else if (block.source) {
    out.Add(block.source);
  } else {
    out.BeginObject().Field("type", "text").Field("text", block.text).EndObject();
  }
}

}  // namespace

std::vector<Block> BlocksOf(json::Value content) {
  if (content.is_string()) return {Block{.text = content}};
  std::vector<Block> blocks;
  for (const json::Value item : content.Items()) {
    const json::Object members(item);
    Block& block = blocks.emplace_back(Block{.text = members["text"], .source = item});
    if (members["type"].is("media")) block.kind = Block::Kind::kMedia;
    if (members["type"].is("opaque")) block.kind = Block::Kind::kOpaque;
  }
  return blocks;
}

Result<void> BuildTranscript(const Viewpoint& view, Transcript& transcript) {
  return Builder(view, transcript).Build();
}

void WriteTranscript(json::Writer& out, const Transcript& transcript) {
  constexpr std::array kRoles = {"user", "assistant", "tool"};
  out.Field("version", transcript.version).Field("system", transcript.system);
  out.Field("tools", transcript.tools ? transcript.tools : json::Value("[]"));
  out.BeginArray("messages");
  for (const Message& message : transcript.messages) {
    out.BeginObject().Field("seq", message.seq);
    out.Field("role", kRoles.at(static_cast<std::size_t>(message.role)));
    if (!message.call.empty()) {
      out.Field("call", message.call).Field("state", EnumNameCallState(message.state));
    }
    if (message.stand_in) out.Field("stand_in", true);
    if (message.silent) out.Field("silent", true);
    if (message.summary) out.Field("summary", true);
    out.BeginArray("content");
    for (const Block& block : message.content) WriteBlock(out, block);
    out.EndArray().EndObject();
  }
  out.EndArray();
}

}  // namespace oncelog::projector
