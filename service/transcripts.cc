#include "service/transcripts.h"

#include "formats/cut.h"
#include "formats/provider.h"
#include "projector/transcript.h"
#include "service/forks.h"

namespace oncelog::service {

const std::vector<std::string_view>& TranscriptFormats() {
  static const std::vector<std::string_view> kFormats = [] {
    std::vector<std::string_view> names = formats::ProviderNames();
    names.insert(names.begin(), "neutral");
    return names;
  }();
  return kFormats;
}

Result<bool> WriteTranscript(json::Writer& out, const History& history,
                             const projector::State& state, const TranscriptQuery& query) {
  projector::Transcript transcript;
  if (auto built = BuildWholeTranscript(history, state, transcript); !built) return Fail(built);
  out.BeginObject();
  if (query.keep_tokens) {
    const formats::Cut cut = formats::CutOlderPart(state, *query.keep_tokens, transcript);
    out.Field("through", cut.through)
        .Field("tokens", cut.tokens)
        .Field("kept_tokens", cut.kept_tokens);
  }
  bool thinking_dropped = false;
  if (const formats::Provider* provider = formats::FindProvider(query.format)) {
    const formats::Conversation conversation = formats::Repair(transcript, provider->dialect);
    provider->write(out, conversation);
    thinking_dropped = conversation.thinking_dropped;
  } else {
    projector::WriteTranscript(out, transcript);
  }
  out.EndObject();
  return thinking_dropped;
}

}  // namespace oncelog::service
