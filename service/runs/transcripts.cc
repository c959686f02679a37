#include "service/runs/transcripts.h"

#include <set>

#include "base/text.h"
#include "formats/cut.h"
#include "formats/provider.h"
#include "projector/transcript/transcript.h"

namespace oncelog::service {
namespace {

// Reads only the bodies near the window, unless some are inherited.
Result<void> WriteWindow(json::Writer& out, const History& history, const projector::State& state,
                         const TranscriptQuery& query) {
  using projector::Part;
  std::vector<Part> parts = state.parts.All();
  std::erase_if(parts, [&](const Part& part) {
    return state.turn.hidden() && part.message == state.turn.seq;
  });
  std::vector<Seq> owners;  // For each message, the Part::message of its parts.
  for (const Part& part : parts) {
    if (part.kind != projector::PartKind::output) owners.push_back(part.message);
  }
  const auto window = [&](std::size_t total) {
    const std::size_t first =
        std::min(query.offset.value_or(total - std::min(total, *query.limit)), total);
    return std::pair(first, std::min(first + *query.limit, total));
  };

  projector::State shown = state;
  std::size_t skipped = 0;
  if (!state.origin->shown) {
    const auto [first, end] = window(owners.size());
    shown.parts = {};
    for (const Part& part : parts) {
      if (first < end && part.message >= owners[first] && part.message <= owners[end - 1])
        shown.parts.Push(part);
    }
    skipped =
        first < end ? std::ranges::lower_bound(owners, owners[first]) - owners.begin() : first;
  }
  projector::Transcript transcript;
  if (auto built = history.BuildTranscript(shown, transcript); !built) return built;
  std::vector<projector::Message>& messages = transcript.messages;
  const std::size_t total = state.origin->shown ? messages.size() : owners.size();
  const auto [first, end] = window(total);
  messages.resize(end - skipped);
  messages.erase(messages.begin(), messages.begin() + (first - skipped));
  projector::WriteTranscript(out.BeginObject().Field("offset", first).Field("total", total),
                             transcript);
  out.EndObject();
  return {};
}

using PartsByOrder = std::map<std::pair<Seq, Seq>, projector::Part>;

// Adds what the state shows. A summary goes where it was written, and not in place of what it sums
// up.
void Gather(const State& state, PartsByOrder& all) {
  for (projector::Part part : state.parts.All()) {
    if (state.turn.hidden() && part.message == state.turn.seq) continue;
    if (part.kind == projector::PartKind::summary) part.message = part.event;
    // A rewind can bring back the stand-in of a call whose result is known.
    if (const auto [kept, first] = all.emplace(part.order(), part); !first && !part.stand_in)
      kept->second = part;
  }
}

// The state with every part that the run has ever shown.
Result<State> WithAllParts(const History& history, State state) {
  std::set<Seq> losses;
  for (const char* type : {"compaction", "run.rewound"}) {
    const auto read = history.ReadAll(type, 0, state.version, [&](const Event& event) {
      losses.insert(event->seq());
      return true;
    });
    if (!read) return Fail(read);
  }
  PartsByOrder all;
  for (const Seq seq : losses) {
    const Result<State> before = seq > 1 ? history.StateAt(seq - 1) : State();
    if (!before) return Fail(before);
    Gather(*before, all);
    if (before->origin->shown) state.origin.Edit().shown = true;
  }
  Gather(state, all);
  state.parts = {};
  state.turn = {};
  for (const auto& [order, part] : all) state.parts.Push(part);
  return state;
}

// Why the model no longer sees the message at that seq. Empty if it does.
std::string_view WhyGone(const State& state, const std::set<Seq>& shown, projector::Place seq) {
  if (seq < 0)
    return state.origin->shown && (state.origin->through == 0 || seq > state.origin->through)
               ? ""
               : "compacted";
  if (shown.contains(seq)) return "";
  return state.rewound(seq) ? "rewound" : "compacted";
}

Result<void> WriteFull(json::Writer& out, const History& history, const State& state) {
  const Result<State> whole = WithAllParts(history, state);
  if (!whole) return Fail(whole);
  projector::Transcript transcript;
  if (auto built = history.BuildTranscript(*whole, transcript); !built) return built;
  std::set<Seq> shown;
  for (const projector::Part& part : state.parts.All())
    shown.insert(part.kind == projector::PartKind::news ? part.message : part.event);
  json::Writer plain;
  projector::WriteTranscript(plain.BeginObject(), transcript);
  const std::string text = plain.EndObject().Finish();
  const json::Object members{json::Value(text)};

  out.BeginObject().Field("version", state.version, "system", members["system"], "tools",
                          members["tools"]);
  out.BeginArray("messages");
  for (const json::Object& message : members["messages"].Objects()) {
    out.BeginObject();
    for (const auto& [name, value] : message.members()) out.Add(name).Add(value);
    out.Optional("gone", WhyGone(state, shown, message["seq"].Integer().value_or(0))).EndObject();
  }
  out.EndArray().EndObject();
  return {};
}

// How many, and a digest of their text.
std::string MarkOf(std::span<const json::Value> messages) {
  Hasher hasher;
  for (const json::Value message : messages) hasher.Text(message.text());
  return fmt::format("{}.{}", messages.size(), ShortHex(hasher.Finish()));
}

// How many of the first messages a mark, or one of its two halves, stands for.
std::size_t KeptBy(std::string_view mark, std::span<const json::Value> messages) {
  const std::size_t dash = mark.find('-');
  for (const std::string_view half : {mark.substr(0, dash), mark.substr(dash + 1)}) {
    const std::size_t count = ParseCount(half.substr(0, half.find('.'))).value_or(0);
    if (count <= messages.size() && MarkOf(messages.first(count)) == half) return count;
  }
  return 0;
}

}  // namespace

const std::vector<std::string_view>& TranscriptFormats() {
  static const std::vector<std::string_view> kFormats = [] {
    std::vector<std::string_view> names = formats::ProviderNames();
    names.insert(names.begin(), "neutral");
    return names;
  }();
  return kFormats;
}

Result<void> WriteTranscript(json::Writer& out, Exchange& exchange, const History& history,
                             const State& state, const TranscriptQuery& query) {
  if (query.full) return WriteFull(out, history, state);
  if (query.limit) return WriteWindow(out, history, state, query);
  projector::Transcript transcript;
  if (auto built = history.BuildTranscript(state, transcript); !built) return Fail(built);
  out.BeginObject();
  if (query.keep_tokens) {
    const formats::Cut cut =
        formats::CutOlderPart(state, *query.keep_tokens, query.above_tokens, transcript);
    out.Field("through", cut.through)
        .Field("tokens", cut.tokens)
        .Field("kept_tokens", cut.kept_tokens);
  }
  if (const formats::Provider* provider = formats::FindProvider(query.format)) {
    const formats::Conversation conversation = formats::Repair(transcript, provider->dialect);
    provider->write(out, conversation);
    if (conversation.thinking_dropped) exchange.headers = {{"Oncelog-Thinking", "dropped"}};
  } else {
    projector::WriteTranscript(out, transcript);
  }
  out.EndObject();
  return {};
}

Result<void> WriteTranscriptAfter(json::Writer& out, Exchange& exchange,
                                  const Transaction& transaction, const std::string& format,
                                  std::string_view mark) {
  json::Writer whole;
  if (auto written =
          WriteTranscript(whole, exchange, transaction.history(), transaction.state(), {format});
      !written)
    return written;
  const std::string text = whole.Finish();
  const json::Object members{json::Value(text)};
  const char* list = members["input"] ? "input" : members["contents"] ? "contents" : "messages";
  const std::vector<json::Value> items = members[list].Items();
  const std::span messages(items);
  const std::size_t kept = KeptBy(mark, messages);

  out.BeginObject("transcript");
  for (const auto& [name, value] : members.members())
    name.is(list) ? out.Add(name).Add(messages.subspan(kept)) : out.Add(name).Add(value);
  out.EndObject().Name("transcript_kept").Flat("list", list, "count", kept);
  // The last message may yet grow, as when a user adds to it.
  out.Field("transcript_mark",
            MarkOf(messages) + '-' +
                MarkOf(messages.first(messages.size() - (messages.empty() ? 0 : 1))));
  return {};
}

Async<std::string> GetTranscript(Exchange& exchange) {
  Query& query = exchange.query;
  const TranscriptQuery asked{query.Word("format", TranscriptFormats()),
                              query.Count("keep_tokens"),
                              query.Count("limit", 1, kPageItemsMax),
                              query.Count("offset"),
                              query.Flag("full"),
                              query.Count("above_tokens").value_or(0)};
  if (asked.above_tokens != 0 && !asked.keep_tokens)
    query.Refuse("above_tokens", "needs keep_tokens");
  if (asked.full &&
      (asked.limit || asked.keep_tokens || (!asked.format.empty() && asked.format != "neutral")))
    query.Refuse("full", "is for the neutral format, without limit and keep_tokens");
  if (asked.limit && (asked.keep_tokens || (!asked.format.empty() && asked.format != "neutral")))
    query.Refuse("limit", "is for the neutral format, without keep_tokens");
  if (asked.offset && !asked.limit) query.Refuse("offset", "needs a limit");
  return Read(exchange, [&exchange, asked](const History& history, const Viewpoint& view) {
    json::Writer out;
    const Result<void> written = WriteTranscript(out, exchange, history, view.state, asked);
    return written ? Result<std::string>(out.Finish()) : Fail(written);
  });
}

}  // namespace oncelog::service
