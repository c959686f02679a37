#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "formats/history/readers.h"
#include "tools/cli/record_file.h"

namespace oncelog::cli {

// A record must fit under the depth limit inside the append that carries it.
inline constexpr std::size_t kRecordDepthMax = kJsonDepthMax - 16;

// What a file holds.
struct Recognised {
  enum Kind : std::uint8_t {
    kNoConversation,
    kNoHistory,
    kExport,
    kHistory,
    kListPerLine,
    kMessagePerLine,
    kList
  };
  Kind kind = kNoConversation;
  // For kHistory, the first record that shows its format. For kList, the list. For
  // kNoHistory, what it is instead.
  std::string text = {};
  const history::LineFormat* format = nullptr;
};

// `format` is the one that the user named, or empty. A file that is one list of records is replaced
// by one that has a record on each line.
Result<Recognised> Recognise(RecordFile& file, std::string_view format);

}  // namespace oncelog::cli
