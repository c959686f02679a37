#pragma once

#include "projector/draft.h"
#include "secrets/finders.h"

// Taking secrets out of JSON and out of events. All else keeps its spelling.
namespace oncelog::service {

// A name, a string or a number that holds secrets.
struct Holder {
  std::string_view token;  // Within the JSON.
  std::string text;
  std::vector<Secret> secrets;
};
// Adds those within `value`, in order. A number counts only inside an object or a list.
void FindHolders(json::Value value, const Finder& finder, std::vector<Holder>& holders);
// The JSON that they lie in, with the mark in place of each secret.
std::string WithoutSecrets(std::string_view text, const std::vector<Holder>& holders);

struct Cleaned {
  std::string data = {};  // Both are empty unless `count` is above 0.
  std::string meta = {};
  std::size_t count = 0;
  std::string left = {};  // A member that holds a secret, and that rules or sums depend on.
};
Cleaned Clean(fb::Kind kind, json::Value data, json::Value meta, const Finder& finder);

// What takes an event's place, with the same hash. A new salt keeps the old digest from confirming
// a guess. kInvalid if it would not replay alike. `tool` is that of its call.
Result<Event> Redacted(const Event& event, const Cleaned& cleaned, std::string_view tool,
                       bool keep_salt);
// A stored event with its typed fields made again from its data, but for its step and key.
Result<projector::Draft> Redraft(const Event& event);

}  // namespace oncelog::service
