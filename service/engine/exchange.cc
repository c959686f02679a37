#include "service/engine/exchange.h"

#include "projector/times.h"

namespace oncelog::service {

Async<std::string> Answer(Exchange& exchange, Engine::Lane lane,
                          std::function<Result<std::string>()> work) {
  if (!exchange.query.status()) co_return Fail(exchange.query.status());
  Result<std::string> reply;
  const std::function<void()> keep = [&] { reply = work(); };
  co_await exchange.engine.Offload(keep, lane);
  co_return reply;
}

Async<std::string> AnswerBody(Exchange& exchange, Engine::Lane lane,
                              std::function<Result<std::string>(Fields&)> work) {
  return Answer(exchange, lane,
                [&exchange, work = std::move(work)] { return WithFields(exchange.body, work); });
}

Result<void> CheckAt(const State& state, std::optional<Seq> at) {
  if (!at || (*at > 0 && *at <= state.version)) return {};
  return Fail(Code::kInvalid, "at must be a seq of the run: from 1 to {}", state.version);
}

Async<std::string> Read(Exchange& exchange, Viewer viewer) {
  Engine& engine = exchange.engine;
  const std::optional<Seq> at = exchange.query.Count("at", 1);
  if (!exchange.query.status()) co_return Fail(exchange.query.status());
  const auto latest = co_await engine.StateOf(exchange.run);
  if (!latest) co_return Fail(latest);
  const State& state = **latest;
  if (auto valid = CheckAt(state, at); !valid) co_return Fail(valid);
  Meter meter(engine.memory());
  Result<std::string> reply;
  const std::function<void()> work = [&] {
    History history = engine.HistoryOf(exchange.run);
    history.MeterWith(meter);
    if (at) {
      // What other runs held up at an earlier seq is not on the record, and today's would mislead.
      const Result<State> then = *at == state.version ? state : history.StateAt(*at);
      reply = then ? viewer(history, history.View(*then, then->time)) : Fail(then);
    } else {
      auto view = history.WholeView(state, NowFor(state, engine.clock().Now()),
                                    engine.clock().Latest(), exchange.caller.prefix);
      if (view) view->has_probe = engine.tools().HasProbe();
      reply = view ? viewer(history, *view) : Fail(view);
    }
  };
  co_await engine.Offload(work);
  if (reply) co_return reply;
  // An erasure may have overtaken the read.
  const auto now = co_await engine.StateOf(exchange.run);
  if (!now) co_return Fail(now);
  co_return (*now)->first_hash == state.first_hash ? reply : projector::Erased(exchange.run);
}

Async<std::string> Write(Exchange& exchange, Epoch epoch, Engine::Weight weight,
                         const Writing& write, Runs::Erased erased) {
  if (!exchange.query.status()) co_return Fail(exchange.query.status());
  Engine& engine = exchange.engine;
  std::string text;
  Meter meter(engine.memory());
  const auto decide = [&](Transaction& transaction) -> Result<void> {
    transaction.ActFor(exchange.caller);
    meter.Reset();
    transaction.MeterWith(meter);
    json::Writer reply;
    if (auto written = write(transaction, reply.Reserve(512).BeginObject()); !written)
      return written;
    if (auto renewed = engine.peers().ShareLease(transaction, epoch, 0); !renewed) return renewed;
    // Under the run's lock, so that no expiry can slip in behind a renewal that succeeded.
    engine.watchdog().Renew(exchange.run, epoch);
    text = reply.EndObject().Finish();
    return {};
  };
  const Runs::Operation operation = std::cref(decide);
  const Result<void> status = co_await engine.Transact(exchange.run, weight, operation, erased);
  if (!status) co_return Fail(status);
  engine.watchdog().Renew(exchange.run, epoch);
  co_return text;
}

std::string FinishPage(json::Writer& out, std::string_view cursor) {
  out.EndArray();
  cursor.empty() ? out.Field("cursor", json::Value()) : out.Field("cursor", cursor);
  return out.EndObject().Finish();
}

}  // namespace oncelog::service
