#include "formats/programs.h"

#include <algorithm>

#include "formats/reply.h"

namespace oncelog::formats {
namespace {

using projector::Block;
using projector::Message;

class ProgramTracker {
 public:
  ProgramTracker(const projector::Transcript& transcript, const Dialect& dialect)
      : transcript_(transcript), dialect_(dialect) {}

  UsedIds Run() {
    for (const Message& message : transcript_.messages) {
      past_is_lost_ |= message.summary;
      if (message.role == projector::Role::kAssistant) Follow(message);
      if (message.role == projector::Role::kUser && dialect_.programs_take_only_results)
        broken_.insert(open_.begin(), open_.end());
    }
    return std::move(broken_);
  }

 private:
  bool GoesBack(const Block& block, projector::Place turn) const {
    const bool bound = block.kind == Block::Kind::kOpaque && !block.source["lasting"].is_true();
    return turn > (bound ? transcript_.signed_from : transcript_.opaque_from);
  }

  void Note(const Link& link, UsedIds& carried) {
    for (const std::string& id : {link.caller, link.closes}) {
      if (!id.empty() && past_is_lost_ && !begun_.contains(id)) broken_.insert(id);
    }
    if (!link.opens.empty()) {
      begun_.insert(link.opens);
      open_.insert(link.opens);
    }
    if (open_.erase(link.closes) > 0) broken_.erase(link.closes);
    carried.insert({link.opens, link.caller});
  }

  void Follow(const Message& turn) {
    UsedIds carried;
    bool waits = false;
    for (const Block& block : turn.content) {
      waits |= block.kind == Block::Kind::kCall;
      const Link link = LinkOf(block);
      if (link.opens.empty() && link.closes.empty() && link.caller.empty()) continue;
      const json::Value tag =
          block.kind == Block::Kind::kCall ? block.source["native"] : block.source;
      if (!tag["format"].is(dialect_.format)) continue;
      if (GoesBack(block, turn.seq)) {
        Note(link, carried);
      } else {
        past_is_lost_ = true;
      }
    }
    waits |= !turn.final_answer && !turn.content.empty() &&
             turn.content.back().kind == Block::Kind::kOpaque;
    for (const std::string& id : open_) {
      if (!waits || !carried.contains(id)) broken_.insert(id);
    }
  }

  const projector::Transcript& transcript_;
  const Dialect& dialect_;
  UsedIds begun_;
  UsedIds open_;
  UsedIds broken_;
  bool past_is_lost_ = false;
};

}  // namespace

std::string ProgramOf(json::Value caller) {
  const json::Object members(caller);
  return members[members["tool_id"] ? "tool_id" : "caller_id"].String();
}

Link LinkOf(const Block& block) {
  const bool call = block.kind == Block::Kind::kCall;
  if (!call && block.kind != Block::Kind::kOpaque) return {};
  // Spares most blocks a second parse.
  if (block.source.text().find(R"("lasting":)") == std::string_view::npos) return {};
  const json::Object source(block.source);
  if (!call && !source["lasting"].is_bool()) return {};
  const json::Object fields(call ? source["native"]["lasting"] : source["block"]);
  const json::Value type = fields["type"];
  Link link{.caller = ProgramOf(fields["caller"])};
  if (call) {
    if (type.is("mcp_approval_request")) link.opens = source["provider_id"].String();
  } else if (IsOneOf(type, {"server_tool_use", "mcp_tool_use", "program"})) {
    link.opens = fields[type.is("program") ? "call_id" : "id"].String();
  } else if (type.is("program_output")) {
    link.closes = fields["call_id"].String();
  } else {
    link.closes = fields[type.is("mcp_call") ? "approval_request_id" : "tool_use_id"].String();
  }
  return link;
}

UsedIds BrokenPrograms(const projector::Transcript& transcript, const Dialect& dialect) {
  return ProgramTracker(transcript, dialect).Run();
}

}  // namespace oncelog::formats
