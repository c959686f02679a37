#pragma once

#include <string_view>
#include <vector>

#include "base/json_writer.h"
#include "projector/views.h"

namespace oncelog::service {

const std::vector<std::string_view>& TranscriptFormats();

// Writes the transcript as one value, in one of those formats.
Result<void> WriteTranscript(json::Writer& out, const projector::Viewpoint& view,
                             std::string_view format);

}  // namespace oncelog::service
