#include "tools/cli/record_file.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <system_error>

#include "base/json.h"
#include "base/text.h"

namespace oncelog::cli {
namespace {

constexpr std::size_t kChunkBytes = 256 * kKiB;

Failure SystemFailure(std::string_view what) {
  return Fail(Code::kIo, "{}: {}", what, std::generic_category().message(errno));
}

// The length of the object or list that `text` begins with, going by its brackets alone.
std::size_t FirstValueSize(std::string_view text) {
  std::int64_t depth = 0;
  bool quoted = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char byte = text[i];
    if (byte == '"') quoted = !quoted;
    if (quoted && byte == '\\') ++i;
    if (quoted) continue;
    if (byte == '{' || byte == '[') ++depth;
    if ((byte == '}' || byte == ']') && --depth == 0) return i + 1;
  }
  return text.size();
}

}  // namespace

Result<RecordFile> RecordFile::Open(const std::string& path) {
  std::FILE* opened = path == "-" ? stdin : std::fopen(path.c_str(), "rb");
  if (opened == nullptr) return SystemFailure("it cannot be opened");
  std::error_code irregular;
  RecordFile file(opened, std::filesystem::file_size(path, irregular));
  if (path == "-" || irregular) {
    Result<RecordFile> copy = Temporary([&] { return file.Fill() ? file.chunk_ : ""; });
    if (!copy) return copy;
    if (auto read = file.status(); !read) return Fail(read);
    file = std::move(*copy);
  }
  file.Fill();
  if (const bool gzip = file.chunk_.starts_with("\x1F\x8B");
      gzip || file.chunk_.starts_with("\x28\xB5\x2F\xFD")) {
    Result<RecordFile> plain = gzip ? file.FromGzip() : file.FromZstd();
    if (!plain) return plain;
    file = std::move(*plain);
    file.Fill();
  }
  if (file.chunk_.starts_with("\xFF\xFE") || file.chunk_.starts_with("\xFE\xFF")) {
    return Fail(Code::kInvalid, "it is UTF-16; save it as UTF-8");
  }
  return file;
}

Result<RecordFile> RecordFile::FromGzip() {
  z_stream stream = {};
  int state = inflateInit2(&stream, 16 + MAX_WBITS);
  Result<RecordFile> plain = Temporary([&] {
    std::string piece(kChunkBytes, '\0');
    stream.next_out = reinterpret_cast<Bytef*>(piece.data());
    stream.avail_out = kChunkBytes;
    while ((state == Z_OK || state == Z_STREAM_END) && stream.avail_out > 0) {
      const bool more = chunk_used_ < chunk_.size() || Fill();
      if (state == Z_STREAM_END && (!more || inflateReset(&stream) != Z_OK)) break;
      stream.next_in = reinterpret_cast<Bytef*>(chunk_.data() + chunk_used_);
      stream.avail_in = chunk_.size() - chunk_used_;
      state = inflate(&stream, Z_NO_FLUSH);
      chunk_used_ = chunk_.size() - stream.avail_in;
    }
    return piece.substr(0, kChunkBytes - stream.avail_out);
  });
  inflateEnd(&stream);
  if (plain && state != Z_STREAM_END) return Fail(Code::kInvalid, "its gzip is damaged or cut off");
  return plain;
}

Result<RecordFile> RecordFile::FromZstd() {
  const std::unique_ptr<ZSTD_DCtx, std::size_t (*)(ZSTD_DCtx*)> context(ZSTD_createDCtx(),
                                                                        ZSTD_freeDCtx);
  std::size_t state = 1;  // 0 at the end of a frame.
  Result<RecordFile> plain = Temporary([&] {
    std::string piece(kChunkBytes, '\0');
    ZSTD_outBuffer out{piece.data(), piece.size(), 0};
    for (bool more = true; more && out.pos == 0 && ZSTD_isError(state) == 0;) {
      more = chunk_used_ < chunk_.size() || Fill();
      if (!more && state == 0) break;
      ZSTD_inBuffer in{chunk_.data(), chunk_.size(), chunk_used_};
      state = ZSTD_decompressStream(context.get(), &out, &in);
      chunk_used_ = in.pos;
    }
    return piece.substr(0, out.pos);
  });
  if (plain && state != 0) return Fail(Code::kInvalid, "its zstd is damaged or cut off");
  return plain;
}

