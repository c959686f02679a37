#include "formats/response.h"

#include <array>
#include <ranges>

#include "base/text.h"
#include "formats/provider.h"

namespace oncelog::formats {
namespace {

// Leaves room for ".call1000.cancelled".
constexpr std::size_t kResponseIdBytesMax = kIdBytesMax - 20;

constexpr std::string_view kAskAgain =
    "(Your reply was cut off at the token limit. Give the whole answer again, more briefly.)";
constexpr std::string_view kStoppedNotice =
    R"json("\n\n(The provider stopped this reply before its end.)")json";

constexpr std::array kProviders = {&kAnthropicProvider, &kChatProvider, &kResponsesProvider,
                                   &kGeminiProvider};

// Why no call of this response may run. Empty if they may.
std::string_view WhyVoid(const Reply& reply) {
  if (reply.stop == fb::Stop::refusal) return "its response was refused";
  if (reply.stop == fb::Stop::error) return "its response failed, or did not arrive whole";
  return reply.unfinished ? "its response was cut off" : "";
}

std::string DoneOf(const Reply& reply, const json::Object& given, std::size_t outputs,
                   std::size_t calls) {
  json::Writer done;
  done.BeginObject().Field(
      "stop",
      EnumNameStop(calls > 0 && reply.stop == fb::Stop::end ? fb::Stop::tools : reply.stop));
  if (reply.unfinished) {
    done.Field("provider_stop", reply.provider_stop);
    done.Optional("provider_error", reply.provider_error);
  }
  reply.usage.Write(done, reply.terms);
  // The counts make another response under the same id a conflict, even one that only adds a call.
  done.Optional("model", reply.model).Field("outputs", outputs).Field("calls", calls);
  const bool tells_cost = reply.cost_usd && !given["cost_usd"];
  if (tells_cost) done.Field("cost_usd", reply.cost_usd);
  for (const auto& [name, value] : given.members()) {
    const bool ours = IsOneOf(name, {"response", "stop", "usage", "outputs", "calls"}) ||
                      (reply.unfinished && IsOneOf(name, {"provider_stop", "provider_error"})) ||
                      (name.is("cost_usd") && tells_cost) ||
                      (name.is("model") && reply.model && !reply.portable);
    if (!ours) done.Add(name).Add(value);
  }
  if (!reply.portable) done.Field("response", json::Value(reply.envelope));
  return done.EndObject().Finish();
}

std::string SideUsageOf(const Reply::SideUsage& side, const Reply& reply,
                        const json::Object& given) {
  json::Writer out;
  const json::Value own = reply.model ? reply.model : given["model"];
  out.BeginObject().Optional("model", side.model ? side.model : own).Field("for", side.purpose);
  side.usage.Write(out, reply.terms);
  // A cost that was stated is that of the whole response.
  if (reply.cost_usd || given["cost_usd"]) out.Field("cost_usd", 0);
  return out.EndObject().Finish();
}

void KeepPlainUsage(Reply& reply) {
  const Reply::Usage all = reply.usage;
  reply.usage = {all.input, all.output, all.cache_read, all.cache_write};
  reply.terms.clear();
  reply.side_usage.clear();
  reply.cost_usd.reset();
}

}  // namespace

const std::vector<std::string_view>& ProviderNames() {
  static const auto kEach =
      std::views::transform(kProviders, [](auto* one) { return one->dialect.format; });
  static const std::vector<std::string_view> kNames(kEach.begin(), kEach.end());
  return kNames;
}

const Provider* FindProvider(std::string_view format) {
  for (const Provider* provider : kProviders) {
    if (provider->dialect.format == format) return provider;
  }
  return nullptr;
}

Result<std::vector<NewEvent>> ExpandResponse(const std::string& id, json::Value data,
                                             bool portable) {
  if (id.size() > kResponseIdBytesMax) {
    return Fail(Code::kInvalid, "the id of a model.response may have at most {} bytes",
                kResponseIdBytesMax);
  }
  Fields fields(data, "data");
  const auto format = fields.Word("format", Fields::kRequired, ProviderNames());
  Fields response(fields, fields.Object("response", Fields::kRequired), "response");
  Reply reply;
  reply.portable = portable;
  if (format) kProviders.at(*format)->read(response, reply);
  if (!fields.status()) {
    const json::Value error = response.all()["error"];
    if (!error) return Fail(fields.status());
    return Fail(Code::kInvalid, "data.response is no response, but the provider's error: {}",
                Printable(error.text(), 1000));
  }
  if (portable) KeepPlainUsage(reply);
  const bool half_said = reply.unfinished && !reply.HasCalls();
  if (half_said && reply.stop == fb::Stop::refusal && !reply.pieces.empty())
    reply.Add(TextBlock(json::Value(kStoppedNotice)));

  std::vector<NewEvent> events;
  std::size_t outputs = 0;
  std::size_t calls = 0;
  for (Reply::Piece& piece : reply.pieces) {
    if (piece.intent.empty()) {
      events.push_back({fmt::format("{}.output{}", id, ++outputs), "model.output",
                        json::ObjectOf("content", json::Value(ListOf(piece.blocks)))});
      continue;
    }
    if (calls == kOpenCallsMax)
      return Fail(Code::kTooManyCalls, "it has more than {} calls", kOpenCallsMax);
    const std::string call = fmt::format("{}.call{}", id, ++calls);
    events.push_back({call, "tool.intent", std::move(piece.intent)});
    if (piece.broken.empty()) piece.broken = WhyVoid(reply);
    if (piece.broken.empty()) continue;
    events.push_back({call + ".cancelled", "tool.settled",
                      json::ObjectOf("call", call, "attempt", 0, "outcome", "cancelled", "reason",
                                     piece.broken)});
  }

  for (std::size_t sides = 0; const Reply::SideUsage& side : reply.side_usage) {
    events.push_back({fmt::format("{}.usage{}", id, ++sides), "model.usage",
                      SideUsageOf(side, reply, fields.all())});
  }
  events.push_back({id, "model.done", DoneOf(reply, fields.all(), outputs, calls)});
  if (half_said && reply.stop == fb::Stop::length && !data["silent"].is_true()) {
    events.push_back(
        {id + ".again", "user.message", json::ObjectOf("content", kAskAgain, "author", "oncelog")});
  }
  return events;
}

}  // namespace oncelog::formats
