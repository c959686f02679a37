// A server that speaks Streamable HTTP. Each request has a thread and a new connection, so a
// failure to connect proves that it never left.
#include <spdlog/spdlog.h>

#include <boost/algorithm/string/predicate.hpp>
#include <map>
#include <mutex>

#include "tools/mcp/event_stream.h"
#include "tools/mcp/http_headers.h"
#include "tools/mcp/messages.h"

namespace oncelog::mcp {
namespace {

// The statuses by which a server or its gateway turns a request away unread.
constexpr std::array<unsigned, 12> kUnread = {301, 307, 308, 400, 401, 403,
                                              404, 405, 406, 413, 415, 429};
constexpr std::size_t kMessageBytesMax = 256 * kMiB;
// Reconnections in a row that fail, and that succeed but end at once with nothing new.
constexpr int kFailuresMax = 5;
constexpr int kEmptyPollsMax = 100;
// For a notification to be taken, and for the reply to a cancelled request.
constexpr Millis kPatienceMs = 30'000;

// One message on its way, and what comes back for it.
struct Trip {
  std::string message = {};
  Headers headers = {};
  Deadline deadline = Deadline::max();
  bool own = false;  // Its reply is not for the client.

  // Of the thread that makes it.
  EventStream events = {};
  std::string session = {};  // That it went under, or that the server named.
  std::string reply = {};

  // Under the mutex.
  client::Link* link = nullptr;
  bool cancelled = false;
  bool aborted = false;

  json::Value operator[](std::string_view name) const { return json::Value(message)[name]; }
  bool is_request() const { return (*this)["method"] && (*this)["id"]; }
};

class Http : public Upstream {
 public:
  Http(Url url, Headers headers)
      : url_(std::move(url)), headers_(std::move(headers)), secrets_(SecretsIn(headers_)) {}

  void Listen(const Listener& listener, const std::function<void()>& /*end*/) override {
    listener_ = listener;
  }

  bool Write(std::string line, const std::function<bool()>& wanted, const About& about) override {
    const std::string text =
        json::Parse(WithoutByteOrderMark(line), kMessageDepthMax).value_or("null");
    const json::Value message(text);
    const std::lock_guard writing(writing_);
    if (wanted && !wanted()) return false;
    for (const json::Value one : message.is_array() ? message.Items() : std::vector{message}) {
      if (one.is_object()) Start(one, about);
    }
    return true;
  }

  bool NeedsEntry(json::Value request) const override { return bool(RevisionIn(request)); }

  std::string WithoutSecrets(std::string text) const override {
    return secrets_.empty() ? text : Masked(json::Value(text), secrets_);
  }

  int End() override {
    // What was asked before the client's last line may still be answered.
    for (const Deadline deadline = After(kEndingMs); IsBusy() && After(0) < deadline;)
      client::Sleep(5);
    listener_.gone();
    Trip farewell{.deadline = After(kEndingMs)};
    if (!Session().empty()) static_cast<void>(Send("DELETE", farewell));
    return 0;
  }

 private:
  using Lock = std::unique_lock<std::mutex>;

  std::string Session() {
    const Lock lock(mutex_);
    return session_;
  }

  bool IsBusy() {
    const Lock lock(mutex_);
    return std::ranges::any_of(trips_, [](const auto& held) { return !held.second->cancelled; });
  }

  void Start(json::Value message, const About& about) {
    const auto trip =
        std::make_shared<Trip>(Trip{std::string(message.text()), HeadersFor(message, about)});
    if (message["method"].is("notifications/cancelled") && Cancel(message["params"]["requestId"]))
      return;
    if (!trip->is_request()) return Tell(*trip);
    const Lock lock(mutex_);
    if (message["method"].is("initialize")) initialize_ = trip->message;
    const auto held = trips_.emplace(json::Canonical(message["id"], json::kByValue), trip);
    std::thread([this, trip, held] {
      Ask(*trip);
      const Lock ending(mutex_);
      trips_.erase(held);
    }).detach();
  }

