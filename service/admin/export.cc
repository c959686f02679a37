#include "service/admin/export.h"

#include "base/random.h"
#include "base/text.h"
#include "log/chain.h"
#include "projector/redaction.h"
#include "service/features/rewinds/blobs.h"
#include "service/runs/events.h"

namespace oncelog::service {
namespace {

void WriteExported(json::Writer& out, const Event& event, Seq version) {
  if (event->seq() == 1) out.Field("last_seq", version);
  const auto* salt = event->salt()->bytes();
  out.Field("salt", Hex({salt->data(), salt->size()}));
  if (event.decided()) out.Field("decided", event.decided().text());
  if (event.redacted()) {
    out.Field("payload_digest", Hex(ToHash(*event->payload_digest())));
    out.Field("kept", Text(event->kept()));
  }
  if (event->kind() != fb::Kind::tool_intent) return;
  out.BeginObject("resolved").Field("step", event->step()).Field("key", Text(event->key()));
  out.Field("repeat", EnumNameRepeat(event->repeat())).Field("key_ttl_ms", event->key_ttl_ms());
  out.Field("max_attempts", event->max_attempts()).EndObject();
}

void ReadResolved(Fields& line, fb::EventT& event) {
  using enum fb::Repeat;
  Fields resolved(line, line.Object("resolved", Fields::kRequired), "resolved");
  event.repeat = projector::ReadWord(resolved, "repeat", Fields::kRequired, fb::EnumNameRepeat,
                                     {safe, keyed, unsafe});
  event.key_ttl_ms = resolved.Integer("key_ttl_ms", Fields::kRequired).value_or(0);
  event.max_attempts =
      resolved.Integer("max_attempts", Fields::kRequired, 1, UINT32_MAX).value_or(0);
  event.step = resolved.Integer("step", Fields::kRequired, 1).value_or(0);
  event.key = resolved.Id("key", Fields::kRequired);
}

void ReadRedaction(Fields& line, Draft& draft) {
  fb::EventT& event = draft.event;
  Hash digest{};
  if (!ParseHex(line.String("payload_digest", Fields::kRequired).String(), digest))
    line.Refuse("payload_digest", "must be 64 hex digits");
  event.payload_digest = std::make_unique<fb::Sha256>(digest);
  event.kept = line.String("kept", Fields::kRequired).String();
  if (json::Parse(event.kept) != event.kept) return line.Refuse("kept", "must hold JSON");
  projector::TakeKept(draft);
}

}  // namespace

Async<std::string> GetExport(Exchange& exchange) {
  const bool blobs = exchange.query.Flag("blobs");
  EventQuery query = ReadEventQuery(exchange);
  query.stream = false;
  query.write_more = WriteExported;
  if (blobs && exchange.query.status()) {
    const auto state = co_await exchange.engine.StateOf(exchange.run);
    if (!state) co_return Fail(state);
    query.run = BlobRun(**state);
  }
  const Result<std::string> page = co_await ServeEvents(exchange, query);
  if (blobs && !page && page.error().code == Code::kNoSuchRun)
    co_return R"({"events":[],"version":0})";
  co_return page;
}

Result<ExportedLine> ParseExported(std::string_view text) {
  const Result<std::string> parsed = json::Parse(text);
  if (!parsed) return Fail(parsed);
  Fields line(json::Value(*parsed), "");
  const std::string run = line.Id("run", Fields::kRequired);
  const std::string id = line.Id("id", Fields::kRequired);
  const std::string type = line.Id("type", Fields::kRequired);
  const json::Value data = line.Object("data", Fields::kRequired);
  const json::Value meta = line.Object("meta");

  if (!line.status()) return Fail(line.status());
  Result<Draft> draft = projector::MakeDraft(id, type, data, meta);
  if (!draft) return Fail(draft);

  fb::EventT& event = draft->event;
  if (event.kind == fb::Kind::run_erased) line.Refuse("type", "must not be run.erased");
  event.run = run;
  event.seq = line.Integer("seq", Fields::kRequired, 1).value_or(0);
  event.epoch = line.Integer("epoch", Fields::kRequired).value_or(0);
  event.actor = line.Id("actor");
  event.imported = line.Flag("imported");
  event.at = line.Time("at", Fields::kRequired).value_or(0);
  if (!line.Any("at").is(FormatTime(event.at)))
    line.Refuse("at", "must be a time as reads give it");
  event.decided = line.String("decided").String();
  if (!event.decided.empty() && json::Parse(event.decided) != event.decided)
    line.Refuse("decided", "must hold JSON");
  Random128 salt{};
  if (!ParseHex(line.String("salt", Fields::kRequired).String(), salt))
    line.Refuse("salt", "must be 32 hex digits");
  event.salt = std::make_unique<fb::Salt>(salt);
  if (line.Flag("redacted")) ReadRedaction(line, *draft);
  if (event.kind == fb::Kind::tool_intent) ReadResolved(line, event);
  std::string hash = line.String("hash", Fields::kRequired).String();
  const Seq last_seq = line.Integer("last_seq").value_or(0);
  if (!line.status()) return Fail(line.status());

  draft->payload_digest = log::PayloadDigest(event);
  return ExportedLine{std::move(*draft), std::move(hash), last_seq};
}

}  // namespace oncelog::service
