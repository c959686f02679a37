#include <spdlog/spdlog.h>

#include <boost/algorithm/string.hpp>
#include <boost/url/pct_string_view.hpp>
#include <thread>

#include "base/text.h"
#include "formats/conversation.h"
#include "tools/cli/link.h"
#include "tools/sinks/follow.h"
#include "tools/sinks/span_content.h"

namespace oncelog::sinks {
namespace {

constexpr std::string_view kTracesPath = "/v1/traces";
constexpr std::size_t kExportBytesMax = 2 * kMiB;
constexpr Millis kExportMs = 60'000;
constexpr std::uint64_t kRetryAfterSecondsMax = 300;

// The errors quote no value, which may be a key.
Result<void> AddHeader(Headers& headers, const std::string& pair, char between) {
  const std::size_t at = pair.find(between);
  if (at == std::string::npos)
    return Fail(Code::kInvalid, "a header must be a name, '{}' and a value", between);
  const auto& [name, value] = headers.emplace_back(boost::trim_copy(pair.substr(0, at)),
                                                   boost::trim_copy(pair.substr(at + 1)));
  if (!formats::IsPlainWord(name, kIdBytesMax, ".") || Printable(value) != value)
    return Fail(Code::kInvalid, "a header's name must be a word, and its value one line");
  return {};
}

Result<Headers> HeadersOf(const OtlpOptions& options) {
  constexpr const char* kVariable = "OTEL_EXPORTER_OTLP_HEADERS";
  Headers headers;
  const char* given = std::getenv(kVariable);  // NOLINT(concurrency-mt-unsafe): we set none.
  std::vector<std::string> pairs;
  boost::split(pairs, std::string(given != nullptr ? given : ""), [](char c) { return c == ','; });
  for (const std::string& pair : pairs) {
    if (IsBlank(pair)) continue;
    const auto encoded = boost::urls::make_pct_string_view(pair);
    if (!encoded) return Fail(Code::kInvalid, "{}: a % must begin an escape", kVariable);
    if (auto added = AddHeader(headers, encoded->decode(), '='); !added)
      return Fail(kVariable, added);
  }
  for (const std::string& header : options.headers) {
    if (auto added = AddHeader(headers, header, ':'); !added) return Fail("--header", added);
  }
  headers.emplace_back("Content-Type", "application/x-protobuf");
  return headers;
}

class Exporter {
 public:
  Exporter(cli::Api& api, const OtlpOptions& options, const Url& url, Headers headers)
      : api_(api),
        options_(options),
        path_(url.target.ends_with(kTracesPath) ? "" : kTracesPath),
        link_(url, {.headers = std::move(headers), .reply_bytes_max = kMiB}) {}

  Result<void> Deliver(const Batch& batch) {
    std::vector<std::string> spans;
    std::size_t bytes = 0;
    for (const json::Value value : batch.rows) {
      const json::Object row(value);
      if (row["table"].is("doubts")) continue;
      const Result<Attributes> content = options_.content ? ContentOf(api_, row) : Attributes();
      if (!content) return Fail(content);
      bytes += spans.emplace_back(SpanOf(row, *content)).size();
      if (bytes < kExportBytesMax) continue;
      if (auto sent = Export(std::exchange(spans, {})); !sent) return sent;
      bytes = 0;
    }
    // The rest of the batch goes out first, so that --after skips only what was rejected.
    if (auto sent = Export(spans); !sent || rejected_.rejected == 0) return sent;
    return Fail(Code::kInvalid, "{} rejected {} spans: {}. To go on without them, use --after {}",
                options_.endpoint, rejected_.rejected, Printable(rejected_.message, 500),
                batch.cursor);
  }

 private:
  Result<void> Export(std::span<const std::string> spans) {
    if (spans.empty()) return {};
    const std::string body = ExportRequest(options_.service, spans);
    Result<void> sent = Patiently([&] { return Post(body); });
    if (sent || sent.error().code != Code::kTooLarge || spans.size() == 1) return sent;
    sent = Export(spans.first(spans.size() / 2));
    return sent ? Export(spans.subspan(spans.size() / 2)) : sent;
  }

  Result<void> Post(const std::string& body) {
    std::this_thread::sleep_until(not_before_);
    const auto reply = link_.Send("POST", path_, body, After(kExportMs));
    if (!reply) return Fail(options_.endpoint, reply);
    const unsigned status = reply->status;
    if (status / 100 == 2) {
      Verdict verdict = VerdictOf(reply->body);
      if (verdict.rejected > 0) {
        rejected_ = {rejected_.rejected + verdict.rejected, std::move(verdict.message)};
      } else if (!verdict.message.empty()) {
        spdlog::warn("{} says: {}", options_.endpoint, Printable(verdict.message, 500));
      }
      return {};
    }
    const auto seconds =
        std::min(ParseCount(reply->retry_after).value_or(0), kRetryAfterSecondsMax);
    not_before_ = After(1000 * static_cast<Millis>(seconds));
    Code code = status == 413 ? Code::kTooLarge : Code::kInvalid;
    if (status == 408 || status == 429 || status >= 500) code = Code::kOverloaded;
    return Fail(code, "{} answered {}: {}", options_.endpoint, status, Printable(reply->body, 500));
  }

  cli::Api& api_;
  const OtlpOptions& options_;
  const std::string_view path_;
  cli::Link link_;
  Deadline not_before_;
  Verdict rejected_;
};

}  // namespace

Result<int> Otlp(cli::Session& session, OtlpOptions options) {
  const Result<Url> url = ParseUrl(options.endpoint);
  if (!url) return Fail("--endpoint", url);
  Result<Headers> headers = HeadersOf(options);
  if (!headers) return Fail(headers);
  if (options.consumer.empty()) options.consumer = "otlp";
  Exporter exporter(session.api, options, *url, std::move(*headers));
  return Follow(session, options,
                {[&](const Batch& batch) { return exporter.Deliver(batch); }, true});
}

}  // namespace oncelog::sinks
