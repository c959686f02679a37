#pragma once

#include <functional>
#include <string>

#include "base/clock.h"
#include "base/text.h"

namespace oncelog::mcp {

// Reads server-sent events, and keeps what it takes to resume them.
class EventStream {
 public:
  // Takes the whole lines from `bytes`, which grows between calls. `visit` gets each message.
  void Take(std::string& bytes, const std::function<void(const std::string&)>& visit) {
    std::size_t begin = 0;
    for (std::size_t end = seen_; (end = bytes.find_first_of("\r\n", end)) != std::string::npos;) {
      const bool ends_last_line = after_return_ && bytes[end] == '\n' && end == begin;
      after_return_ = bytes[end] == '\r';
      if (!ends_last_line) TakeLine(std::string_view(bytes).substr(begin, end - begin), visit);
      begin = ++end;
    }
    seen_ = bytes.erase(0, begin).size();
  }

  // A new connection begins, and an event that was cut off is dropped.
  void Reconnect() {
    seen_ = 0;
    data_.clear();
    next_id_ = last_id_;
    of_other_type_ = after_return_ = false;
  }

  const std::string& last_id() const { return last_id_; }
  Millis retry_ms() const { return retry_ms_; }

 private:
  void TakeLine(std::string_view line, const std::function<void(const std::string&)>& visit) {
    if (line.empty()) {
      last_id_ = next_id_;
      if (!std::exchange(of_other_type_, false) && !IsBlank(data_)) visit(data_);
      return data_.clear();
    }
    const std::size_t colon = std::min(line.find(':'), line.size());
    const std::string_view name = WithoutByteOrderMark(line.substr(0, colon));
    std::string_view value = line.substr(std::min(colon + 1, line.size()));
    if (value.starts_with(' ')) value.remove_prefix(1);
    if (name == "data") data_.append(value) += '\n';
    if (name == "event") of_other_type_ = !value.empty() && value != "message";
    if (name == "id" && value.size() <= 4 * kKiB && Printable(value) == value) next_id_ = value;
    if (name == "retry")
      retry_ms_ =
          Millis(std::clamp<std::uint64_t>(ParseCount(value).value_or(retry_ms_), 10, 3'600'000));
  }

  std::size_t seen_ = 0;  // So many bytes are known to hold no line's end.
  bool after_return_ = false;
  bool of_other_type_ = false;
  std::string data_;
  std::string next_id_;
  std::string last_id_;
  Millis retry_ms_ = 500;
};

}  // namespace oncelog::mcp
