#include "service/runs/events.h"

#include <boost/endian/buffers.hpp>

#include "base/text.h"

namespace oncelog::service {
namespace {

// A comment this often keeps proxies from closing a quiet stream, and finds a reader that has gone.
constexpr Millis kHeartbeatMs = 15'000;
constexpr std::string_view kStoredForm = "application/x-flatbuffers";

struct EventPage {
  struct Item {
    std::string place;  // Its seq, or the feed's cursor just past it.
    std::string text;
  };
  std::vector<Item> items;
  std::vector<std::string> rows;
  std::size_t bytes = 0;
  Seq version = 0;  // For a run.
};

// Whether nothing that the run can still get lies in the range.
bool IsExhausted(const EventQuery& query, const EventPage& page) {
  return query.range.before <= page.version + 1;
}

std::string EventJson(const Event& event, const EventQuery& query, Seq version) {
  json::Writer out;
  projector::WriteEvent(out.Reserve(event.bytes().size() + 256).BeginObject(), event);
  if (query.write_more != nullptr) query.write_more(out, event, version);
  return out.EndObject().Finish();
}

// Returns whether the page has room for more.
Result<bool> AddToPage(const EventQuery& query, const Event& event, std::string_view place,
                       Meter& meter, EventPage& page) {
  std::string text = query.until_end != nullptr ? query.until_end(event)
                     : query.stored_form        ? event.bytes()
                                                : EventJson(event, query, page.version);
  if (text.empty()) return true;
  if (auto held = meter.Count(event.bytes().size()); !held) return Fail(held);
  page.items.push_back({std::string(place), std::move(text)});
  page.bytes += page.items.back().text.size();
  auto rows = query.rows ? query.rows(event) : std::vector<std::string>();
  if (!rows) return Fail(rows);
  for (std::string& row : *rows) {
    if (auto held = meter.Count(row.size()); !held) return Fail(held);
    page.bytes += row.size();
    page.rows.push_back(std::move(row));
  }
  return page.items.size() < query.limit && page.bytes <= kPageBytesMax;
}

// Each also moves the query on to what follows the page.
Result<EventPage> ReadFeed(const log::Log& log, EventQuery& query, Meter& meter) {
  const auto erasing = RunsUnder(log, Key(index::kErasing));
  if (!erasing) return Fail(erasing);
  EventPage page;
  const auto add = [&](const Event& event, std::string_view past) -> Result<bool> {
    if (event.stripped() || !IsWithin(query.prefix, event.run()) ||
        (IsServers(event.run()) && !query.internal))
      return true;
    // Its content is still in the store, but the feed must not show it.
    if (event->kind() != fb::Kind::run_erased &&
        std::ranges::binary_search(*erasing, event.run())) {
      const Result<Event> last = LastEvent(log, std::string(event.run()));
      if (!last) return last.error().code == Code::kErased ? Result<bool>(true) : Fail(last);
    }
    return AddToPage(query, event, past, meter, page);
  };
  Result<bool> room = true;
  const auto cursor = log.FollowOnly(query.cursor, {query.range.type, query.prefix},
                                     [&](const Event& event, std::string_view past) {
                                       room = add(event, past);
                                       return room.value_or(false);
                                     });
  if (!cursor || !room) return cursor ? Fail(room) : Fail(cursor);
  query.cursor = *cursor;
  return page;
}

bool IsAbout(const Event& event, std::string_view call) {
  return call == (event->kind() == fb::Kind::tool_intent ? event.id() : Text(event->call()));
}

Result<EventPage> ReadRun(const log::Log& log, EventQuery& query, Meter& meter) {
  const Result<Event> last = LastEvent(log, query.run);
  if (!last) return Fail(last);
  EventPage page;
  page.version = (*last)->seq();
  log::Range range = query.range;
  range.before = std::min(range.before, page.version + 1);
  if (!query.call.empty()) {
    const auto intent = log.Find(query.run, query.call);
    if (!intent) return Fail(intent);
    range.after = std::max(range.after, intent->value_or(page.version + 1) - 1);
  }
  // The last event that a watcher has had may be the end.
  const Seq had = query.until_end != nullptr ? range.after : 0;
  if (had != 0) --range.after;
  Result<bool> room = true;
  const auto read = log.Read(query.run, range, [&](const Event& event) {
    (range.descending ? query.range.before : query.range.after) = event->seq();
    if (query.until_end != nullptr && event->kind() == fb::Kind::run_ended)
      query.range.before = event->seq() + 1;
    if (!event.stripped() && event->seq() != had &&
        (query.call.empty() || IsAbout(event, query.call)))
      room = AddToPage(query, event, std::to_string(event->seq()), meter, page);
    return room.value_or(false);
  });
  if (read) return room ? Result<EventPage>(std::move(page)) : Fail(room);
  return UnlessErased(log, query.run, read.error());
}

// Waits up to `wait_ms` for a page that is not empty.
Async<EventPage> NextPage(Engine& engine, EventQuery& query, Millis wait_ms) {
  const Deadline deadline = After(std::min(wait_ms, kWaitMsMax));
  const asio::any_io_executor executor = co_await asio::this_coro::executor;
  News::Subscription news(engine.news(), query.run, executor);
  Meter meter(engine.memory());
  Result<EventPage> page;
  const std::function<void()> work = [&] {
    page = (query.run.empty() ? ReadFeed : ReadRun)(engine.log(), query, meter);
  };
  for (bool again = true; again; again = co_await news.Wait(deadline)) {
    co_await engine.Offload(work);
    if (!page || !page->items.empty() || After(0) >= deadline || IsExhausted(query, *page)) break;
  }
  co_return page;
}

std::string AsJson(const EventQuery& query, const EventPage& page) {
  json::Writer out;
  out.Reserve(page.bytes + page.items.size() + kKiB).BeginObject().BeginArray("events");
  for (const EventPage::Item& item : page.items) out.Add(json::Value(item.text));
  out.EndArray();
  if (query.rows) {
    out.BeginArray("rows");
    for (const std::string& row : page.rows) out.Add(json::Value(row));
    out.EndArray();
  }
  query.run.empty() ? out.Field("cursor", query.cursor) : out.Field("version", page.version);
  return out.EndObject().Finish();
}

// Each event after its length, as four bytes, little-endian.
std::string AsStored(const EventPage& page) {
  std::string frames;
  frames.reserve(page.bytes + 4 * page.items.size());
  for (const EventPage::Item& item : page.items) {
    const boost::endian::little_uint32_buf_t size(item.text.size());
    frames.append(AsText({size.data(), sizeof size})).append(item.text);
  }
  return frames;
}

// JSON that has been minified holds no line break.
std::string AsFrames(const EventPage& page) {
  std::string frames = page.items.empty() ? ":\n\n" : "";
  for (const auto& [place, json] : page.items)
    frames += fmt::format("id: {}\ndata: {}\n\n", place, json);
  return frames;
}

asio::awaitable<std::optional<std::string>> NextFrames(Engine& engine,
                                                       std::shared_ptr<EventQuery> query) {
  if (engine.stopping()) co_return std::nullopt;
  const Result<EventPage> page = co_await NextPage(engine, *query, kHeartbeatMs);
  if (!page || (page->items.empty() && IsExhausted(*query, *page))) co_return std::nullopt;
  co_return AsFrames(*page);
}

}  // namespace

EventQuery ReadEventQuery(Exchange& exchange) {
  Query& query = exchange.query;
  EventQuery events{exchange.run,         {},
                    query.Text("cursor"), query.Limit(),
                    query.Text("call"),   exchange.caller.prefix};
  events.range.after = query.Count("after").value_or(0);
  events.range.before = query.Count("before").value_or(events.range.before);
  events.range.descending = query.Word("order", {"asc", "desc"}) == "desc";
  events.range.type = query.Text("type");
  events.internal = query.Flag("internal");
  events.stream = exchange.accept.find("text/event-stream") != std::string::npos;
  events.stored_form = !events.stream && exchange.run.empty() &&
                       exchange.accept.find(kStoredForm) != std::string::npos;
  if (events.stream && events.range.descending) query.Refuse("order", "must be asc in a stream");
  return events;
}

Async<std::string> ServeEvents(Exchange& exchange, EventQuery query) {
  const auto wait_ms = static_cast<Millis>(exchange.query.Count("wait_ms").value_or(0));
  if (!exchange.query.status()) co_return Fail(exchange.query.status());
  if (const std::string& last = exchange.last_event_id; query.stream && !last.empty()) {
    const std::optional<Seq> seq = ParseCount(last);
    if (!query.run.empty() && !seq) co_return Fail(Code::kInvalid, "Last-Event-ID must be a seq");
    query.cursor = last;
    query.range.after = seq.value_or(0);
  }
  const Result<EventPage> page =
      co_await NextPage(exchange.engine, query, query.stream ? 0 : wait_ms);
  if (!page) co_return Fail(page);
  if (query.stored_form) {
    exchange.content_type = kStoredForm;
    exchange.headers.emplace_back("Oncelog-Cursor", query.cursor);
    co_return AsStored(*page);
  }
  if (!query.stream) co_return AsJson(query, *page);
  exchange.content_type = "text/event-stream";
  exchange.headers.emplace_back("Cache-Control", "no-store");
  exchange.more = std::bind_front(NextFrames, std::ref(exchange.engine),
                                  std::make_shared<EventQuery>(std::move(query)));
  co_return AsFrames(*page);
}

Async<std::string> GetEvent(Exchange& exchange) {
  return Answer(exchange, Engine::kRequests, [&exchange]() -> Result<std::string> {
    const History history = exchange.engine.HistoryOf(exchange.run);
    const auto found = history.Find(exchange.name);
    if (const Result<Event> last = LastEvent(history.log(), exchange.run); !last) return Fail(last);
    if (!found) return Fail(found);
    if (const std::optional<Event>& event = *found) return EventJson(*event, {}, 0);
    return Fail(Code::kNoSuchEvent, "run '{}' has no event with the id '{}'", exchange.run,
                exchange.name);
  });
}

}  // namespace oncelog::service
