#include "tools/sinks/spans.h"

#include <boost/algorithm/string/case_conv.hpp>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "base/bytes.h"
#include "base/hash.h"

namespace oncelog::sinks {
namespace {

using Message = protozero::pbf_writer;

namespace span_field {
enum : std::uint8_t {
  kTrace = 1,
  kId,
  kParent = 4,
  kName,
  kKind,
  kStart,
  kEnd,
  kAttribute,
  kStatus = 15
};
}
namespace value_field {
enum : std::uint8_t { kString = 1, kInteger = 3, kDouble, kArray };
}
constexpr int kInternalKind = 1, kClientKind = 3, kErrorStatus = 2;

// A KeyValue, whose AnyValue `fill` writes.
template <class Fill>
void AddPair(Message& parent, protozero::pbf_tag_type field, const std::string& key, Fill fill) {
  Message pair(parent, field);
  pair.add_string(1, key);
  Message value(pair, 2);
  fill(value);
}

std::string SpanId(json::Value life, std::string_view kind, std::string_view name = "") {
  const Hash hash = Hasher().Text(life.String()).Text(kind).Text(name).Finish();
  return std::string(AsText(hash).substr(0, 8));
}

std::uint64_t Nanoseconds(json::Value time) {
  constexpr std::uint64_t kPerMs = 1'000'000;
  return kPerMs * std::clamp<Millis>(ParseTime(time.String()).value_or(0), 0, UINT64_MAX / kPerMs);
}

std::string ProviderOf(const json::Object& row) {
  if (const json::Value label = row["labels"]["provider"]) return label.String();
  constexpr std::pair<std::string_view, std::string_view> kMakers[] = {
      {"claude", "anthropic"},  {"gpt", "openai"},         {"codex", "openai"},
      {"gemini", "gcp.gemini"}, {"mistral", "mistral_ai"}, {"deepseek", "deepseek"},
      {"grok", "x_ai"}};
  const std::string model = boost::to_lower_copy(row["model"].String());
  for (const auto& [word, maker] : kMakers) {
    if (model.find(word) != std::string::npos) return std::string(maker);
  }
  return "unknown";
}

class SpanMaker {
 public:
  explicit SpanMaker(const json::Object& row) : row_(row) {}

  std::string Make(const Attributes& more) {
    std::array<std::uint8_t, 16> trace{};
    ParseHex(row_["root_life"].String(), trace);
    span_.add_bytes(span_field::kTrace, std::string(AsText(trace)));
    span_.add_fixed64(span_field::kStart, Nanoseconds(row_["started_at"]));
    span_.add_fixed64(span_field::kEnd, Nanoseconds(row_["at"]));
    if (row_["table"].is("turns")) AddTurn();
    if (row_["table"].is("calls")) AddCall();
    if (row_["table"].is("runs")) AddRun();
    Copy("gen_ai.conversation.id", "run");
    Copy("oncelog.seq", "seq");
    Copy("oncelog.outcome", "outcome");
    const json::Object labels(row_["labels"]);
    for (const auto& [name, value] : labels.members())
      AddText("oncelog.label." + name.String(), value.String());
    for (const auto& [key, text] : more) AddText(key, text);
    return std::move(bytes_);
  }

 private:
  void AddTurn() {
    Head("chat", row_["model"], kClientKind, SpanId(row_["life"], "turn", row_["seq"].text()),
         SpanId(row_["life"], "run"));
    AddModel();
    if (row_["stop"]) {
      AddPair(span_, span_field::kAttribute, "gen_ai.response.finish_reasons", [&](Message& value) {
        Message array(value, value_field::kArray);
        Message(array, 1).add_string(value_field::kString, FinishReason(row_["stop"]));
      });
    }
    std::int64_t input = 0;
    for (const char* column : {"input", "cache_read", "cache_write"})
      input += row_[column].Integer().value_or(0);
    AddInteger("gen_ai.usage.input_tokens", input);
    Copy("gen_ai.usage.output_tokens", "output");
    Copy("gen_ai.usage.cache_read.input_tokens", "cache_read");
    Copy("gen_ai.usage.cache_write.input_tokens", "cache_write");
    if (const std::optional<double> cost = row_["cost_usd"].Number()) {
      AddPair(span_, span_field::kAttribute, "oncelog.cost_usd", [dollars = *cost](Message& value) {
        value.add_double(value_field::kDouble, dollars);
      });
    }
    Copy("oncelog.pricing", "pricing");
    Copy("oncelog.purpose", "purpose");
    if (row_["stop"].is("error")) AddError(row_["stop"]);
  }

