#include "formats/history/recorder.h"

#include <algorithm>

#include "base/bytes.h"
#include "base/text.h"
#include "formats/conversation.h"

namespace oncelog::history {
namespace {

// Leaves room for the fields around a value.
constexpr std::size_t kValueBytesMax = kDataBytesMax - 64 * kKiB;
// The most that a model.done may state.
constexpr std::int64_t kTurnTokensMax = std::int64_t{1} << 32;
constexpr double kTurnCostUsdMax = 1e9;
// A result for a call further back than this is taken for one with no call.
constexpr std::size_t kUnansweredMax = 10 * kOpenCallsMax;

void AddUsage(Usage& sum, const Usage& more) {
  for (const auto count : kUsageCounts)
    sum.*count = std::min(sum.*count + more.*count, kTurnTokensMax);
}

}  // namespace

Recorder::Recorder(Destination& destination, Progress progress, std::string configured,
                   std::size_t look_back, json::Value at)
    : destination_(destination),
      progress_(std::move(progress)),
      configured_(std::move(configured)),
      look_back_(look_back),
      replaying_(!progress_.last.empty()),
      next_time_{.at = std::string(at.text())} {
  if (progress_.continued && !replaying_) fit_ = Fit::kOtherHistory;
}

std::uint64_t Recorder::Begin(const Hash& digest, json::Value at) {
  CatchUp();
  next_digest_ = digest;
  next_time_.guessed = !IsTime(at);
  if (!next_time_.guessed) next_time_.at = at.text();
  if (next_time_.guessed && at && !std::exchange(warned_of_time_, true)) {
    Warn(fmt::format("the time {} is not RFC 3339, so such records are dated by guess",
                     Printable(at.text(), 40)));
  }
  destination_.Begin(digest);
  return records_++;
}

// Does between two records what an earlier import did there.
void Recorder::CatchUp() {
  if (!replaying_ || place_.empty() || place_ != progress_.done) return;
  Close();
  replaying_ = place_ != progress_.last;
}

// Gives the record its place.
void Recorder::Enter() {
  if (!next_digest_) return;
  chain_ = Hasher().Bytes(AsText(chain_)).Bytes(AsText(*next_digest_)).Finish();
  next_digest_.reset();
  const std::string number = fmt::format("{}{}-", kEdition, ++places_);
  place_ = number + Hex(std::span(chain_).first(8));
  time_ = next_time_;
  events_here_ = 0;
  if (replaying_ && progress_.last.starts_with(number)) {
    if (place_ != progress_.last) fit_ = Fit::kOtherHistory;
    // Unless a model.done followed it, the last record may be there only in part.
    replaying_ = place_ == progress_.done;
  }
  if (places_ != 1) return;
  // Its labels depend on other files, so it might not be the same a second time.
  const std::string id = NextId();
  if (progress_.last.empty()) Emit(id, "run.configured", configured_);
}

void Recorder::Finish() {
  CatchUp();
  if (replaying_) {
    // The run has more records than the file, which is an older copy only if the two agree.
    if (!last_id_.empty() && !destination_.Find(last_id_)) fit_ = Fit::kOtherHistory;
    return;
  }
  Close();
  for (Call& call : calls_) Doubt(call);
}

// For the events that are the same wherever the file was cut.
std::string Recorder::NextId() {
  Enter();
  return last_id_ = fmt::format("{}.{}", place_, ++events_here_);
}

Destination::Event Recorder::Make(std::string id, std::string_view type, std::string data,
                                  const Time* time, std::string_view source_id,
                                  std::string_view usage_id, std::string_view use_id) const {
  const auto& [at, guessed] = time != nullptr ? *time : time_;
  json::Writer meta;
  meta.BeginObject().Optional("at", json::Value(at));
  meta.Field("at_guessed", json::OnlyIf(guessed && !at.empty(), true)).Field("record", place_);
  meta.Optional("source_id", source_id).Optional("usage_id", usage_id).Optional("use_id", use_id);
  return {std::move(id), type, std::move(data), meta.EndObject().Finish()};
}

Destination::Event Recorder::Attempt(const Call& call) const {
  return Make(call.id + ".call", "tool.call", json::ObjectOf("call", call.id), &call.time);
}

void Recorder::Emit(Events events) {
  if (replaying_ || fit_ != Fit::kFits) return;
  if (!progress_.continued) {
    destination_.Add(std::move(events));
  } else if (place_ != progress_.last) {
    fit_ = Fit::kContinued;
  }
}

void Recorder::Emit(Destination::Event event) {
  Events one;
  one.push_back(std::move(event));
  Emit(std::move(one));
}

void Recorder::Emit(std::string id, std::string_view type, std::string data) {
  Emit(Make(std::move(id), type, std::move(data)));
}

// 0 while nothing is being added.
Seq Recorder::SeqOf(const std::string& id) {
  const bool adding = !replaying_ && !progress_.continued && fit_ == Fit::kFits;
  return adding ? destination_.Find(id).value_or(0) : 0;
}

// The value, or a string that says why it is left out.
std::string Recorder::Bounded(json::Value value) {
  if (value.text().size() <= kValueBytesMax) return std::string(value.text());
  const std::string note = fmt::format("{} bytes are left out: an event holds at most {} MiB",
                                       value.text().size(), kDataBytesMax / kMiB);
  destination_.Warn(note);
  return json::Quoted('[' + note + ']');
}

void Recorder::Show(Message message) {
  messages_.push_back(std::move(message));
  if (messages_.size() > look_back_ + 1) messages_.pop_front();
}

void Recorder::EmitAgent() {
  json::Writer data;
  data.BeginObject().BeginObject("agent").Optional("model", json::Value(model_));
  data.Optional("system", system_).Optional("tools", json::Value(tools_)).EndObject().EndObject();
  Emit(NextId(), "run.configured", data.Finish());
}

void Recorder::Configure(json::Value model, json::Value tools) {
  if (model.is_string()) model_ = model.text();
  tools_ = tools.text();
  EmitAgent();
}

void Recorder::Instruct(json::Value content, std::string_view author) {
  const std::string text = PlainText(content);
  // Each addition repeats the whole prompt in its event.
  const bool room = system_.empty() ? text.size() < kMiB : system_.size() < 256 * kKiB;
  if (turn_ || !messages_.empty() || !room) {
    User(content, author);
    return;
  }
  system_ += (system_.empty() ? "" : "\n\n") + text;
  EmitAgent();
}

void Recorder::Prompt(json::Value content) {
  const std::string text = PlainText(content);
  if (text.size() >= kMiB) return Instruct(content, "system");
  if (std::exchange(system_, text) != text) EmitAgent();
}

Recorder::Mark Recorder::User(json::Value content, std::string_view author) {
  if (next_digest_) Close();
  json::Writer data;
  data.BeginObject().Field("content", json::Value(Bounded(content))).Optional("author", author);
  const std::string id = NextId();
  Emit(id, "user.message", data.EndObject().Finish());
  Mark mark{id, messages_.empty() ? Message() : messages_.back()};
  Show({records_ - 1, id});
  return mark;
}

void Recorder::Keep(std::string_view type, json::Value value) {
  Emit(NextId(), type, json::ObjectOf("source", json::Value(Bounded(value))));
}

void Recorder::Doubt(Call& call) {
  if (std::exchange(call.in_doubt, true)) return;
  Emit({Attempt(call), Make(call.id + ".unknown", "tool.result",
                            json::ObjectOf("call", call.id, "attempt", 1, "outcome", "unknown"))});
}

void Recorder::GoPast() {
  for (auto call = std::ranges::partition_point(calls_, std::logical_not(), &Call::awaited);
       call != calls_.end(); ++call) {
    Doubt(*call);
    call->awaited = false;
  }
}

void Recorder::Request(json::Value model) {
  Close();
  const std::string id = NextId();
  json::Writer data;
  data.BeginObject();
  if (model.is_string()) data.Field("model", model);
  if (std::exchange(rewound_, false) || awaits_results()) data.Field("proceed", true);
  GoPast();
  Emit(id, "model.request", data.EndObject().Finish());
  turn_record_ = records_ - 1;
  turn_ = Turn{.request = id, .time = time_};
  open_ = true;
}

void Recorder::Respond(const formats::Reply& reply, const Part& part) {
  ONCELOG_ASSERT(turn_.has_value());
  Turn& turn = turn_.value();
  Enter();
  if (!std::exchange(open_, true)) {
    Emit(place_ + ".continues", "model.request", R"({"continues":true})");
  }
  if (!reply.pieces.empty()) turn.time = time_;
  if (turn.id.empty()) turn.id = part.id;
  if (!part.usage_id.empty()) turn.usage_id = part.usage_id;
  for (const formats::Reply::Piece& piece : reply.pieces) {
    if (piece.intent.empty()) {
      const std::string content = Bounded(json::Value(ListOf(piece.blocks)));
      Emit(NextId(), "model.output", json::ObjectOf("content", json::Value(content)));
    } else {
      Intend(piece.intent, part);
      turn.has_calls = true;
    }
  }
  if (reply.stop != fb::Stop::end) turn.stop = reply.stop;
  const bool shows = turn.has_calls || (!reply.pieces.empty() && turn.stop != fb::Stop::error);
  if (shows && !std::exchange(turn.shown, true)) Show({turn_record_, turn.request});
  AddUsage(usage_, reply.usage);
  cost_usd_ = std::clamp(cost_usd_ + part.cost_usd, 0.0, kTurnCostUsdMax);
}

void Recorder::Spend(std::string_view model, const Usage& usage, std::string_view purpose,
                     std::string_view id) {
  if (!IsSpent(usage)) return;
  Usage bounded;
  AddUsage(bounded, usage);
  json::Writer data;
  bounded.Write(data.BeginObject().Optional("model", model).Field("for", purpose));
  std::string event = NextId();
  Emit(Make(std::move(event), "model.usage", data.EndObject().Finish(), nullptr, id));
}

void Recorder::Intend(const std::string& intent, const Part& part) {
  if (open_calls_ == kOpenCallsMax) {
    Call& oldest = *std::ranges::partition_point(calls_, std::identity(), &Call::abandoned);
    Doubt(oldest);
    Emit(NextId(), "tool.settled",
         json::ObjectOf("call", oldest.id, "attempt", 1, "outcome", "abandoned", "reason",
                        "the history has more calls without a result than a run can hold open"));
    oldest.abandoned = true;
    --open_calls_;
    if (calls_.size() == kUnansweredMax) calls_.pop_front();
  }
  const json::Object fields{json::Value(intent)};
  Call call{.id = NextId(), .provider_id = fields["provider_id"].String(), .time = time_};
  if (part.delegates && formats::IsPlainWord(call.provider_id, 128) &&
      delegations_.insert(call.provider_id).second) {
    last_id_ = call.id = call.provider_id;
  }
  const std::string data =
      intent.size() <= kDataBytesMax
          ? intent
          : json::ObjectOf("tool", fields["tool"], "input", json::Value(Bounded(fields["input"])));
  Emit(Make(call.id, "tool.intent", data, nullptr,
            part.id.empty() ? "" : SourceId(part.id, call.provider_id), "",
            part.hookable && IsUnique(fields["provider_id"]) ? call.provider_id : ""));
  if (part.never_ran) {
    return Emit(NextId(), "tool.settled",
                json::ObjectOf("call", call.id, "attempt", 0, "outcome", "cancelled", "reason",
                               "its response was cut short, so the agent never ran it"));
  }
  calls_.push_back(std::move(call));
  ++open_calls_;
}

void Recorder::Close() {
  if (!std::exchange(open_, false) || !turn_) return;
  fb::Stop stop = turn_->stop;
  if (stop == fb::Stop::end && turn_->has_calls) stop = fb::Stop::tools;
  // A response that said nothing stays out of the transcript.
  if (!turn_->shown) stop = fb::Stop::error;
  const Usage usage = std::exchange(usage_, {});
  const bool spent = IsSpent(usage) || cost_usd_ > 0;
  json::Writer data;
  data.BeginObject().Field("stop", EnumNameStop(stop));
  if (IsSpent(usage)) usage.Write(data);
  if (cost_usd_ > 0) data.Field("cost_usd", std::exchange(cost_usd_, 0));
  if (turn_->usage_id.empty() && !turn_->id.empty() && spent) turn_->usage_id = SourceId(turn_->id);
  Emit(Make(place_ + ".done", "model.done", data.EndObject().Finish(), &turn_->time, turn_->id,
            spent ? turn_->usage_id : ""));
}

void Recorder::Answer(json::Value provider_id, json::Value content, fb::Outcome outcome,
                      json::Value source) {
  const auto fits = [wanted = provider_id.String()](const Call& call) {
    return call.provider_id == wanted && !call.interrupted;
  };
  // Ids repeat, so the last turn's calls come first, in their order.
  const auto awaited = std::ranges::partition_point(calls_, std::logical_not(), &Call::awaited);
  auto call = std::ranges::find_if(awaited, calls_.end(), fits);
  if (call == calls_.end()) call = std::ranges::find_if(calls_, fits);
  if (call == calls_.end()) return Keep("x.orphan_result", source);

  Enter();
  if (outcome == fb::Outcome::unknown) {
    Doubt(*call);
    call->interrupted = true;
    // The transcript shows no result for a call in doubt, but the model saw this.
    User(content, "tool");
    return;
  }
  std::string id = NextId();
  Events events;
  if (!call->in_doubt) events.push_back(Attempt(*call));
  events.push_back(
      Make(std::move(id), "tool.result",
           json::ObjectOf("call", call->id, "attempt", 1, "outcome", EnumNameOutcome(outcome),
                          "content", json::Value(Bounded(content)))));
  Emit(std::move(events));
  if (!call->abandoned) --open_calls_;
  calls_.erase(call);
}

void Recorder::Compact(json::Value summary, std::uint64_t keep_from) {
  Close();
  const std::string id = NextId();
  // What is left in front is the last message covered, now or by an earlier compaction.
  while (messages_.size() > 1 && messages_[1].record < keep_from) messages_.pop_front();
  const bool covers = !messages_.empty() && messages_.front().record < keep_from;
  const Seq through = covers ? SeqOf(messages_.front().event) : 0;
  Events events;
  if (covers &&
      (rewound_ ? !calls_.empty() : awaits_results() && turn_record_ <= messages_.front().record)) {
    // Only a request goes past a call. This one, for the summary, stays out of the transcript.
    GoPast();
    events.push_back(Make(id + ".request", "model.request", R"({"proceed":true})"));
    events.push_back(Make(place_ + ".done", "model.done", R"({"stop":"error"})", nullptr,
                          turn_ && !turn_->id.empty() ? SourceId(turn_->id, "summary") : ""));
  }
  if (covers) messages_.front().record = 0;
  const std::string text =
      IsBlank(PlainText(summary))
          ? json::Quoted("The earlier conversation was compacted. Its summary was not recorded.")
          : Bounded(summary);
  events.push_back(
      Make(id, "compaction", json::ObjectOf("through", through, "summary", json::Value(text))));
  Emit(std::move(events));
  turn_.reset();
}

void Recorder::Rewind(const Mark& mark) {
  Close();
  const std::string id = NextId();
  // Or the rewind would cancel them, though they may have run.
  GoPast();
  Emit(id, "run.rewound", json::ObjectOf("to", std::max<Seq>(SeqOf(mark.event), 1) - 1));
  messages_.clear();
  if (!mark.before.event.empty()) messages_.push_back(mark.before);
  turn_.reset();
  rewound_ = true;
}

}  // namespace oncelog::history
