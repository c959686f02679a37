#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include "base/json_writer.h"
#include "tools/sinks/follow.h"
#include "tools/sinks/lake.h"

namespace oncelog::sinks {
namespace {

// Both have room for the worst case, and so fail only for want of memory.
std::string Gzipped(std::string_view text) {
  constexpr int kWithGzipHeader = 16;
  z_stream stream{};
  ONCELOG_ASSERT(deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED,
                              MAX_WBITS + kWithGzipHeader, 8, Z_DEFAULT_STRATEGY) == Z_OK);
  std::string packed(deflateBound(&stream, text.size()), '\0');
  stream.next_in = reinterpret_cast<const Bytef*>(text.data());
  stream.avail_in = text.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  ONCELOG_ASSERT(deflate(&stream, Z_FINISH) == Z_STREAM_END);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

std::string Zstandard(std::string_view text) {
  std::string packed(ZSTD_compressBound(text.size()), '\0');
  const std::size_t size =
      ZSTD_compress(packed.data(), packed.size(), text.data(), text.size(), ZSTD_CLEVEL_DEFAULT);
  ONCELOG_ASSERT(ZSTD_isError(size) == 0);
  packed.resize(size);
  return packed;
}

// The lines for each TABLE/DATE.
std::map<std::string, std::string> ByFolder(const Batch& batch) {
  std::map<std::string, std::string> folders;
  const auto add = [&](std::string_view table, json::Value at, std::string_view line) {
    const std::string time = at.String();
    folders[fmt::format("{}/{}", table, time.substr(0, time.find('T')))].append(line) += '\n';
  };
  for (const json::Value event : batch.events) add("events", event["at"], event.text());
  for (const json::Value value : batch.rows) {
    const json::Object row(value);
    json::Writer out;
    out.BeginObject();
    for (const auto& [name, column] : row.members()) {
      if (!name.is("table")) out.Add(name).Add(column);
    }
    add(row["table"].String(), row["at"], out.EndObject().Finish());
  }
  return folders;
}

}  // namespace

Result<int> Files(cli::Session& session, const FilesOptions& options) {
  Lake lake(options.directory);
  if (auto opened = lake.Open(); !opened) return Fail(opened);
  if (auto settled = Patiently([&] { return lake.Settle(); }); !settled) return Fail(settled);
  const std::string ending = options.compress.empty() ? ".jsonl" : ".jsonl." + options.compress;
  const auto deliver = [&](const Batch& batch) -> Result<void> {
    if (batch.cursor == lake.cursor()) return {};
    std::map<std::string, std::string> folders = ByFolder(batch);
    for (auto& [folder, lines] : folders) {
      if (!options.compress.empty())
        lines = options.compress == "gz" ? Gzipped(lines) : Zstandard(lines);
    }
    return Patiently([&] { return lake.Add(folders, ending, batch.cursor); });
  };
  return Follow(session, options, {deliver, true, options.every_ms, lake.cursor()});
}

}  // namespace oncelog::sinks
