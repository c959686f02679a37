#include "service/features/secrets/rewriting.h"

#include "base/json_writer.h"
#include "base/random.h"
#include "log/chain.h"
#include "projector/redaction.h"

namespace oncelog::service {
namespace {

// Besides content, the members of an event's data that only people, models and tools read.
constexpr auto kTextMembers = std::to_array<std::string_view>(
    {"author", "env", "error", "input", "once", "reason", "text", "title", "value"});

void AddIfHolder(json::Value token, const Finder& finder, std::vector<Holder>& holders,
                 std::string_view name = "") {
  // Some credentials are known by what they follow.
  const bool telling = name.find("uthorization") != std::string::npos || name.ends_with("ey\"") ||
                       name.ends_with("EY\"");
  const std::size_t lead = telling ? name.size() + 1 : 0;
  std::string text = token.is_string() ? token.String() : std::string(token.text());
  std::vector<Secret> secrets = SecretsIn(text, finder);
  if (secrets.empty() && telling) {
    for (const Secret& secret : SecretsIn(std::string(name) + ':' + text, finder)) {
      if (secret.begin >= lead)
        secrets.push_back({secret.begin - lead, secret.end - lead, secret.kind});
    }
  }
  if (!secrets.empty()) holders.push_back({token.text(), std::move(text), std::move(secrets)});
}

void FindInside(json::Value value, const Finder& finder, std::vector<Holder>& holders,
                std::string_view name = "") {
  if (!value.is_object() && !value.is_array()) {
    if (value && !value.is_bool()) AddIfHolder(value, finder, holders, name);
    return;
  }
  value.ForEach([&](json::Value member, json::Value item) {
    if (value.is_object()) AddIfHolder(member, finder, holders);
    FindInside(item, finder, holders, member.text());
    return true;
  });
}

// Walks an event's payload, and tells its text from its structure and from what rules read.
class Cleaner {
 public:
  Cleaner(const Finder& finder, Cleaned& cleaned) : finder_(finder), cleaned_(cleaned) {}

  std::vector<Holder> InData(json::Value data) {
    ForEachMember(data, [&](const std::string& name, json::Value value) {
      if (name == "content" || name == "summary") return InContent(value);
      if (name == "native") return InTagged(value);
      if (name == "agent") return InAgent(value);
      std::ranges::count(kTextMembers, name) > 0 ? InText(value) : InFixed(name, value);
    });
    return Take();
  }

  std::vector<Holder> InOwnData(json::Value data) {
    InText(data);
    return Take();
  }

  std::vector<Holder> InMeta(json::Value meta) {
    ForEachMember(meta, [&](const std::string& name, json::Value value) {
      name == "at" || name == "source_id" || name == "use_id" ? InFixed(name, value)
                                                              : InText(value);
    });
    return Take();
  }

 private:
  static void ForEachMember(json::Value object,
                            const std::function<void(const std::string&, json::Value)>& visit) {
    object.ForEach([&](json::Value name, json::Value value) {
      visit(name.String(), value);
      return true;
    });
  }

  void InText(json::Value value) { FindInside(value, finder_, holders_); }

  void InFixed(const std::string& name, json::Value value) {
    std::vector<Holder> held;
    FindHolders(value, finder_, held);
    if (!held.empty()) cleaned_.left = name;
  }

  void InContent(json::Value content) {
    if (!content.is_array()) return InText(content);
    for (const json::Value block : content.Items()) InTagged(block);
  }

  // A block, or a `native`. What matches in the base64 of an image is chance.
  void InTagged(json::Value tagged) {
    if (!tagged.is_object()) return InText(tagged);
    const bool media = tagged["type"].is("media");
    ForEachMember(tagged, [&](const std::string& name, json::Value value) {
      if (name == "type" || name == "format" || name == "media_type" || (media && name == "data"))
        return;
      name == "native" ? InTagged(value) : InText(value);
    });
  }

  void InAgent(json::Value agent) {
    ForEachMember(agent, [&](const std::string& name, json::Value value) {
      if (name == "model") return InFixed(name, value);
      if (name != "tools") return name == "system" ? InContent(value) : InText(value);
      for (const json::Value tool : value.Items()) {
        ForEachMember(tool, [&](const std::string& member, json::Value stated) {
          if (member == "name" || member == "repeat") return InFixed("tools", stated);
          if (stated.is_string() || stated.is_object() || stated.is_array())
            member == "native" ? InTagged(stated) : InText(stated);
        });
      }
    });
  }

  std::vector<Holder> Take() {
    for (const Holder& holder : holders_) cleaned_.count += holder.secrets.size();
    return std::exchange(holders_, {});
  }

  const Finder& finder_;
  Cleaned& cleaned_;
  std::vector<Holder> holders_;
};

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
  Cleaned cleaned;
  Cleaner cleaner(finder, cleaned);
  const auto in_data = kind == fb::Kind::x ? cleaner.InOwnData(data) : cleaner.InData(data);
  const std::vector<Holder> in_meta = cleaner.InMeta(meta);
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
