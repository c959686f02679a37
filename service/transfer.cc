#include "service/transfer.h"

#include "base/random.h"
#include "base/text.h"
#include "log/chain.h"

namespace oncelog::service {
namespace {

using projector::Draft;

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

Failure OtherHistory(const Transaction& transaction, Seq seq) {
  return Fail(Code::kIdConflict,
              "run '{}' is here with another history: it differs at or before seq {}",
              transaction.run(), seq);
}

// What the line states is trusted only once its hash has come out the same.
Result<void> ImportOne(Transaction& transaction, Draft& draft, const std::string& hash,
                       bool follows_ours) {
  const projector::State& state = transaction.state();
  fb::EventT& event = draft.event;
  if (event.seq <= state.version) {
    const Result<Event> ours = transaction.history().Read(event.seq);
    if (!ours) return Fail(ours);
    return Hex(ours->hash()) == hash ? Result<void>() : OtherHistory(transaction, event.seq);
  }
  const std::string place = fmt::format("event {} of run '{}'", event.seq, event.run);
  if (event.seq != state.version + 1) {
    return Fail(Code::kInvalid, "{}: event {} must come before it", place, state.version + 1);
  }
  if (Hex(log::ChainHash(state.hash, event, draft.payload_digest)) != hash) {
    if (!follows_ours) return OtherHistory(transaction, event.seq);
    return Fail(Code::kInvalid, "{} does not match its hash: the line was changed", place);
  }
  const auto taken = transaction.history().Find(event.id);
  if (!taken) return Fail(taken);
  if (taken->has_value() || event.at < state.at) {
    return Fail(Code::kInvalid, "{} repeats an id, or goes back in time", place);
  }
  const std::string key = event.key;
  const Result<Event> added = transaction.Admit(draft);
  if (!added) return Fail(place, added);
  if (event.key == key) return {};
  const std::string ours = std::exchange(event.key, key);
  return Fail(Code::kInvalid, "{} has the key {}, but its history gives {}", place, key, ours);
}

}  // namespace

void WriteExported(json::Writer& out, const Event& event, Seq version) {
  if (event->seq() == 1) out.Field("last_seq", version);
  const auto* salt = event->salt()->bytes();
  out.Field("salt", Hex({salt->data(), salt->size()}));
  if (event.decided()) out.Field("decided", event.decided().text());
  if (event->kind() != fb::Kind::tool_intent) return;
  out.BeginObject("resolved").Field("step", event->step()).Field("key", Text(event->key()));
  out.Field("repeat", EnumNameRepeat(event->repeat())).Field("key_ttl_ms", event->key_ttl_ms());
  out.Field("max_attempts", event->max_attempts()).EndObject();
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
  if (event.kind == fb::Kind::tool_intent) ReadResolved(line, event);
  std::string hash = line.String("hash", Fields::kRequired).String();
  const Seq last_seq = line.Integer("last_seq").value_or(0);
  if (!line.status()) return Fail(line.status());

  draft->payload_digest = log::PayloadDigest(event);
  return ExportedLine{std::move(*draft), std::move(hash), last_seq};
}

Result<std::vector<ImportedRun>> ParseImport(std::string_view lines, std::string& last_run) {
  std::vector<ImportedRun> runs;
  std::unordered_map<std::string, std::size_t> places;
  lines = WithoutByteOrderMark(lines);
  for (std::size_t number = 1; !lines.empty(); ++number) {
    const std::string_view line = lines.substr(0, lines.find('\n'));
    lines.remove_prefix(std::min(lines.size(), line.size() + 1));
    if (IsBlank(line)) continue;
    Result<ExportedLine> parsed = ParseExported(line);
    if (!parsed) return Fail(fmt::format("line {}", number), parsed);
    last_run = parsed->draft.event.run;
    const auto [place, is_new] = places.emplace(last_run, runs.size());
    if (is_new) runs.push_back({last_run, {}});
    runs[place->second].lines.push_back(std::move(*parsed));
  }
  if (runs.empty()) return Fail(Code::kInvalid, "the body must hold lines of an export");
  return runs;
}

Result<std::size_t> Import(Transaction& transaction, ImportedRun& imported) {
  const Seq before = transaction.state().version;
  for (std::size_t i = 0; i < imported.lines.size(); ++i) {
    const bool follows_ours = i > 0 || before == 0;
    if (auto one =
            ImportOne(transaction, imported.lines[i].draft, imported.lines[i].hash, follows_ours);
        !one) {
      return Fail(one);
    }
  }
  const Seq version = transaction.state().version;
  if (version > before)
    transaction.staged().Put(Key(index::kImportedTo, transaction.run()), std::to_string(version));
  return version - before;
}

}  // namespace oncelog::service
