#include "service/transcripts.h"

#include "projector/transcript.h"

namespace oncelog::service {

const std::vector<std::string_view>& TranscriptFormats() {
  static const std::vector<std::string_view> kFormats = {"neutral"};
  return kFormats;
}

Result<void> WriteTranscript(json::Writer& out, const projector::Viewpoint& view,
                             std::string_view /*format*/) {
  projector::Transcript transcript;
  if (auto built = BuildTranscript(view, transcript); !built) return built;
  projector::WriteTranscript(out.BeginObject(), transcript);
  out.EndObject();
  return {};
}

}  // namespace oncelog::service
