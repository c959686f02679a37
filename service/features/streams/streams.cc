#include "service/features/streams/streams.h"

#include "projector/features/streams.h"
#include "service/runs/events.h"

namespace oncelog::service {
namespace {

using fb::Kind;

Result<void> Close(Transaction& transaction, Seq part, bool kept) {
  return transaction.AddOwn("closed", "stream.closed", json::ObjectOf("part", part, "kept", kept));
}

Result<void> CheckText(Transaction& transaction, Draft& draft) {
  const fb::EventT& event = draft.event;
  // Before the end, at which readers stop.
  while (event.kind == Kind::run_ended && !transaction.state().streams->empty()) {
    if (auto closed = Close(transaction, transaction.state().streams->front().part, false); !closed)
      return closed;
  }
  if (event.kind != Kind::stream_text) return {};
  const Seq part = OpenPart(transaction.state(), event.call);
  if (part == 0 && event.call.empty())
    return Fail(Code::kNoTurn, "no turn is open; append model.request first, or name a call");
  if (part == 0 ||
      (!event.call.empty() && transaction.state().OpenCall(event.call)->attempt() != event.attempt))
    return Fail(Code::kWrongState, "attempt {} of call '{}' is not running", event.attempt,
                event.call);
  NoteDecided(draft, "part", std::to_string(part));
  return {};
}

// Closes the parts whose turn or attempt the event has ended.
Result<void> CloseEnded(Transaction& transaction, const Event& event) {
  if (transaction.state().streams->empty()) return {};
  const Kind kind = event->kind();
  if (kind == Kind::stream_text || kind == Kind::stream_closed) return {};
  const bool answered =
      event->outcome() == fb::Outcome::done || event->outcome() == fb::Outcome::failed;
  for (const fb::StreamT& stream : std::vector(*transaction.state().streams)) {
    if (OpenPart(transaction.state(), stream.call) == stream.part) continue;
    const bool kept = stream.call.empty()
                          ? kind == Kind::model_done && event->stop() != fb::Stop::error
                          : answered && Text(event->call()) == stream.call;
    if (auto closed = Close(transaction, stream.part, kept); !closed) return closed;
  }
  return {};
}

std::string ForWatcher(const Event& event) {
  const Kind kind = event->kind();
  if (kind != Kind::stream_text && kind != Kind::stream_closed && kind != Kind::run_ended)
    return "";
  const json::Object data(event.data());
  json::Writer out;
  out.BeginObject().Field("seq", event->seq());
  if (kind == Kind::stream_text) {
    out.Field("type", "text", "part", event.decided()["part"]).Optional("call", data["call"]);
    out.Field("text", data["text"]);
  } else if (kind == Kind::stream_closed) {
    out.Field("type", data["kept"].is_true() ? "done" : "drop", "part", data["part"]);
  } else {
    out.Field("type", "end", "outcome", data["outcome"]);
  }
  return out.EndObject().Finish();
}

Async<std::string> GetWatch(Exchange& exchange) {
  EventQuery query = ReadEventQuery(exchange);
  query.until_end = ForWatcher;
  return ServeEvents(exchange, std::move(query));
}

}  // namespace

const Feature& StreamsFeature() {
  static const Feature kFeature{
      .routes = {{"GET", "/v1/runs/{run}/watch", {kRead}, GetWatch, {"after", "limit", "wait_ms"}}},
      .before = CheckText,
      .after = CloseEnded,
  };
  return kFeature;
}

}  // namespace oncelog::service
