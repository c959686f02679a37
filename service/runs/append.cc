#include "service/runs/append.h"

#include <fmt/compile.h>

#include <set>

#include "base/text.h"
#include "formats/conversation.h"
#include "formats/response.h"
#include "projector/permit.h"
#include "service/runs/transcripts.h"

namespace oncelog::service {
namespace {

// A model.response as it was sent, and the drafts that it stands for.
struct SentResponse {
  std::string id;
  std::string data;
  std::string first_draft;
  std::size_t drafts = 0;
};

struct AppendRequest {
  std::vector<Draft> drafts;
  std::vector<SentResponse> responses;
  // The ids of intents from a response whose tool may be an alias.
  std::set<std::string> aliased;
  Epoch epoch = 0;
  std::optional<Seq> expect_version;
  bool imported = false;
  std::string transcript;  // The format to return it in, or empty.
  std::optional<std::string> transcript_after;
  bool echo = true;
};

using fb::Kind;
constexpr auto kRequired = Fields::kRequired;

// A model.response stands for several events.
constexpr std::size_t kExpandedEventsMax = 10 * kBatchEventsMax;

Result<void> AddDraft(std::string id, const std::string& type, json::Value data, json::Value meta,
                      std::vector<Draft>& drafts) {
  Draft& draft = drafts.emplace_back();
  if (auto made = Prepare(draft, std::move(id), type, data, meta); !made) return made;
  if (draft.open_to == projector::OpenTo::kServer)
    return Fail(Code::kInvalid, "only the server writes {}", type);
  return {};
}

Result<void> AddResponse(const std::string& id, json::Value data, json::Value meta,
                         AppendRequest& request, bool portable = false) {
  if (data.text().size() > kDataBytesMax) {
    return Fail(Code::kTooLarge, "data may have at most {} MiB", kDataBytesMax / kMiB);
  }
  const auto events = formats::ExpandResponse(id, data, portable);
  if (!events) return Fail(events);
  const std::size_t before = request.drafts.size();
  for (const formats::NewEvent& event : *events) {
    if (request.imported && event.type == "user.message") continue;  // History asks nothing anew.
    auto added = AddDraft(event.id, event.type, json::Value(event.data),
                          event.id == id ? meta : json::Value(), request.drafts);
    if (!added) return added;
    request.drafts.back().open_to = projector::OpenTo::kWorker;
    if (formats::LooksLikeAlias(request.drafts.back().event.tool)) request.aliased.insert(event.id);
  }
  request.responses.push_back(
      {id, std::string(data.text()), events->front().id, request.drafts.size() - before});
  if (request.drafts.size() <= kExpandedEventsMax) return {};
  return Fail(Code::kInvalid, "the batch stands for more than {} events; split it",
              kExpandedEventsMax);
}

Result<void> ParseEvent(json::Value event, std::size_t index, AppendRequest& request) {
  Fields fields(event, fmt::format(FMT_COMPILE("events[{}]"), index));
  fields.AllowOnly({"id", "type", "data", "meta"});
  const std::string id = ReadEventId(fields, "id", kRequired);
  const std::string type = fields.Id("type", kRequired);
  const json::Value data = fields.Object("data", kRequired);
  const json::Value meta = fields.Object("meta");
  if (!fields.status()) return fields.status();
  const Result<void> added = type == "model.response"
                                 ? AddResponse(id, data, meta, request)
                                 : AddDraft(id, type, data, meta, request.drafts);
  return added ? added : Fail(fmt::format("events[{}] ('{}')", index, id), added);
}

// A resend stands for the events that it stood for when it was stored.
Result<void> ReadResendsAsStored(const Transaction& transaction, AppendRequest& request) {
  for (SentResponse& response : request.responses) {
    const auto found = transaction.history().Find(response.id);
    if (!found) return Fail(found);
    const std::optional<Event>& stored = *found;
    if (!stored || !formats::WasPortable(stored->data())) continue;
    AppendRequest then;
    then.imported = request.imported;
    auto added = AddResponse(response.id, json::Value(response.data), {}, then, true);
    if (!added) return added;
    std::vector<Draft>& drafts = request.drafts;
    const auto first = std::ranges::find_if(
        drafts, [&](const Draft& draft) { return draft.event.id == response.first_draft; });
    drafts.insert(drafts.erase(first, first + static_cast<std::ptrdiff_t>(response.drafts)),
                  std::make_move_iterator(then.drafts.begin()),
                  std::make_move_iterator(then.drafts.end()));
    request.aliased.merge(then.aliased);
    response = std::move(then.responses.front());
  }
  return {};
}

// The `agent` that is in force when the batch comes to the draft at `index`, as JSON.
Result<std::string> AgentBefore(const Transaction& transaction, const std::vector<Draft>& drafts,
                                std::size_t index) {
  while (index-- > 0) {
    const fb::EventT& event = drafts[index].event;
    if (!event.sets_agent) continue;
    const auto stored = transaction.history().Find(event.id);
    if (!stored) return Fail(stored);
    if (!*stored) return std::string(json::Value(event.data)["agent"].text());
  }
  if (transaction.state().agent == 0) return "{}";
  const Result<Event> configured = transaction.history().Read(transaction.state().agent);
  if (!configured) return Fail(configured);
  return std::string(configured->data()["agent"].text());
}

// The name, as JSON, of the tool that the draft at `index` calls by an alias. Empty for none.
Result<std::string> ToolBehind(const Transaction& transaction, const std::vector<Draft>& drafts,
                               std::size_t index) {
  const fb::EventT& intent = drafts[index].event;
  const auto meant = [&](json::Value name) { return formats::Alias(name.String()) == intent.tool; };
  const auto found = transaction.history().Find(intent.id);
  if (!found) return Fail(found);
  // A resend means what it meant the first time, whatever the agent is by now.
  if (const std::optional<Event>& stored = *found) {
    const json::Value name = stored->data()["tool"];
    return std::string(meant(name) ? name.text() : "");
  }
  const Result<std::string> agent = AgentBefore(transaction, drafts, index);
  if (!agent) return Fail(agent);
  for (const json::Value tool : json::Value(*agent)["tools"].Items()) {
    if (meant(tool["name"])) return std::string(tool["name"].text());
  }
  return "";
}

// A model calls a tool by the name that it was shown. The intent gets the tool's own, on which its
// approval, its repeat and its probe depend.
Result<void> ResolveAliases(const Transaction& transaction, AppendRequest& request) {
  for (std::size_t index = 0; index < request.drafts.size(); ++index) {
    Draft& draft = request.drafts[index];
    if (!request.aliased.contains(draft.event.id)) continue;
    const Result<std::string> tool = ToolBehind(transaction, request.drafts, index);
    if (!tool) return Fail(tool);
    if (tool->empty()) continue;
    json::Writer data;
    data.BeginObject();
    for (const json::Object intent{json::Value(draft.event.data)};
         const auto& [name, value] : intent.members()) {
      data.Add(name).Add(name.is("tool") ? json::Value(*tool) : value);
    }
    Result<Draft> renamed =
        Prepare(draft.event.id, draft.event.type, json::Value(data.EndObject().Finish()));
    if (!renamed) return Fail(renamed);
    draft = std::move(*renamed);
  }
  return {};
}

// Whoever may only write settles nothing, but as the run's worker or in a record of the past.
Result<void> CheckScope(const Transaction& transaction, const AppendRequest& request,
                        const Draft& draft) {
  const Caller& caller = transaction.caller();
  if (draft.event.kind == Kind::tool_approval || draft.event.kind == Kind::run_trusted)
    return caller.NeedAnyOf(kApprove);
  const bool policy_alone = draft.event.kind == Kind::run_configured && draft.event.sets_policy &&
                            json::Object(json::Value(draft.event.data)).members().size() == 1;
  if (draft.event.kind == Kind::alert_acknowledged || policy_alone)
    return caller.NeedAnyOf(kWrite | kApprove);
  if (draft.event.kind != Kind::tool_settled || draft.open_to == projector::OpenTo::kWorker) {
    return caller.NeedAnyOf(kWrite);
  }
  bool own = request.epoch != 0;  // The fence sees to it that this is the open lease's.
  if (request.imported) {
    const auto intent = transaction.history().Find(draft.event.call);
    if (!intent) return Fail(intent);
    const std::optional<Event>& stored = *intent;
    own = !stored || (*stored)->imported();
  }
  return caller.NeedAnyOf(own ? kWrite | kApprove : kApprove);
}

// An erased run's first batch, sent again late, would bring its content back.
Result<void> CheckNotResent(const Transaction& transaction, const AppendRequest& request) {
  const fb::EventT& first = request.drafts.front().event;
  const auto known = transaction.history().Entry(
      index::ErasedFirstKey(transaction.run(), first.id, json::Value(first.data)));
  if (!known || !known->has_value()) return StatusOf(known);
  return Fail(Code::kErased,
              "run '{}' was erased, and this is how it began; to begin a new run alike, give the "
              "event '{}' another id",
              transaction.run(), first.id);
}

Result<void> CheckVersion(const State& state, std::optional<Seq> expected) {
  if (!expected || *expected == state.version) return {};
  Failure conflict = Fail(Code::kVersionConflict,
                          "expect_version is {}, but the run is at {}; read it and decide again",
                          *expected, state.version);
  conflict.value().members.emplace_back("version", std::to_string(state.version));
  return conflict;
}

Result<void> WriteNamedCalls(const Transaction& transaction, const Viewpoint& view,
                             const std::vector<Draft>& drafts, json::Writer& reply) {
  std::set<std::string_view> seen;
  reply.BeginArray("calls");
  for (const Draft& draft : drafts) {
    const std::string& id =
        draft.event.kind == Kind::tool_intent ? draft.event.id : draft.event.call;
    if (id.empty() || !seen.insert(id).second) continue;
    if (auto written = WriteCallNamed(reply.BeginObject(), transaction.history(), view, id);
        !written)
      return written;
    reply.EndObject();
  }
  reply.EndArray();
  return {};
}

Result<AppendRequest> ParseAppend(json::Value body) {
  Fields fields(body, "");
  fields.AllowOnly(
      {"events", "epoch", "expect_version", "imported", "transcript", "transcript_after"});
  AppendRequest request;
  request.epoch = fields.Integer("epoch").value_or(0);
  request.expect_version = fields.Integer("expect_version");
  request.imported = fields.Flag("imported");
  if (request.imported && request.epoch != 0) fields.Refuse("imported", "cannot go with an epoch");
  if (const auto format = fields.Word("transcript", Fields::kOptional, TranscriptFormats())) {
    request.transcript = TranscriptFormats()[*format];
  }
  if (const json::Value mark = fields.String("transcript_after")) {
    if (request.transcript.empty()) fields.Refuse("transcript_after", "needs transcript");
    request.transcript_after = mark.String();
  }

  std::vector<json::Value> events;
  events.reserve(4);
  fields.Array("events", kRequired).ForEach([&](json::Value, json::Value event) {
    events.push_back(event);
    return events.size() <= kBatchEventsMax;
  });
  if (events.empty() || events.size() > kBatchEventsMax) {
    fields.Refuse("events", fmt::format("must hold 1 to {} events", kBatchEventsMax));
  }
  if (!fields.status()) return Fail(fields.status());

  request.drafts.reserve(events.size());
  for (std::size_t index = 0; index < events.size(); ++index) {
    if (auto parsed = ParseEvent(events[index], index, request); !parsed) return Fail(parsed);
  }
  std::set<std::string_view> ids;
  for (const Draft& draft : request.drafts) {
    if (request.drafts.size() == 1 || ids.insert(draft.event.id).second) continue;
    return Fail(Code::kInvalid, "the id '{}' is in the batch twice", draft.event.id);
  }
  return request;
}

// Makes the checks that follow the shape's, in their order, and writes the reply's members.
Result<void> Append(Transaction& transaction, AppendRequest& request, json::Writer& reply) {
  const State& before = transaction.state();
  if (before.erased && (before.version > 0 || request.expect_version != 0))
    return projector::Erased(transaction.run());
  if (auto fresh = before.erased ? CheckNotResent(transaction, request) : Result<void>(); !fresh)
    return fresh;
  if (auto reread = ReadResendsAsStored(transaction, request); !reread) return reread;
  if (auto resolved = ResolveAliases(transaction, request); !resolved) return resolved;
  std::vector<Draft>& drafts = request.drafts;
  std::vector<std::optional<Event>> stored;
  stored.reserve(drafts.size());
  for (const Draft& draft : drafts) {
    if (auto may = CheckScope(transaction, request, draft); !may)
      return Refusal(transaction, draft, may.error());
    auto found = transaction.history().Find(draft.event.id);
    if (!found) return Fail(found);
    stored.push_back(std::move(*found));
  }
  std::size_t refused = 0;
  const Result<bool> resent = Permit(transaction.state(), request.epoch, drafts, stored, refused);
  if (!resent && resent.error().code == Code::kNotCallable)
    return Refusal(transaction, drafts[refused], resent.error());
  if (!resent) return Fail(resent);
  if (auto version = CheckVersion(transaction.state(), request.expect_version);
      !version && !*resent)
    return version;

  std::int64_t masked = 0;
  std::vector<Seq> results;
  reply.BeginArray("events");
  for (std::size_t i = 0; i < drafts.size(); ++i) {
    const std::optional<Event>& earlier = stored[i];
    const Result<Event> event =
        earlier ? *earlier : transaction.Add(drafts[i], request.epoch, request.imported);
    if (!event) return Refusal(transaction, drafts[i], event.error());
    reply.BeginObject().Field("id", event->id()).Field("seq", (*event)->seq());
    reply.Field("duplicate", earlier.has_value()).EndObject();
    if ((*event)->kind() == Kind::tool_result) results.push_back((*event)->seq());
    if (request.imported && !earlier) masked += event->decided()["masked"].Integer().value_or(0);
  }
  if (auto left = CheckNothingLeftRunning(transaction.state()); !left) return left;
  const Result<void> followed = *resent
                                    ? Result<void>()
                                    : CallEach(transaction.around().features, &Feature::after_batch,
                                               transaction, request.epoch);
  auto view = followed ? transaction.View() : Fail(followed);
  if (!view) return Fail(view);
  if (!request.echo) view->sent = results;
  WriteCursor(reply.EndArray().Field("version", transaction.state().version), *view);
  reply.Field("masked", json::OnlyIf(masked > 0, masked));
  return WriteNamedCalls(transaction, *view, drafts, reply);
}

}  // namespace

Result<void> WriteCallNamed(json::Writer& out, const History& history, const Viewpoint& view,
                            std::string_view id) {
  if (const Call* known = history.CallAtHand(view.state, id)) return WriteCall(out, view, *known);
  const Result<Call> call = history.NeedCall(view.state, id);
  return call ? WriteCall(out, view, *call) : Fail(call);
}

bool WantsEcho(Exchange& exchange) { return exchange.query.Flag("echo", true); }

std::string ReadEventId(Fields& fields, std::string_view name, Fields::Need need) {
  std::string id = fields.Id(name, need);
  if (id.starts_with(kServerPrefix)) fields.Refuse(name, "must not begin with 'oncelog:'");
  return id;
}

Failure WithCallView(const Transaction& transaction, std::string_view id, Error error) {
  if (error.code != Code::kNotCallable) return Failure(std::move(error));
  const auto found = transaction.history().FindCall(transaction.state(), id);
  const auto view = found ? transaction.View() : Fail(found);
  if (!view) return Fail(view);
  if (const std::optional<Call>& call = *found) {
    json::Writer out;
    Result<std::string> text = FinishObject(out, WriteCall(out.BeginObject(), *view, *call));
    if (!text) return Fail(text);
    error.members.emplace_back("call", std::move(*text));
  }
  return Failure(std::move(error));
}

Failure Refusal(const Transaction& transaction, const Draft& draft, Error error) {
  error.message =
      fmt::format("event '{}' ({}): {}", draft.event.id, draft.event.type, error.message);
  return WithCallView(transaction, draft.event.call, std::move(error));
}

Async<std::string> PostEvents(Exchange& exchange) {
  Engine::Weight weight = exchange.weight();
  auto request = co_await Parse(exchange, ParseAppend);
  if (!request) co_return Fail(request);
  request->echo = WantsEcho(exchange);
  if (!request->transcript.empty()) {
    if (auto may = exchange.caller.NeedAnyOf(kRead); !may) co_return Fail("transcript", may);
    weight = Engine::kHeavy;
  }
  const Writing write = [&](Transaction& transaction, json::Writer& reply) -> Result<void> {
    if (auto appended = Append(transaction, *request, reply); !appended) return appended;
    if (request->transcript.empty()) return {};
    if (const std::optional<std::string>& mark = request->transcript_after)
      return WriteTranscriptAfter(reply, exchange, transaction, request->transcript, *mark);
    return WriteTranscript(reply.Name("transcript"), exchange, transaction.history(),
                           transaction.state(), {request->transcript});
  };
  co_return co_await Write(exchange, request->epoch, weight, write, Runs::kSeeErased);
}

}  // namespace oncelog::service
