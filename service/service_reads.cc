// The service's reads.
#include "service/service.h"

namespace oncelog::service {

using projector::State;

Async<std::string> Service::Read(const std::string& run, std::optional<Seq> at,
                                 const Viewer& view) {
  const auto latest = co_await engine_->StateOf(run);
  if (!latest) co_return Fail(latest);
  const State& state = **latest;
  if (at && (*at == 0 || *at > state.version)) {
    co_return Fail(Code::kInvalid, "at must be a seq of the run: from 1 to {}", state.version);
  }
  Meter meter(options_.budget);
  Result<std::string> reply;
  const std::function<void()> work = [&] {
    History history(*log_, run);

    history.MeterWith(meter);
    if (!at || *at == state.version) {
      reply = view(history, state, at ? state.at : std::max(state.at, clock_.Now()));
      return;
    }
    const Result<History::Loaded> then = history.Load(*at);
    reply = then ? view(history, then->state, then->state.at) : Fail(then);
  };
  co_await engine_->Offload(work);
  if (reply) co_return reply;
  // An erasure may have overtaken the read.
  const auto now = co_await engine_->StateOf(run);
  if (!now) co_return Fail(now);
  co_return (*now)->first_hash == state.first_hash ? reply : projector::Erased(run);
}

Async<std::string> Service::Run(std::string run, std::optional<Seq> at) {
  const Viewer view = [&](const History& history, const State& state,
                          Millis now) -> Result<std::string> {
    json::Writer out;
    if (auto written = WriteRun(out.BeginObject(), history.View(state, now), run); !written) {
      return Fail(written);
    }
    return out.EndObject().Finish();
  };
  co_return co_await Read(run, at, view);
}

Async<Rendered> Service::Transcript(std::string run, std::optional<Seq> at, TranscriptQuery query) {
  Result<bool> dropped;
  const Viewer view = [&](const History& history, const State& state,
                          Millis now) -> Result<std::string> {
    json::Writer out;
    dropped = WriteTranscript(out, history.View(state, now), query);
    if (!dropped) return Fail(dropped);
    return out.Finish();
  };
  Result<std::string> reply = co_await Read(run, at, view);
  if (!reply) co_return Fail(reply);
  co_return Rendered{std::move(*reply), *dropped};
}

Async<std::string> Service::Calls(std::string run, std::optional<Seq> at, Step after,
                                  std::size_t limit) {
  const Viewer view = [&](const History& history, const State& state, Millis now) {
    return ReadCalls(history, state, now, after, limit);
  };
  co_return co_await Read(run, at, view);
}

Async<std::string> Service::Call(std::string run, std::string call) {
  const Viewer view = [&](const History& history, const State& state,
                          Millis now) -> Result<std::string> {
    const Result<projector::Call> found = history.NeedCall(state, call);
    if (!found) return Fail(found);
    json::Writer out;
    if (auto written = WriteCall(out.BeginObject(), history.View(state, now), *found); !written) {
      return Fail(written);
    }
    return out.EndObject().Finish();
  };
  co_return co_await Read(run, std::nullopt, view);
}

Async<std::string> Service::OneEvent(std::string run, std::string id) {
  return engine_->Answer(Engine::kRequests, [this, run = std::move(run), id = std::move(id)] {
    return ReadEvent(*log_, run, id);
  });
}

Async<std::string> Service::List(RunQuery query) {
  return engine_->Answer(Engine::kRequests,
                         [this, query = std::move(query)] { return ListRuns(*log_, query); });
}

Async<EventPage> Service::Events(EventQuery& query, Millis wait_ms) {
  const Deadline deadline = After(std::min(wait_ms, kWaitMsMax));
  const asio::any_io_executor executor = co_await asio::this_coro::executor;
  News::Subscription news(news_, query.run, executor);
  Meter meter(options_.budget);
  Result<EventPage> page;
  const std::function<void()> work = [&] { page = ReadEvents(*log_, query, meter); };
  for (bool again = true; again; again = co_await news.Wait(deadline)) {
    co_await engine_->Offload(work);
    if (!page || !page->items.empty() || After(0) >= deadline || query.Exhausted(page->version))
      break;
  }
  co_return page;
}

std::string Service::Alerts(const Caller& caller) const {
  json::Writer out;
  out.BeginObject().BeginArray("alerts");
  for (const recovery::Alert& alert : watchdog_.Alerts()) {
    if (!caller.Sees(alert.run)) continue;
    out.BeginObject().Field("kind", EnumNameAlertKind(alert.kind)).Field("run", alert.run);
    out.Field("call", alert.call).Field("since", FormatTime(alert.since)).EndObject();
  }
  return out.EndArray().EndObject().Finish();
}

std::string Service::MetricsText() { return metrics_.Render(watchdog_, runs_->bytes(), !Health()); }

}  // namespace oncelog::service
