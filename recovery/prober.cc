#include "recovery/prober.h"

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_awaitable.hpp>

#include "base/io/http_client.h"
#include "base/io/process.h"
#include "base/signal.h"
#include "recovery/lookup.h"

namespace oncelog::recovery {
namespace {

Async<std::string> AskByHttp(const Tool& tool, const Question& question, Deadline deadline) {
  const bool looks_up = tool.probe_url.empty();
  const Result<Url> url =
      ParseUrl(looks_up ? LookupUrl(tool.lookup, question.key) : tool.probe_url);
  if (!url) co_return Fail(url);
  HttpClient client(*url, {.ca_file = tool.probe_ca_file,
                           .headers = tool.probe_headers,
                           .reply_bytes_max = kProbeReplyBytesMax});
  const std::string_view method = looks_up ? "GET" : "POST";
  const std::string_view body = looks_up ? std::string_view() : question.body;
  Result<HttpClient::Reply> reply = co_await client.Send(method, "", body, deadline);
  if (!reply) co_return Fail(reply);
  if (looks_up) co_return AsProbesReply(tool.lookup, reply->status, reply->body);
  if (reply->status != 200) co_return Fail(Code::kIo, "status {}", reply->status);
  co_return std::move(reply->body);
}

Async<std::string> AskByCommand(const Tool& tool, const Question& question, Deadline deadline) {
  const auto process = Process::Start({tool.probe_command, question.body, tool.probe_directory});
  if (!process) co_return Fail(process);
  const asio::any_io_executor executor = co_await asio::this_coro::executor;
  asio::posix::stream_descriptor output(executor, dup((*process)->output()));
  std::string reply;
  boost::system::error_code error;
  Signal ended(executor);
  asio::async_read(output, asio::dynamic_buffer(reply, kProbeReplyBytesMax),
                   [&](boost::system::error_code result, std::size_t /*bytes*/) {
                     error = result;
                     ended.Raise();
                   });
  const bool in_time = co_await ended.Wait(deadline);
  if (!in_time) {
    output.close();
    co_await ended.Wait();
    co_return Fail(Code::kTimeout, "no reply in time");
  }
  if (error != asio::error::eof) co_return Fail(Code::kTooLarge, "the reply is too long");
  // It has closed its output, so it is about to exit.
  while (!(*process)->Poll()) {
    if (After(0) >= deadline) co_return Fail(Code::kTimeout, "no exit in time");
    co_await SleepUntil(After(1));
  }
  if (const int status = (*process)->Wait()) co_return Fail(Code::kIo, "exit status {}", status);
  co_return reply;
}

Result<void> ReadReply(const Result<std::string>& reply, Finding& finding) {
  if (!reply) return Fail(reply);
  const Result<std::string> text = json::Parse(*reply);
  if (!text) return Fail(text);
  Fields fields(json::Value(*text), "");
  Finding read = finding;
  ReadAnswer(fields, read);
  if (fields.status()) finding = std::move(read);
  return fields.status();
}

}  // namespace

class Prober::Asker {
 public:
  Asker(const LiveTools& tools, const Clock& clock) : tools_(tools), clock_(clock) {}
  asio::any_io_executor executor() { return thread_.get_executor(); }

  asio::awaitable<std::vector<Finding>> AskAll(std::vector<Question> questions) {
    std::vector<Finding> findings(questions.size());
    std::size_t left = questions.size();
    Signal all_done(executor());
    for (std::size_t i = 0; i < questions.size(); ++i) {
      asio::co_spawn(executor(), AskOne(questions[i], findings[i]),
                     [&, i](const std::exception_ptr& thrown) {
                       if (thrown) findings[i].error = "the probe failed: it could not be sent";
                       if (--left == 0) all_done.Raise();
                     });
    }
    if (left > 0) co_await all_done.Wait();
    co_return findings;
  }

 private:
  // A tool's kProbesAtOnceMax places, and who waits for one.
  struct Places {
    std::size_t taken = 0;
    std::list<Signal*> waiting;
  };

  // Holds a place, which it hands to the first that waits.
  struct Place {
    explicit Place(Places& of) : places(of) { ++places.taken; }
    // NOLINTNEXTLINE(bugprone-exception-escape): cancelling a timer does not fail.
    ~Place() {
      --places.taken;
      if (places.waiting.empty()) return;
      places.waiting.front()->Raise();
      places.waiting.pop_front();
    }
    Place(const Place&) = delete;
    Place& operator=(const Place&) = delete;
    Places& places;
  };

  asio::awaitable<void> AskOne(const Question& question, Finding& finding) {
    const Tool& tool = tools_[question.tool];
    const Deadline deadline = After(tool.probe_timeout_ms);
    finding.call = question.call;
    finding.key = question.key;
    finding.attempt = question.attempt;
    Places& places = places_[question.tool];
    for (Signal freed(executor()); places.taken >= kProbesAtOnceMax && After(0) < deadline;) {
      places.waiting.push_back(&freed);
      const bool woken = co_await freed.Wait(deadline);
      if (!woken) places.waiting.remove(&freed);
    }
    if (places.taken >= kProbesAtOnceMax) co_return;

    const Place place(places);
    finding.sent_at = clock_.Now();
    const auto ask = tool.probe_command.empty() ? AskByHttp : AskByCommand;
    const Deadline answer_by = After(tool.probe_timeout_ms);
    const Result<std::string> reply = co_await ask(tool, question, answer_by);
    if (const Result<void> read = ReadReply(reply, finding); !read) {
      finding.error = "the probe failed: " + read.error().message;
    }
  }

  const LiveTools& tools_;
  const Clock& clock_;
  std::map<std::string, Places> places_;
  // Its own, since starting a command and checking a certificate both wait for the disk.
  asio::thread_pool thread_{1};
};

Prober::Prober(const LiveTools& tools, const Clock& clock)
    : asker_(std::make_unique<Asker>(tools, clock)) {}

Prober::~Prober() = default;

asio::awaitable<std::vector<Finding>> Prober::Ask(std::vector<Question> questions) {
  return asio::co_spawn(asker_->executor(), asker_->AskAll(std::move(questions)),
                        asio::use_awaitable);
}

}  // namespace oncelog::recovery
