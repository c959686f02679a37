#pragma once

#include <cstdint>
#include <cstdio>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "base/result.h"

namespace oncelog::cli {

// A file of JSON, read as records, one line in memory at a time.
class RecordFile {
 public:
  // Bounds a line, and a file that is one value.
  static constexpr std::size_t kTextBytesMax = std::size_t{64} << 20;

  // "-" is standard input. What cannot be read twice, or is compressed with gzip or zstd, is first
  // copied to a temporary file.
  static Result<RecordFile> Open(const std::string& path);
  // A temporary file with these records.
  static Result<RecordFile> Of(const std::vector<json::Value>& records);

  // The next record, minified, or why the rest of its line is dropped. Nothing at the end.
  // A line may hold several records, back to back.
  std::optional<Result<std::string>> Next(std::size_t depth_max);
  // All of the file's text.
  Result<std::string> Whole();
  void Rewind();

  std::uint64_t line() const { return line_; }
  // Whether the line has no line feed: its writer may not have finished it.
  bool unfinished() const { return unfinished_; }
  double fraction_read() const;
  // A failure to read, which looks like the end to Next.
  Result<void> status() const;

 private:
  RecordFile(std::FILE* file, std::uint64_t size) : file_(file, std::fclose), size_(size) {}
  static Result<RecordFile> Temporary(const std::function<std::string()>& next_piece);
  // Each is for a file whose first chunk has been read.
  Result<RecordFile> FromGzip();
  Result<RecordFile> FromZstd();
  bool Fill();
  bool ReadLine();

  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  std::uint64_t size_;
  std::uint64_t bytes_read_ = 0;
  std::string chunk_;
  std::size_t chunk_used_ = 0;
  std::string text_;  // The line.
  std::size_t text_used_ = 0;
  std::uint64_t line_ = 0;
  bool unfinished_ = false;
};

}  // namespace oncelog::cli
