#include "formats/response.h"

#include "formats/provider.h"

namespace oncelog::formats {
namespace {

// Leaves room for ".call1000.cancelled".
constexpr std::size_t kResponseIdBytesMax = kIdBytesMax - 20;

}  // namespace

Result<std::vector<NewEvent>> ExpandResponse(const std::string& id, json::Value data) {
  if (id.size() > kResponseIdBytesMax) {
    return Fail(Code::kInvalid, "the id of a model.response may have at most {} bytes",
                kResponseIdBytesMax);
  }
  Fields fields(data, "data");
  const auto format = fields.Word("format", Fields::kRequired, ProviderNames());
  Fields response(fields, fields.Object("response", Fields::kRequired), "response");
  Reply reply;
  if (format) FindProvider(ProviderNames()[*format])->read(response, reply);
  if (!fields.status()) return Fail(fields.status());

  std::vector<NewEvent> events;
  std::size_t outputs = 0;
  std::size_t calls = 0;
  for (Reply::Piece& piece : reply.pieces) {
    if (piece.intent.empty()) {
      events.push_back({fmt::format("{}.output{}", id, ++outputs), "model.output", piece.Output()});
      continue;
    }
    if (calls == kOpenCallsMax)
      return Fail(Code::kTooManyCalls, "it has more than {} calls", kOpenCallsMax);
    const std::string call = fmt::format("{}.call{}", id, ++calls);
    events.push_back({call, "tool.intent", std::move(piece.intent)});
    if (piece.broken.empty()) continue;
    events.push_back({call + ".cancelled", "tool.settled",
                      json::ObjectOf("call", call, "attempt", 0, "outcome", "cancelled", "reason",
                                     piece.broken)});
  }

  const Reply::Usage& usage = reply.usage;
  json::Writer done;
  done.BeginObject().Field(
      "stop",
      EnumNameStop(calls > 0 && reply.stop == fb::Stop::end ? fb::Stop::tools : reply.stop));
  done.BeginObject("usage").Field("input", usage.input).Field("output", usage.output);
  done.Field("cache_read", usage.cache_read).Field("cache_write", usage.cache_write).EndObject();
  // The counts make another response under the same id a conflict, even one that only adds a call.
  done.Optional("model", reply.model).Field("outputs", outputs).Field("calls", calls);
  for (const auto& [name, value] : fields.all().members()) {
    const bool ours = name.is("stop") || name.is("usage") || name.is("outputs") || name.is("calls");
    if (!name.is("response") && !ours) done.Add(name).Add(value);
  }
  events.push_back({id, "model.done", done.EndObject().Finish()});
  return events;
}

}  // namespace oncelog::formats
