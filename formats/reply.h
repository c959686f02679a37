#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_writer.h"
#include "schemas/event.h"

namespace oncelog::formats {

// Content blocks, as JSON. `native` is an object for one format's rendering alone, or empty.
std::string TextBlock(json::Value text, std::string_view native = "");
std::string MediaBlock(json::Value media_type, json::Value data, std::string_view native = "");
std::string OpaqueBlock(std::string_view format, json::Value block);
std::string ListOf(const std::vector<std::string>& items);
// An object less some of its members, as JSON.
std::string Without(json::Value object, std::initializer_list<std::string_view> names);
// The same, with `rest` (JSON, or empty for nothing) in place of the member that was `read`.
std::string Envelope(const json::Object& object, std::string_view read, std::string_view rest = "",
                     std::initializer_list<std::string_view> left_out = {});

// What a model said in one turn, in our words and in its order. Each provider's file fills one in.
struct Reply {
  // One event's worth: a tool.intent, or else a model.output.
  struct Piece {
    std::vector<std::string> blocks = {};
    std::string intent = {};  // Its data, if this is a call.
    std::string broken = {};  // Why that call must not run, if it must not.
  };

  // Those without a value are left out.
  using Members = std::vector<std::pair<std::string_view, json::Value>>;

  struct Call {
    json::Value name;
    json::Value provider_id = {};
    json::Value input = {};      // As a value,
    json::Value arguments = {};  // or as a string that holds JSON.
    std::string_view format = {};
    Members native = {};
    bool cut_off = false;
    std::string prefix = {};  // A namespace: the tool is PREFIX.NAME.
    Members lasting = {};     // For `native.lasting`, which goes back whatever has changed.
    bool approval = false;    // The provider asks that a person see it first.
  };

  struct Usage {
    std::int64_t input = 0;  // Without the cached tokens.
    std::int64_t output = 0;
    std::int64_t cache_read = 0;
    std::int64_t cache_write = 0;
    // The parts of those that have prices of their own, and searches.
    std::int64_t cache_write_1h = 0;
    std::int64_t input_audio = 0;
    std::int64_t cache_read_audio = 0;
    std::int64_t output_audio = 0;
    std::int64_t output_image = 0;
    std::int64_t web_searches = 0;

    // As the field `usage`, with any `terms` of service.
    void Write(json::Writer& out, const Members& terms = {}) const;
  };

  // Tokens that were spent for the response, and are not in its usage.
  struct SideUsage {
    std::string_view purpose;
    json::Value model;
    Usage usage;
  };

  // Blocks in a row make one model.output.
  void Add(std::string block);
  void Add(const Call& call);
  // One that is `lasting` goes back even after the messages or tools before it have changed.
  void AddOpaque(std::string_view format, json::Value block, bool lasting);
  // Notes a term of service that changes the price, unless it is the usual one.
  void AddTerm(std::string_view name, json::Value word);
  bool HasCalls() const;
  // The provider did not bring the response to its end. `reason` and `error` are its own words.
  void Unfinished(fb::Stop how, json::Value reason, json::Value error = {});

  // Reads only what any provider can be sent. Histories are read so, as the first release read all.
  bool portable = true;
  std::vector<Piece> pieces;
  fb::Stop stop = fb::Stop::end;
  bool unfinished = false;
  json::Value provider_stop;
  json::Value provider_error;
  Usage usage;
  Members terms;
  std::vector<SideUsage> side_usage;
  std::optional<double> cost_usd;
  json::Value model;
  std::string envelope;  // The response, less what the pieces hold.
};

// A count of tokens; 0 where there is none.
std::int64_t Tokens(json::Value count);

// What a gateway such as OpenRouter says that the response cost, if it does.
std::optional<double> ReportedCost(json::Value usage);

// Whether `word` is one of those strings.
bool IsOneOf(json::Value word, std::initializer_list<std::string_view> words);

// Each adds one part of a provider's response to `reply`. History files hold these parts too.
void ReadAnthropicBlock(json::Value block, Reply& reply);
Reply::Usage ReadAnthropicUsage(json::Value usage, std::int64_t (*tokens)(json::Value) = Tokens);
void ReadChatMessage(json::Value message, Reply& reply, bool cut_off = false);
void ReadResponsesItem(json::Value item, Reply& reply);

}  // namespace oncelog::formats
