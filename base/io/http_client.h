#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/async.h"
#include "base/signal.h"

namespace oncelog {

using Headers = std::vector<std::pair<std::string, std::string>>;

struct Url {
  bool tls = false;
  std::string host;  // To resolve, and to check the certificate against.
  std::string port;
  std::string authority;  // For the Host header.
  std::string target;     // The path and the query, still encoded; may be empty.
};

// kInvalid unless it is an http or https URL.
Result<Url> ParseUrl(std::string_view text);

// Encodes text for use as one segment of a path or one value of a query.
std::string PercentEncoded(std::string_view text);

// One connection to one server, opened when needed and kept alive. It follows no redirect.
// One request at a time, always from the same executor.
class HttpClient {
 public:
  struct Options {
    std::string ca_file = {};  // Empty: the system's authorities.
    Headers headers = {};
    std::size_t reply_bytes_max = SIZE_MAX;
    // Our own, for a server that asks for one.
    std::string certificate_file = {};
    std::string key_file = {};
  };
  struct Reply {
    unsigned status = 0;
    std::string body;
    // These headers, or empty.
    std::string content_type;
    std::string retry_after;
    Headers headers;  // All, with their names in lower case.
  };
  // Sees a reply whose body has grown, and may take from that. Returns false to hang up.
  using Taker = std::function<bool(Reply&)>;

  HttpClient(Url url, Options options);
  ~HttpClient();

  // `target` is added to the URL's path, and the URL's query stays last. A body goes as
  // application/json, unless a header says otherwise. kUnreachable means that the request never
  // left; after kTimeout or kIo it may have arrived.
  Async<Reply> Send(std::string_view method, std::string_view target, std::string_view body,
                    Deadline deadline, const Taker* take = nullptr);
  // The request under way fails, and so does every later one.
  void Abort();

 private:
  class Connection;

  const Url url_;
  const Options options_;
  std::unique_ptr<Connection> connection_;
  bool aborted_ = false;
};

}  // namespace oncelog
