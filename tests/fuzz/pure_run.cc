#include "tests/fuzz/pure_run.h"

#include <cstdio>
#include <cstdlib>

#include "base/json_writer.h"
#include "base/text.h"
#include "formats/cut.h"
#include "formats/provider.h"
#include "log/chain.h"
#include "projector/apply.h"
#include "projector/intent.h"
#include "projector/permit.h"
#include "projector/snapshot.h"
#include "projector/transcript/transcript.h"

namespace oncelog::fuzz {
namespace {

template <class Write>
void MustWriteJson(const Write& write) {
  json::Writer out;
  write(out.BeginObject());
  MustBeJson(out.EndObject().Finish());
}

void Must(const Result<void>& result) {
  if (!result) Found("an admitted run has no view", result.error().message);
}

}  // namespace

void Found(std::string_view what, std::string_view detail) {
  fmt::print(stderr, "{}: {}\n", what, Printable(detail, 2000));
  std::abort();
}

void MustBeJson(std::string_view text) {
  // A view puts a few levels around what was sent.
  const Result<std::string> parsed = json::Parse(text, 2 * kJsonDepthMax);
  if (!parsed) Found(parsed.error().message, text);
}

Result<void> PureRun::Append(const std::vector<formats::NewEvent>& batch, bool imported) {
  PureRun next = *this;
  for (const formats::NewEvent& event : batch) {
    MustBeJson(event.data);
    if (next.Find(event.id)) continue;
    if (auto added = next.Add(event, imported); !added) return Fail(event.type, added);
  }
  if (auto checked = CheckNothingLeftRunning(next.state_); !checked) return checked;
  *this = std::move(next);
  return {};
}

std::optional<Seq> PureRun::Find(const std::string& id) const {
  const auto found = std::ranges::find(events_, id, &Event::id);
  if (found == events_.end()) return std::nullopt;
  return (*found)->seq();
}

Result<void> PureRun::Add(const formats::NewEvent& event, bool imported) {
  Result<projector::Draft> draft =
      projector::MakeDraft(event.id, event.type, json::Value(event.data));
  if (!draft) return Fail(draft);
  fb::EventT& fields = draft->event;
  fields.run = "run";
  fields.seq = state_.version + 1;
  fields.at = state_.at + 1'000;
  fields.imported = imported;
  fields.epoch = state_.lease ? state_.epoch : 0;
  if (fields.kind == fb::Kind::lease_began) fields.epoch = state_.epoch + 1;
  fields.salt = std::make_unique<fb::Salt>();
  const bool intent = fields.kind == fb::Kind::tool_intent;
  if (intent) projector::ResolveRepeat(state_, {}, kMaxAttemptsDefault, *draft);
  const Hash hash = log::ChainHash(state_.hash, fields, log::PayloadDigest(fields));
  fields.hash = std::make_unique<fb::Sha256>(hash);
  if (intent) projector::AssignKey(state_, hash, *draft);

  auto closed = projector::Apply(state_, events_.emplace_back(Event::Pack(fields)), *this);
  if (!closed) return Fail(closed);
  for (const projector::Call& call : *closed) closed_[call.id] = call;
  states_.push_back(state_);
  return {};
}

Result<std::optional<projector::Call>> PureRun::FindCall(const projector::State& state,
                                                         std::string_view id) const {
  if (const projector::Call* open = state.OpenCall(id)) return *open;
  const auto closed = closed_.find(std::string(id));
  return closed != closed_.end() ? std::optional(closed->second) : std::nullopt;
}

Result<projector::Call> PureRun::CallAtStep(const projector::State& state, Step step) const {
  const auto intent =
      std::ranges::find(events_, step, [](const Event& event) { return event->step(); });
  return FindCall(state, intent->id()).value().value_or(projector::Call());
}

void PureRun::Render() const {
  const projector::Viewpoint view{state_, state_.at,
                                  [this](Seq seq) -> Result<Event> { return events_.at(seq - 1); }};
  for (const Event& event : events_) {
    MustWriteJson([&](json::Writer& out) { projector::WriteEvent(out, event); });
  }
  for (const auto& closed : closed_) {
    MustWriteJson([&](json::Writer& out) { Must(WriteCall(out, view, closed.second)); });
  }
  MustWriteJson([&](json::Writer& out) { Must(WriteRun(out, view, "run")); });
  if (projector::UnpackState(PackState(state_)) != state_) Found("a snapshot differs", "");

  projector::Transcript transcript;
  Must(BuildTranscript(view, transcript));
  MustWriteJson([&](json::Writer& out) { WriteTranscript(out, transcript); });
  for (const std::string_view format : formats::ProviderNames()) {
    const formats::Provider& provider = *formats::FindProvider(format);
    MustWriteJson(
        [&](json::Writer& out) { provider.write(out, Repair(transcript, provider.dialect)); });
  }
  formats::CutOlderPart(state_, 20, 0, transcript);
  MustWriteJson([&](json::Writer& out) { WriteTranscript(out, transcript); });
}

std::vector<std::string> PureRun::Stored() const {
  std::vector<std::string> stored = {PackState(state_)};
  for (const Event& event : events_) stored.push_back(event.bytes());
  for (const auto& closed : closed_) stored.push_back(PackCall(closed.second));
  return stored;
}

}  // namespace oncelog::fuzz