  void AddCall() {
    // A child must be able to name its parent's call. Any other may close twice.
    const std::string id =
        row_["child"] ? SpanId(row_["life"], "call", row_["call"].String())
                      : SpanId(row_["life"], "close",
                               fmt::format("{} {}", row_["step"].text(), row_["seq"].text()));
    Head("execute_tool", row_["tool"], kInternalKind, id, SpanId(row_["life"], "run"));
    Copy("gen_ai.tool.name", "tool");
    Copy("gen_ai.tool.call.id", "call");
    Copy("oncelog.kind", "kind");
    Copy("oncelog.attempts", "attempts");
    Copy("oncelog.doubt_ms", "doubt_ms");
    if (row_["outcome"].is("failed") || row_["outcome"].is("abandoned")) AddError(row_["outcome"]);
  }

  void AddRun() {
    Head("invoke_agent", {}, kInternalKind, SpanId(row_["life"], "run"),
         row_["parent_life"] ? SpanId(row_["parent_life"], "call", row_["parent_call"].String())
                             : "");
    AddModel();
    if (row_["outcome"].is("failed")) AddError(row_["outcome"]);
  }

  void Head(const std::string& operation, json::Value subject, int kind, const std::string& id,
            const std::string& parent) {
    span_.add_bytes(span_field::kId, id);
    if (!parent.empty()) span_.add_bytes(span_field::kParent, parent);
    span_.add_string(span_field::kName, subject ? operation + ' ' + subject.String() : operation);
    span_.add_enum(span_field::kKind, kind);
    AddText("gen_ai.operation.name", operation);
  }

  void AddModel() {
    AddText("gen_ai.provider.name", ProviderOf(row_));
    Copy("gen_ai.request.model", "model");
  }

  void AddError(json::Value type) {
    AddText("error.type", type.String());
    Message(span_, span_field::kStatus).add_enum(3, kErrorStatus);
  }

  void Copy(const std::string& key, std::string_view column) {
    const json::Value value = row_[column];
    if (value.is_string()) AddText(key, value.String());
    if (const auto number = value.Integer()) AddInteger(key, *number);
  }

  void AddText(const std::string& key, const std::string& text) {
    AddPair(span_, span_field::kAttribute, key,
            [&](Message& value) { value.add_string(value_field::kString, text); });
  }

  void AddInteger(const std::string& key, std::int64_t number) {
    AddPair(span_, span_field::kAttribute, key,
            [&](Message& value) { value.add_int64(value_field::kInteger, number); });
  }

  const json::Object& row_;
  std::string bytes_;
  Message span_{bytes_};
};

}  // namespace

std::string SpanOf(const json::Object& row, const Attributes& more) {
  return SpanMaker(row).Make(more);
}

std::string ExportRequest(const Attributes& resource, std::span<const std::string> spans) {
  std::string bytes;
  {
    Message request(bytes);
    Message resource_spans(request, 1);
    {
      Message attributes(resource_spans, 1);
      for (const auto& pair : resource) {
        AddPair(attributes, 1, pair.first,
                [&](Message& value) { value.add_string(value_field::kString, pair.second); });
      }
    }
    Message scope_spans(resource_spans, 2);
    Message(scope_spans, 1).add_string(1, "oncelog");
    for (const std::string& span : spans) scope_spans.add_message(2, span);
  }
  return bytes;
}

std::optional<Verdict> VerdictOf(std::string_view body) try {
  using protozero::pbf_wire_type;
  Verdict verdict;
  protozero::pbf_reader reply(body.data(), body.size());
  if (!reply.next(1, pbf_wire_type::length_delimited)) return verdict;
  const protozero::pbf_reader partial = reply.get_message();
  if (auto count = partial; count.next(1, pbf_wire_type::varint))
    verdict.rejected = count.get_int64();
  if (auto text = partial; text.next(2, pbf_wire_type::length_delimited))
    verdict.message = text.get_string();
  return verdict;
} catch (const protozero::exception&) {
  return std::nullopt;
}

std::string FinishReason(json::Value stop) {
  if (stop.is("end")) return "stop";
  return stop.is("tools") ? "tool_call" : stop.String();
}

}  // namespace oncelog::sinks
