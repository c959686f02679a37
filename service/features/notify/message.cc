#include "service/features/notify/message.h"

#include <boost/algorithm/string/replace.hpp>

namespace oncelog::service {
namespace {

constexpr std::size_t kDigestItemsMax = 100;
constexpr std::size_t kInputBytesMax = 16 * kKiB;

// A name from the log, as code. No chat tool may find markup, a link or a mention in it.
std::string AsCode(std::string_view name) {
  std::string text = Printable(name, 100);
  constexpr std::pair<const char*, const char*> kHarmless[] = {
      {"&", "&amp;"}, {"<", "&lt;"},    {">", "&gt;"},
      {"`", "'"},     {"@", "@\u200B"}, {"://", ":\u200B//"}};
  for (const auto& [from, to] : kHarmless) boost::algorithm::replace_all(text, from, to);
  return '`' + text + '`';
}

std::string AlertInWords(const Matter& matter, const std::string& call, const std::string& run) {
  using enum fb::AlertKind;
  if (matter.kind == overdue) return call + " is overdue, and still running.";
  if (matter.kind == contradiction)
    return call +
           " happened after it had been ruled out or had failed. It may have happened twice.";
  if (matter.kind == stuck) return run + " is stuck: worker after worker has got nowhere.";
  if (matter.kind == parked) return run + " was parked by its worker, and is offered to no other.";
  if (matter.kind == unhealthy) return run + " keeps adding more tasks than it completes.";
  if (matter.kind == trigger)
    return fmt::format("{} could not be sent the message of trigger {}.", run,
                       AsCode(matter.trigger));
  return "The server's clock has jumped.";
}

std::string InWords(const Matter& matter) {
  const std::string run = "Run " + AsCode(matter.run);
  const std::string call =
      fmt::format("Call {}{} of run {}", AsCode(matter.call),
                  matter.tool.empty() ? "" : " to " + AsCode(matter.tool), AsCode(matter.run));
  if (matter.type == "doubt")
    return call + " may have happened. Someone must find out, and settle it.";
  if (matter.type == "approval") return call + " awaits approval.";
  return matter.type == "failed" ? run + " has failed." : AlertInWords(matter, call, run);
}

std::string LinkTo(const Recipient& recipient, std::string_view run) {
  std::string_view console = recipient.console_url;
  if (console.ends_with('/')) console.remove_suffix(1);
  return fmt::format("{}/#/{}{}", console, run.empty() ? "" : "runs/", PercentEncoded(run));
}

// A call that cannot be read is told all the same.
void WriteInput(json::Writer& out, Engine& engine, const Matter& matter) {
  const History history = engine.HistoryOf(matter.run);
  const Result<History::Loaded> loaded = history.Load();
  const Result<Call> call = loaded ? history.NeedCall(loaded->state, matter.call) : Fail(loaded);
  const Result<Event> intent = call ? history.Read(call->input()) : Fail(call);
  const json::Value input = intent ? intent->data()["input"] : json::Value();
  if (intent && input.text().size() <= kInputBytesMax) {
    out.Field("input", input);
  } else {
    out.Field("input_left_out", true);
  }
}

void WriteMatter(json::Writer& out, Engine& engine, const Recipient& recipient,
                 const Matter& matter) {
  const auto or_null = [](const std::string& text) {
    return text.empty() ? std::nullopt : std::optional(text);
  };
  const std::string link = LinkTo(recipient, matter.run);
  out.BeginObject().Field("id", matter.id, "type", matter.type, "timestamp",
                          FormatTime(matter.since));
  out.Field("run", or_null(matter.run), "call", or_null(matter.call), "tool", or_null(matter.tool));
  if (matter.type == "alert") out.Field("kind", EnumNameAlertKind(matter.kind));
  out.Optional("trigger", matter.trigger);
  out.Field("text", fmt::format("{} {}", InWords(matter), link), "link", link);
  if (recipient.with_input && !matter.call.empty()) WriteInput(out, engine, matter);
  out.EndObject();
}

void WriteDigest(json::Writer& out, Engine& engine, const Recipient& recipient,
                 const std::string& id, const std::vector<Matter>& matters) {
  constexpr std::array kPhrases = {"in doubt", "awaiting approval", "with an alert", "failed"};
  out.BeginObject().Field("id", id, "type", "digest");
  out.Field("timestamp", FormatTime(std::ranges::min(matters, {}, &Matter::since).since));
  out.Field("run", json::Value(), "call", json::Value(), "tool", json::Value());
  out.Field("count", matters.size()).BeginObject("counts");
  std::vector<std::string> parts;
  for (std::size_t i = 0; i < kMatterTypes.size(); ++i) {
    const auto count = std::ranges::count(matters, kMatterTypes.at(i), &Matter::type);
    out.Field(kMatterTypes.at(i), count);
    if (count > 0) {
      parts.push_back(fmt::format("{} {}{} {}", count, i < 2 ? "call" : "run",
                                  count == 1 ? "" : "s", kPhrases.at(i)));
    }
  }
  const std::string link = LinkTo(recipient, "");
  out.EndObject().Field("text",
                        fmt::format("Someone is needed: {}. {}", fmt::join(parts, ", "), link));
  out.Field("link", link).BeginArray("items");
  for (const Matter& matter : std::span(matters).first(std::min(matters.size(), kDigestItemsMax)))
    WriteMatter(out, engine, recipient, matter);
  out.EndArray().EndObject();
}

}  // namespace

Notification Compose(Engine& engine, const Recipient& recipient, const std::string& id,
                     const std::vector<Matter>& matters) {
  json::Writer out;
  matters.front().id == id ? WriteMatter(out, engine, recipient, matters.front())
                           : WriteDigest(out, engine, recipient, id, matters);
  return {id, json::WithoutSurrogateEscapes(out.Finish())};
}

Headers SignedHeaders(const Recipient& recipient, const Notification& notification, Millis now) {
  const std::string seconds = std::to_string(now / 1000);
  const Hash signature = HmacSha256(
      recipient.secret, fmt::format("{}.{}.{}", notification.id, seconds, notification.body));
  Headers headers = recipient.headers;
  headers.emplace_back("webhook-id", notification.id);
  headers.emplace_back("webhook-timestamp", seconds);
  headers.emplace_back("webhook-signature", "v1," + Base64(AsText(signature)));
  return headers;
}

}  // namespace oncelog::service
