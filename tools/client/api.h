#pragma once

#include <boost/asio/io_context.hpp>
#include <functional>
#include <thread>

#include "base/clock.h"
#include "base/io/http_client.h"
#include "base/json_writer.h"

// The C++ client of the public routes.
namespace oncelog::client {

inline constexpr std::string_view kDefaultUrl = "http://127.0.0.1:7447";

// Empty if it is not set.
std::string FromEnvironment(const char* name);
// The header for ONCELOG_TOKEN, if that is set.
Result<Headers> TokenHeaders();

// "/v1/runs/RUN", encoded.
std::string RunPath(std::string_view run);
// "&name=value", encoded, for each value that is not empty.
std::string Parameter(std::string_view name, std::string_view value);
std::string Parameter(std::string_view name, const std::vector<std::string>& values);
// A fresh id for an event.
std::string NewId();

// An append of one event.
struct NewEvent {
  std::string type;
  std::string data;
  std::uint64_t epoch = 0;  // 0 is none.
  std::string id = NewId();
  std::int64_t expect_version = -1;  // Any.

  std::string Body() const;
};

// An HttpClient that blocks.
class Link {
 public:
  Link(Url url, HttpClient::Options options) : client_(std::move(url), std::move(options)) {}

  Result<HttpClient::Reply> Send(std::string_view method, std::string_view target,
                                 std::string_view body, Deadline deadline,
                                 const HttpClient::Taker& take = nullptr);
  // As HttpClient's, but from any thread.
  void Abort();

 private:
  asio::io_context context_{1};
  HttpClient client_;
};

// It blocks. Of several URLs with commas, it keeps to one until that fails.
class Api {
 public:
  // Longer than the longest probe, and than any wait that we ask for.
  static constexpr Millis kReplyMs = 1'260'000;

  explicit Api(std::string url, Millis reply_ms = kReplyMs);

  // Each returns the reply's JSON. A refusal is an error with the server's code and detail. A write
  // whose reply is lost is not sent again: the error says so.
  using Reply = Result<std::string>;
  Reply Get(std::string_view target) { return Send("GET", target, ""); }
  Reply Post(std::string_view target, std::string_view body) { return Send("POST", target, body); }
  Reply Put(std::string_view target, std::string_view body) { return Send("PUT", target, body); }
  Reply Delete(std::string_view target) { return Send("DELETE", target, ""); }
  Reply Append(std::string_view run, const NewEvent& event);
  // The reply as it came, for what is not JSON.
  Reply GetBytes(std::string_view target) { return Send("GET", target, "", true); }

  // From now on it waits for a reply however long that takes.
  void BePatient() { reply_ms_ = kDurationMsMax; }

  const std::string& url() const { return url_; }
  const std::vector<std::string>& servers() const { return servers_; }

  // Whether the user gave the URL with --url. Then the commands that we suggest repeat it.
  bool url_given = false;

 private:
  Reply Send(std::string_view method, std::string_view target, std::string_view body,
             bool bytes = false);
  Reply SendToFirst(std::string_view method, std::string_view target, std::string_view body,
                    bool bytes);

  std::string url_;
  std::vector<std::string> servers_;  // The one in use comes first.
  std::unique_ptr<Link> link_;
  Millis reply_ms_;
};

// Whether it is an outage and no refusal, so that the same request may fare better later.
inline bool MayPass(const Error& error) { return HttpStatus(error.code) >= 500; }

inline void Sleep(Millis time) { std::this_thread::sleep_for(std::chrono::milliseconds(time)); }

// Returns the first result of `attempt` that is good, or whose error `again` turns down. `again` is
// also told how many attempts failed before this one, and does the waiting.
template <class Attempt>
auto Retry(const Attempt& attempt, const std::function<bool(const Error&, int earlier)>& again) {
  for (int earlier = 0;; ++earlier) {
    if (auto result = attempt(); result || !again(result.error(), earlier)) return result;
  }
}

}  // namespace oncelog::client
