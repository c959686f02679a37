#include "service/features/secrets/rewriting.h"

#include "base/json_writer.h"
#include "base/random.h"
#include "log/chain.h"
#include "projector/redaction.h"

namespace oncelog::service {
namespace {

// The members of an event's data that only people, models and tools read.
constexpr auto kContentMembers = std::to_array<std::string_view>(
    {"agent", "author", "content", "env", "error", "input", "native", "once", "reason", "summary",
     "text", "title", "value"});

void AddIfHolder(json::Value token, const Finder& finder, std::vector<Holder>& holders) {
  std::string text = token.is_string() ? token.String() : std::string(token.text());
  std::vector<Secret> secrets = SecretsIn(text, finder);
  if (!secrets.empty()) holders.push_back({token.text(), std::move(text), std::move(secrets)});
}

void FindInside(json::Value value, const Finder& finder, std::vector<Holder>& holders) {
  if (!value.is_object() && !value.is_array()) {
    if (value && !value.is_bool()) AddIfHolder(value, finder, holders);
    return;
  }
  value.ForEach([&](json::Value name, json::Value item) {
    if (value.is_object()) AddIfHolder(name, finder, holders);
    FindInside(item, finder, holders);
    return true;
  });
}

// The holders in the members that may change. It notes in `cleaned` how many secrets they have.
template <class MayChange>
std::vector<Holder> HoldersOf(json::Value object, const Finder& finder, bool free_names,
                              const MayChange& may_change, Cleaned& cleaned) {
  std::vector<Holder> holders;
  object.ForEach([&](json::Value name, json::Value value) {
    const std::size_t before = holders.size();
    if (free_names) AddIfHolder(name, finder, holders);
    const bool changes = may_change(name.String());
    (changes ? FindInside : FindHolders)(value, finder, holders);
    if (holders.size() == before || changes) return true;
    cleaned.left = name.String();
    holders.resize(before);
    return true;
  });
  for (const Holder& holder : holders) cleaned.count += holder.secrets.size();
  return holders;
}

}  // namespace

void FindHolders(json::Value value, const Finder& finder, std::vector<Holder>& holders) {
  if (value.is_string() || value.is_object() || value.is_array())
    FindInside(value, finder, holders);
}

std::string WithoutSecrets(std::string_view text, const std::vector<Holder>& holders) {
  std::string out;
  const char* next = text.data();
  for (const Holder& holder : holders) {
    std::string marked;
    std::size_t from = 0;
    for (const Secret& secret : holder.secrets) {
      marked.append(holder.text, from, secret.begin - from).append(projector::kRedactedMark);
      from = secret.end;
    }
    out.append(next, holder.token.data()).append(json::Quoted(marked.append(holder.text, from)));
    next = holder.token.data() + holder.token.size();
  }
  return out.append(next, text.data() + text.size());
}

Cleaned Clean(fb::Kind kind, json::Value data, json::Value meta, const Finder& finder) {
  const bool own = kind == fb::Kind::x;
  const auto is_content = [&](std::string_view name) {
    return own || std::ranges::count(kContentMembers, name) > 0;
  };
  const auto is_note = [](std::string_view name) { return name != "at" && name != "source_id"; };
  Cleaned cleaned;
  const std::vector<Holder> in_data = HoldersOf(data, finder, own, is_content, cleaned);
  const std::vector<Holder> in_meta = HoldersOf(meta, finder, true, is_note, cleaned);
  if (cleaned.count == 0) return cleaned;
  cleaned.data = WithoutSecrets(data.text(), in_data);
  cleaned.meta = WithoutSecrets(meta.text(), in_meta);
  return cleaned;
}

Result<Event> Redacted(const Event& event, const Cleaned& cleaned, std::string_view tool,
                       bool keep_salt) {
  fb::EventT fields;
  event->UnPackTo(&fields);
  const Hash digest = log::PayloadDigest(fields);
  fields.payload_digest = std::make_unique<fb::Sha256>(digest);
  const Random128 salt = Random();
  if (!keep_salt) fields.salt = std::make_unique<fb::Salt>(salt);
  fields.data = cleaned.data;
  fields.meta = cleaned.meta;
  fields.kept = projector::KeptOf(event, tool);
  const Event redacted = Event::Pack(fields);

  Result<projector::Draft> again = Redraft(redacted);
  if (!again) return Fail(again);
  again->event.step = fields.step;
  again->event.key = fields.key;
  if (Event::Pack(again->event).bytes() == redacted.bytes()) return redacted;
  return Fail(Code::kInvalid, "the run's rules depend on that text");
}

Result<projector::Draft> Redraft(const Event& event) {
  const Result<std::string> data = json::Parse(event.data().text());
  auto draft = data ? projector::MakeDraft(std::string(event.id()), std::string(event.type()),
                                           json::Value(*data), event.meta())
                    : Fail(data);
  if (!draft) return draft;
  fb::EventT& made = draft->event;
  log::CopyHeader(event, made);
  made.salt = std::make_unique<fb::Salt>(*event->salt());
  if (event.redacted()) {
    made.payload_digest = std::make_unique<fb::Sha256>(*event->payload_digest());
    made.kept = Text(event->kept());
    projector::TakeKept(*draft);
  }
  return draft;
}

}  // namespace oncelog::service