  // Returns whether hanging up says it all, as from revision 2026-07-28 on.
  bool Cancel(json::Value id) {
    const Lock lock(mutex_);
    const auto found = trips_.find(json::Canonical(id, json::kByValue));
    if (found == trips_.end()) return initialize_.empty();
    const std::shared_ptr<Trip> trip = found->second;
    const bool enough(RevisionIn(json::Value(trip->message)));
    trip->cancelled = true;
    std::thread([this, trip, enough] {
      client::Sleep(enough ? 0 : kPatienceMs);
      const Lock later(mutex_);
      trip->aborted = true;
      if (trip->link != nullptr) trip->link->Abort();
    }).detach();
    return enough;
  }

  // A notification, or a reply to the server. It goes out before whatever follows it.
  void Tell(Trip& trip) {
    trip.deadline = After(kPatienceMs);
    const Result<unsigned> status = Send("POST", trip);
    if (status.value_or(0) / 100 != 2) {
      spdlog::warn("a message was not taken: {}", Cause(status));
    } else if (trip["method"].is("notifications/initialized")) {
      std::thread([this, session = trip.session] { HearUnasked(session); }).detach();
    }
  }

  // The client gets a reply whatever happens, unless it has cancelled.
  void Ask(Trip& trip) {
    Result<unsigned> status = Send("POST", trip);
    if (status == 404U && trip.reply.empty() && !trip.session.empty() && Renew(trip.session))
      status = Send("POST", trip);
    const bool unread = status ? std::ranges::count(kUnread, *status) > 0
                               : status.error().code == Code::kUnreachable;
    if (trip.reply.empty() && !unread && !trip.events.last_id().empty() &&
        !RevisionIn(json::Value(trip.message)))
      Follow(trip);
    if (const Lock lock(mutex_); !trip.reply.empty() || trip.cancelled || trip.own) return;
    listener_.line(ErrorFor(
        trip["id"], unread ? kInvalidRequest : kInternalError,
        fmt::format("oncelog: {} {}: {}", url_.authority,
                    unread ? "did not take the request" : "gave no answer", Cause(status))));
  }

  static std::string Cause(const Result<unsigned>& status) {
    if (!status) return status.error().message;
    if (*status / 100 == 2) return "its reply ended too soon";
    const bool denied = *status == 401 || *status == 403;
    return fmt::format("HTTP {}{}", *status, denied ? "; check the proxy's --header" : "");
  }

  // Reads on from the last event, for as long as the server plays along.
  void Follow(Trip& trip) {
    const std::string session = trip.session;
    trip.headers.clear();
    for (int failures = 0, empty = 0;
         trip.reply.empty() && failures < kFailuresMax && empty < kEmptyPollsMax;) {
      client::Sleep(trip.events.retry_ms());
      if (const Lock lock(mutex_); trip.aborted || session != session_) return;
      const std::string before = trip.events.last_id();
      const Deadline lasting = After(kEndingMs);
      const Result<unsigned> status = Send("GET", trip);
      const bool alive = trip.events.last_id() != before ||
                         (After(0) > lasting && !status && status.error().code == Code::kIo);
      if (status.value_or(0) / 100 == 4 || status == 204U) return;
      failures = alive || status == 200U ? 0 : failures + 1;
      empty = alive || After(0) > lasting ? 0 : empty + 1;
    }
  }

  void HearUnasked(const std::string& session) {
    Trip stream{.session = session};
    if (Send("GET", stream).value_or(200) == 200) Follow(stream);
  }

  // The server has forgotten the session. The client cannot know, so we begin the next for it.
  bool Renew(const std::string& lost) {
    const std::lock_guard renewing(renewing_);
    if (Session() != lost) return true;
    Lock lock(mutex_);
    Trip first{.message = initialize_, .deadline = After(kPatienceMs), .own = true};
    lock.unlock();
    if (!Send("POST", first) || !json::Value(first.reply)["result"]) return false;
    Trip second{R"({"jsonrpc":"2.0","method":"notifications/initialized"})"};
    Tell(second);
    return true;
  }

