#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "base/hash.h"
#include "base/json.h"
#include "formats/history/content.h"

namespace oncelog::history {

// Places begin with this. It changes when a file gives other events than it did in a release.
inline constexpr std::string_view kEdition = "r";

// How far earlier imports have brought a run. A place is an event's `meta.record`: how many records
// have gone into the run, and a hash of them all.
struct Progress {
  std::string last;        // The place of the last imported event; empty for a new run.
  std::string done;        // That of the last imported model.done.
  bool continued = false;  // Someone has gone on with the run since.
};

// Where one run's events go. It keeps its own failures.
class Destination {
 public:
  struct Event {
    std::string id;
    std::string_view type;
    std::string data;
    std::string meta;
  };

  virtual ~Destination() = default;
  // What follows comes from the record with this digest.
  virtual void Begin(const Hash& /*digest*/) {}
  // These must go in one batch. Some may be in the run already.
  virtual void Add(std::vector<Event> events) = 0;
  // The seq of an event, which may just have been added.
  virtual std::optional<Seq> Find(const std::string& id) = 0;
  // Says that something could not be kept as the file has it.
  virtual void Warn(std::string_view what) = 0;
};

// What a file says of a part of a response, beside its content and usage.
struct Part {
  // The same in every file that holds this part, or empty. A turn has that of its first part.
  std::string id = {};
  std::string usage_id = {};  // The same for its tokens, where they are a record of their own.
  double cost_usd = 0;
  // Its calls begin sub-agents. They go by the provider's ids, as other files know them.
  bool delegates = false;
  bool never_ran = false;  // Its calls.
  bool hookable = false;   // A hook may have recorded its calls too, under the provider's ids.
};

// Turns what a reader finds into one run's events, by the projector's rules.
//
// A file is always read from its start. Records that an earlier import has stored are replayed in
// silence, with a turn closed where that import last closed one. So wherever a file was cut or an
// import killed, the run ends with the same calls, usage and transcript. This rests on one rule:
// a turn is closed only before or after all else that a record does.
class Recorder {
 public:
  enum class Fit : std::uint8_t {
    kFits,
    kOtherHistory,  // The run holds other records. Nothing was added.
    kContinued,     // There are new records, but the run has gone on. Nothing was added.
  };

  struct Message {
    std::uint64_t record = 0;
    std::string event;
  };
  // Where a user's message stands.
  struct Mark {
    std::string event;
    Message before;
  };

  // `configured` is the data of the run's first event. `look_back` is how many messages a
  // compaction may keep. `at` dates the records before the first that has a time.
  Recorder(Destination& destination, Progress progress, std::string configured,
           std::size_t look_back, json::Value at = {});

  // What follows comes from the record with this digest and time. Returns its number, from 0.
  std::uint64_t Begin(const Hash& digest, json::Value at);
  // The file ends: closes the turn, and leaves the calls that have no result in doubt.
  void Finish();

  void Configure(json::Value model, json::Value tools);
  // Part of the system prompt before the conversation begins, and a message after that.
  void Instruct(json::Value content, std::string_view author);
  // Replaces the system prompt.
  void Prompt(json::Value content);
  // `author` is empty only for what a person typed.
  Mark User(json::Value content, std::string_view author = "");
  // Keeps a value as an x.* event. `type` must outlive the import.
  void Keep(std::string_view type, json::Value value);

  void Warn(std::string_view what) { destination_.Warn(what); }

  // Begins a turn, and goes past the calls that have no result yet.
  void Request(json::Value model);
  // Adds the reply's pieces, usage and stop to the last turn, which is reopened if need be.
  void Respond(const formats::Reply& reply, const Part& part = {});
  // Tokens that belong to no turn. `id` is as a Part's.
  void Spend(std::string_view model, const Usage& usage, std::string_view purpose,
             std::string_view id);
  // Closes the turn, if one is open.
  void Close();
  // Answers a call that has this id and no result. With no such call, `source` is kept.
  // The outcome is done, failed, or unknown for a call that was interrupted.
  void Answer(json::Value provider_id, json::Value content, fb::Outcome outcome,
              json::Value source);
  // Replaces the messages of the records before number `keep_from`.
  void Compact(json::Value summary, std::uint64_t keep_from = UINT64_MAX);
  // Takes back that message, and all that followed it.
  void Rewind(const Mark& mark);

  bool has_turn() const { return turn_.has_value(); }
  // Whether a call of the last turn has no result yet.
  bool awaits_results() const { return !calls_.empty() && calls_.back().awaited; }
  Fit fit() const { return fit_; }

 private:
  using Events = std::vector<Destination::Event>;
  struct Time {
    std::string at;
    bool guessed = true;
  };
  struct Turn {
    std::string request;
    Time time;  // Of its last piece.
    std::string id = {};
    std::string usage_id = {};
    bool shown = false;
    bool has_calls = false;
    fb::Stop stop = fb::Stop::end;
  };
  struct Call {
    std::string id;
    std::string provider_id;
    Time time;
    bool awaited = true;
    bool interrupted = false;
    bool in_doubt = false;
    bool abandoned = false;
  };

  void Enter();
  void CatchUp();
  std::string NextId();
  // Dated as the record is, unless `time` is given.
  Destination::Event Make(std::string id, std::string_view type, std::string data,
                          const Time* time = nullptr, std::string_view source_id = "",
                          std::string_view usage_id = "", std::string_view use_id = "") const;
  Destination::Event Attempt(const Call& call) const;
  void Emit(Events events);
  void Emit(Destination::Event event);
  void Emit(std::string id, std::string_view type, std::string data);
  Seq SeqOf(const std::string& id);
  std::string Bounded(json::Value value);
  void Show(Message message);
  void Intend(const std::string& intent, const Part& part);
  void Doubt(Call& call);
  void GoPast();
  void EmitAgent();

  Destination& destination_;
  const Progress progress_;
  const std::string configured_;
  const std::size_t look_back_;
  bool replaying_;
  Fit fit_ = Fit::kFits;
  bool warned_of_time_ = false;

  // The record that has begun. It takes a place only once it changes the run.
  std::uint64_t records_ = 0;
  std::optional<Hash> next_digest_;
  Time next_time_;
  std::uint64_t places_ = 0;
  Hash chain_{};
  std::string place_;
  Time time_;
  std::size_t events_here_ = 0;
  std::string last_id_;

  std::string model_;
  std::string tools_;
  std::string system_;
  std::deque<Message> messages_;  // Those shown, the latest summary's first.
  std::optional<Turn> turn_;      // The last, until a compaction.
  std::uint64_t turn_record_ = 0;
  bool open_ = false;
  bool rewound_ = false;  // Since the last request, so that any open call may be awaited again.
  Usage usage_;           // What no model.done has counted yet.
  double cost_usd_ = 0;
  std::deque<Call> calls_;  // Those with no result: the abandoned first, the awaited last.
  std::size_t open_calls_ = 0;
  std::unordered_set<std::string> delegations_;
};

}  // namespace oncelog::history
