#include "formats/cut.h"

#include "formats/programs.h"

namespace oncelog::formats {
namespace {

using projector::Block;
using projector::Message;
using projector::Role;

// No tokenizer is right for every model, so these are rules of thumb. docs/reference/formats.md
// states them.
constexpr std::uint64_t kBytesPerToken = 4;
constexpr std::uint64_t kTokensPerMessage = 4;
constexpr std::uint64_t kTokensPerMedia = 1500;

std::uint64_t Estimate(const Message& message) {
  std::uint64_t bytes = 0;
  for (const Block& block : message.content) {
    if (block.kind == Block::Kind::kText) bytes += block.text.text().size();
    if (block.kind == Block::Kind::kMedia) bytes += kTokensPerMedia * kBytesPerToken;
    if (block.kind == Block::Kind::kOpaque) bytes += block.source.text().size();
    if (block.kind == Block::Kind::kCall) {
      const json::Object intent(block.source);
      bytes += intent["tool"].text().size() + intent["input"].text().size();
    }
  }
  return kTokensPerMessage + bytes / kBytesPerToken;
}

// The first seq that a compaction may not cover.
Seq Barrier(const projector::State& state) {
  Seq barrier = state.turn.open() ? state.turn.seq : state.version + 1;
  for (const projector::Call& call : state.calls) {
    if (call.turn != 0 && !call.gone_past) barrier = std::min(barrier, call.turn);
  }
  return barrier;
}

// Whether a program inside the provider waits for this turn's results.
bool IsInProgram(const Message& turn) {
  return std::ranges::any_of(turn.content, [](const Block& block) {
    return block.kind == Block::Kind::kCall && !LinkOf(block).caller.empty();
  });
}

}  // namespace

Cut CutOlderPart(const projector::State& state, std::uint64_t keep_tokens,
                 std::uint64_t above_tokens, projector::Transcript& transcript) {
  std::vector<Message>& messages = transcript.messages;
  Cut cut;
  for (const Message& message : messages) cut.tokens += Estimate(message);
  cut.kept_tokens = cut.tokens;
  if (cut.tokens <= above_tokens) keep_tokens = cut.tokens;
  const auto barrier = projector::Place(Barrier(state));
  auto end = messages.begin();
  std::uint64_t kept = cut.tokens;
  for (auto next = end;
       next != messages.end() && cut.kept_tokens > keep_tokens && next->seq < barrier;) {
    const Message& first = *next;
    do {
      kept -= Estimate(*next++);
    } while (next != messages.end() && (next->role == Role::kTool || next->seq == first.seq));
    if (IsInProgram(first)) continue;
    cut = {first.seq, cut.tokens, kept};
    end = next;
  }
  // To summarise a summary alone would gain nothing, and a loop would do it for ever.
  if (end - messages.begin() == 1 && messages.front().summary) {
    cut = {0, cut.tokens, cut.tokens};
    end = messages.begin();
  }
  messages.erase(end, messages.end());
  transcript.older_part = true;
  return cut;
}

}  // namespace oncelog::formats