  // One HTTP request. Its messages are passed on as they come. Returns the status.
  Result<unsigned> Send(std::string_view method, Trip& trip) {
    Headers headers = headers_;
    headers.insert(headers.end(), trip.headers.begin(), trip.headers.end());
    headers.emplace_back("Accept", "application/json, text/event-stream");
    trip.events.Reconnect();
    if (method == "GET" && !trip.events.last_id().empty())
      headers.emplace_back("Last-Event-ID", trip.events.last_id());
    Lock lock(mutex_);
    if (!trip["method"].is("initialize") && !RevisionIn(json::Value(trip.message))) {
      trip.session = session_;
      if (!session_.empty()) headers.emplace_back("MCP-Session-Id", session_);
      if (!revision_.empty()) headers.emplace_back("MCP-Protocol-Version", revision_);
    }
    client::Link link(url_, {.headers = std::move(headers)});
    trip.link = &link;
    if (trip.aborted) link.Abort();
    lock.unlock();
    const auto reply = link.Send(method, "", method == "POST" ? trip.message : "", trip.deadline,
                                 [&](HttpClient::Reply& so_far) { return Take(trip, so_far); });
    lock.lock();
    trip.link = nullptr;
    lock.unlock();
    if (!reply) return Fail(reply);
    if (!IsStream(*reply)) Hear(trip, reply->body, reply->status == 200);
    return reply->status;
  }

  static bool IsStream(const HttpClient::Reply& reply) {
    return reply.status == 200 && boost::istarts_with(reply.content_type, "text/event-stream");
  }

  bool Take(Trip& trip, HttpClient::Reply& so_far) {
    for (const auto& [name, value] : std::exchange(so_far.headers, {})) {
      if (name == "mcp-session-id" && trip["method"].is("initialize")) trip.session = value;
    }
    if (IsStream(so_far))
      trip.events.Take(so_far.body, [&](const std::string& data) { Hear(trip, data, true); });
    return trip.reply.empty() && so_far.body.size() <= kMessageBytesMax;
  }

  // Of a body that came with an error's status, only a reply to this very request is believed.
  void Hear(Trip& trip, std::string_view body, bool well) {
    const std::string text = json::Parse(WithoutByteOrderMark(body), kMessageDepthMax).value_or("");
    const json::Value all(text);
    for (const json::Value one : all.is_array() ? all.Items() : std::vector{all}) {
      const json::Object message(one);
      if (message["method"] && well) listener_.line(std::string(one.text()));
      const bool replies = !message["method"] && (message["result"] || message["error"]);
      if (!replies || !trip.is_request() || !trip.reply.empty()) continue;
      if (!well && !json::Equal(message["id"], trip["id"])) continue;
      // A server that knows the key may give an earlier attempt's reply, with that one's id.
      trip.reply = With(one, "id", trip["id"]);
      if (const Lock lock(mutex_); trip["method"].is("initialize") && message["result"]) {
        session_ = trip.session;
        revision_ = Printable(message["result"]["protocolVersion"].String(), 40);
      }
      if (!trip.own) listener_.line(trip.reply);
    }
  }

  const Url url_;
  const Headers headers_;
  const std::vector<std::string> secrets_;
  Listener listener_;

  std::mutex writing_;
  std::mutex renewing_;
  std::mutex mutex_;
  std::multimap<std::string, std::shared_ptr<Trip>> trips_;  // Of requests, by id.
  // Revisions up to 2025-11-25 have these.
  std::string initialize_;
  std::string session_;
  std::string revision_;
};

}  // namespace

Result<std::unique_ptr<Upstream>> ReachOverHttp(std::string_view url,
                                                const std::vector<std::string>& headers) {
  const Result<Url> parsed = ParseUrl(url);
  const Result<Headers> given = parsed ? ReadHeaders(headers) : Fail("--upstream", parsed);
  if (!given) return Fail(given);
  return std::make_unique<Http>(*parsed, *given);
}

}  // namespace oncelog::mcp
