#include "service/features/secrets/scan.h"

#include <set>

#include "service/features/secrets/rewriting.h"

namespace oncelog::service {
namespace {

// One page of a scan.
class Scanner {
 public:
  Scanner(const Exchange& exchange, Finder finder, bool show)
      : exchange_(exchange), finder_(std::move(finder)), show_(show) {
    out_.BeginObject().BeginArray("found");
  }

  // Returns whether the page goes on.
  bool Add(const Event& event) {
    if (event.stripped() || !exchange_.caller.Sees(event.run())) return After(0) < until_;
    std::vector<Holder> holders;
    FindHolders(event.data(), finder_, holders);
    FindHolders(event.meta(), finder_, holders);
    if (event->kind() == fb::Kind::stream_closed) FindAcrossPieces(event, holders);
    if (!holders.empty() && !IsErased(event)) Write(event, holders);
    return count_ < kPageItemsMax && out_.size() < kPageBytesMax && After(0) < until_;
  }

  Result<std::string> Finish(std::string_view cursor) {
    if (!status_) return Fail(status_);
    return FinishPage(out_, cursor);
  }

 private:
  static constexpr Millis kPageMs = 500;
  static constexpr std::size_t kShownBytesMax = 8 * kKiB;

  // The content of a run whose erasure is under way is still in the feed.
  bool IsErased(const Event& event) const {
    const Result<Event> last = LastEvent(exchange_.engine.log(), std::string(event.run()));
    return !last && last.error().code == Code::kErased;
  }

  // Streamed text comes in pieces that are shorter than most secrets.
  void FindAcrossPieces(const Event& closed, std::vector<Holder>& holders) {
    const std::int64_t part = closed.data()["part"].Integer().value_or(0);
    Holder whole;
    std::set<std::size_t> ends;
    const log::Range range{static_cast<Seq>(part), closed->seq(), false, "stream.text"};
    const auto read = exchange_.engine.log().Read(closed.run(), range, [&](const Event& piece) {
      if (piece.decided()["part"].Integer() == part)
        ends.insert(whole.text.append(piece.data()["text"].String()).size());
      return true;
    });
    if (!read && !IsErased(closed)) status_ = read;
    whole.secrets = SecretsIn(whole.text, finder_);
    std::erase_if(whole.secrets,
                  [&](const Secret& one) { return *ends.upper_bound(one.begin) >= one.end; });
    if (!whole.secrets.empty()) holders.push_back(std::move(whole));
  }

  void Write(const Event& event, const std::vector<Holder>& holders) {
    std::set<std::string_view> told;
    for (const Holder& holder : holders) {
      for (const Secret& secret : holder.secrets) {
        const auto text =
            std::string_view(holder.text).substr(secret.begin, secret.end - secret.begin);
        if (told.size() == kPageItemsDefault || !told.insert(text).second) continue;
        ++count_;
        out_.BeginObject().Field("run", event.run(), "seq", event->seq(), "type", event.type());
        out_.Field("kind", secret.kind, "bytes", text.size());
        out_.Field("begins", Truncated(text, std::min<std::size_t>(text.size() / 4, 10)));
        if (show_) out_.Field("text", Truncated(text, kShownBytesMax));
        out_.EndObject();
      }
    }
  }

  const Exchange& exchange_;
  const Finder finder_;
  const bool show_;
  const Deadline until_ = After(kPageMs);
  json::Writer out_;
  std::size_t count_ = 0;
  Result<void> status_;
};

Result<std::string> ScanRun(const log::Log& log, const std::string& run, const std::string& cursor,
                            Scanner& scanner) {
  const std::optional<Seq> after = cursor.empty() ? 0 : ParseCount(cursor);
  if (!after) return Fail(Code::kInvalid, "cursor is not from a scan of that run");
  if (const Result<Event> last = LastEvent(log, run); !last) return Fail(last);
  std::string next;
  const auto read = log.Read(run, {*after}, [&](const Event& event) {
    if (!scanner.Add(event)) next = std::to_string(event->seq());
    return next.empty();
  });
  if (!read) return UnlessErased(log, run, read.error());
  return scanner.Finish(next);
}

Result<std::string> ScanFeed(const log::Log& log, const std::string& cursor, Scanner& scanner) {
  bool room = true;
  auto next = log.Follow(
      cursor, "", [&](const Event& event, std::string_view) { return room = scanner.Add(event); });
  if (!next) return next;
  return scanner.Finish(room ? "" : *next);
}

}  // namespace

Async<std::string> PostScan(Exchange& exchange) {
  return AnswerBody(exchange, Engine::kProofs, [&exchange](Fields& fields) -> Result<std::string> {
    fields.AllowOnly({"pattern", "run", "show", "cursor"});
    const json::Value pattern = fields.String("pattern");
    const std::string run = fields.Id("run");
    const std::string cursor = fields.String("cursor").String();
    const bool show = fields.Flag("show");
    Result<Finder> finder = pattern ? PatternFinder(pattern.String()) : CredentialFinder();
    if (!finder) fields.Refuse("pattern", finder.error().message);
    if (!fields.status()) return Fail(fields.status());
    Scanner scanner(exchange, std::move(*finder), show);
    if (run.empty()) return ScanFeed(exchange.engine.log(), cursor, scanner);
    if (auto may = exchange.caller.NeedRun(run); !may) return Fail(may);
    return ScanRun(exchange.engine.log(), run, cursor, scanner);
  });
}

}  // namespace oncelog::service