Result<RecordFile> RecordFile::Of(const std::vector<json::Value>& records) {
  auto next = records.begin();
  return Temporary(
      [&] { return next == records.end() ? "" : fmt::format("{}\n", next++->text()); });
}

// An empty piece is the end.
Result<RecordFile> RecordFile::Temporary(const std::function<std::string()>& next_piece) {
  RecordFile file(std::tmpfile(), 0);
  std::FILE* const out = file.file_.get();
  bool written = out != nullptr;
  for (std::string piece; written && !(piece = next_piece()).empty(); file.size_ += piece.size()) {
    written = std::fwrite(piece.data(), 1, piece.size(), out) == piece.size();
  }
  if (!written || std::fflush(out) != 0)
    return SystemFailure("it cannot be copied to a temporary file");
  file.Rewind();
  return file;
}

bool RecordFile::Fill() {
  chunk_.resize(kChunkBytes);
  chunk_.resize(std::fread(chunk_.data(), 1, kChunkBytes, file_.get()));
  chunk_used_ = 0;
  bytes_read_ += chunk_.size();
  return !chunk_.empty();
}

bool RecordFile::ReadLine() {
  // What a writer adds to an unfinished line would pass for a line of its own.
  if (unfinished_) return false;
  text_.clear();
  text_used_ = 0;
  unfinished_ = true;
  while (unfinished_ && (chunk_used_ < chunk_.size() || Fill())) {
    const std::size_t end = std::min(chunk_.find('\n', chunk_used_), chunk_.size());
    if (text_.size() <= kTextBytesMax) text_.append(chunk_, chunk_used_, end - chunk_used_);
    unfinished_ = end == chunk_.size();
    chunk_used_ = end + 1;
  }
  ++line_;
  return true;
}

std::optional<Result<std::string>> RecordFile::Next(std::size_t depth_max) {
  while (IsBlank(std::string_view(text_).substr(text_used_))) {
    if (!ReadLine()) return std::nullopt;
  }
  const std::string_view rest = WithoutByteOrderMark(std::string_view(text_).substr(text_used_));
  const bool first = std::exchange(text_used_, text_.size()) == 0;
  if (text_.size() > kTextBytesMax) {
    return Result<std::string>(
        Fail(Code::kTooLarge, "a line may have at most {} MiB", kTextBytesMax / kMiB));
  }
  if (first) {
    if (auto whole = json::Parse(rest, depth_max)) return whole;
  }
  const std::size_t size = FirstValueSize(rest);
  Result<std::string> record = json::Parse(rest.substr(0, size), depth_max);
  if (record) text_used_ -= rest.size() - size;
  return record;
}

Result<std::string> RecordFile::Whole() {
  if (size_ > kTextBytesMax) {
    return Fail(Code::kTooLarge,
                "it is no history in JSON Lines, and a list of messages may have at most {} MiB",
                kTextBytesMax / kMiB);
  }
  Rewind();
  std::string text;
  while (text.size() < size_ && Fill()) text += chunk_;
  return std::string(WithoutByteOrderMark(text));
}

void RecordFile::Rewind() {
  ONCELOG_ASSERT(std::fseek(file_.get(), 0, SEEK_SET) == 0);
  chunk_.clear();
  text_.clear();
  bytes_read_ = chunk_used_ = text_used_ = line_ = 0;
  unfinished_ = false;
}

double RecordFile::fraction_read() const {
  return bytes_read_ >= size_ ? 1 : static_cast<double>(bytes_read_) / static_cast<double>(size_);
}

Result<void> RecordFile::status() const {
  if (std::ferror(file_.get()) != 0) return Fail(Code::kIo, "it cannot be read");
  return {};
}

}  // namespace oncelog::cli
