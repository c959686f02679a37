#include "formats/openai_calls.h"

#include <algorithm>
#include <array>
#include <span>

#include "formats/programs.h"

namespace oncelog::formats::openai {
namespace {

// A computer's output must be an image. This one is a single pixel.
constexpr std::string_view kNoScreenshot =
    "data:image/png;base64,"
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==";

void SetAside(const Piece& call, const std::string& text, std::span<const Piece> media,
              std::vector<Piece>& aside) {
  if (text.empty() && media.empty()) return;
  aside.push_back({.text = fmt::format("(Attached to the result of {}:)", call.id)});
  if (!text.empty()) aside.push_back({.text = text});
  aside.insert(aside.end(), media.begin(), media.end());
}

void WriteContent(json::Writer& out, const Piece& /*call*/, const Outcome& outcome,
                  std::vector<Piece>& /*aside*/) {
  if (outcome.media.empty()) {
    out.Field("output", OutcomeText(outcome));
    return;
  }
  WriteInputPart(out.BeginArray("output"), {.text = OutcomeText(outcome)});
  for (const Piece& media : outcome.media) WriteInputPart(out, media);
  out.EndArray();
}

void WriteTextOutput(json::Writer& out, const Piece& call, const Outcome& outcome,
                     std::vector<Piece>& aside) {
  out.Field("output", OutcomeText(outcome));
  SetAside(call, "", outcome.media, aside);
}

void WritePatchOutput(json::Writer& out, const Piece& call, const Outcome& outcome,
                      std::vector<Piece>& aside) {
  WriteTextOutput(out.Field("status", outcome.done ? "completed" : "failed"), call, outcome, aside);
}

void WriteCommand(json::Writer& out, const json::Object& command, bool done) {
  out.BeginObject().Field("stdout", command["stdout"].String());
  out.Field("stderr", command["stderr"].String()).Name("outcome");
  const json::Object how(command["outcome"]);
  const json::Value code = how["exit_code"] ? how["exit_code"] : command["exit_code"];
  how["type"].is("timeout")
      ? out.Flat("type", "timeout")
      : out.Flat("type", "exit", "exit_code", code.Integer().value_or(done ? 0 : 1));
  out.EndObject();
}

void WriteShellOutput(json::Writer& out, const Piece& call, const Outcome& outcome,
                      std::vector<Piece>& aside) {
  const json::Value value(outcome.value);
  std::vector<json::Value> commands = value.is_array() ? value.Items() : std::vector{value};
  const std::string plain = json::ObjectOf(outcome.done ? "stdout" : "stderr", outcome.text);
  const auto is_command = [](json::Value one) {
    return one["stdout"].is_string() || one["stderr"].is_string();
  };
  const bool itemised = !commands.empty() && std::ranges::all_of(commands, is_command);
  if (!itemised) commands = {json::Value(plain)};
  out.Optional("max_output_length", json::Value(call.input)["max_output_length"]);
  out.BeginArray("output");
  for (const json::Value command : commands) WriteCommand(out, json::Object(command), outcome.done);
  out.EndArray();
  SetAside(call, itemised && outcome.text != outcome.value ? outcome.text : "", outcome.media,
           aside);
}

void WriteScreenshot(json::Writer& out, const Piece& call, const Outcome& outcome,
                     std::vector<Piece>& aside) {
  std::vector<Piece> rest = outcome.media;
  std::string url(kNoScreenshot);
  const auto last = std::find_if(rest.rbegin(), rest.rend(), [](const Piece& media) {
    return IsCommonImage(media.media_type);
  });
  if (last != rest.rend()) {
    url = DataUrl(*last);
    rest.erase(std::prev(last.base()));
  }
  out.Name("output").Flat("type", "computer_screenshot", "image_url", url);
  out.Optional("acknowledged_safety_checks", json::Value(call.input)["pending_safety_checks"]);
  const bool silent = outcome.done && outcome.text == kMediaOnly;
  SetAside(call, silent ? "" : OutcomeText(outcome), rest, aside);
}

void WriteFoundTools(json::Writer& out, const Piece& call, const Outcome& outcome,
                     std::vector<Piece>& aside) {
  const json::Value tools(outcome.value);
  const bool found = outcome.done && tools.is_array();
  out.Field("execution", "client", "status", "completed");
  out.Field("tools", found ? tools : json::Value("[]"));
  SetAside(call, found ? "" : OutcomeText(outcome), outcome.media, aside);
}

void WriteApproval(json::Writer& out, const Piece& /*call*/, const Outcome& outcome,
                   std::vector<Piece>& /*aside*/) {
  const bool approve = outcome.done && outcome.value == "true";
  out.Field("approve", approve).Field("reason", json::OnlyIf(!approve, outcome.text));
}

struct CallKind {
  std::string_view type;
  std::string_view output_type;
  decltype(&WriteContent) write_output;
  std::string_view input;      // The member that holds it. A computer's is in several.
  std::string_view tool = {};  // As JSON, if the item names none.
};

constexpr auto kCallKinds = std::to_array<CallKind>({
    {"function_call", "function_call_output", WriteContent, "arguments"},
    {"custom_tool_call", "custom_tool_call_output", WriteContent, "input"},
    {"apply_patch_call", "apply_patch_call_output", WritePatchOutput, "operation",
     R"("apply_patch")"},
    {"shell_call", "shell_call_output", WriteShellOutput, "action", R"("shell")"},
    {"local_shell_call", "local_shell_call_output", WriteTextOutput, "action", R"("local_shell")"},
    {"computer_call", "computer_call_output", WriteScreenshot, "", R"("computer")"},
    {"tool_search_call", "tool_search_output", WriteFoundTools, "arguments", R"("tool_search")"},
    {"mcp_approval_request", "mcp_approval_response", WriteApproval, "arguments"},
});

const CallKind* FindKind(json::Value type) {
  for (const CallKind& kind : kCallKinds) {
    if (type.is(kind.type)) return &kind;
  }
  return nullptr;
}

const CallKind& KindOf(const Piece& call) {
  const CallKind* kind = FindKind(json::Value(call.lasting)["type"]);
  return kind != nullptr ? *kind : kCallKinds.front();
}

bool RunsAtTheProvider(const json::Object& item) {
  if (item["type"].is("tool_search_call")) return !item["execution"].is("client");
  const json::Value environment = item["environment"]["type"];
  return environment && !environment.is("local");
}

// What comes before the tool's name in an intent, or nothing.
std::string PrefixOf(const json::Object& item) {
  if (item["type"].is("mcp_approval_request")) return "mcp." + item["server_label"].String();
  // A tool outside any namespace may come with its own name as one, or with the default's.
  const json::Value space = item["namespace"];
  return IsOneOf(space, {"functions", item["name"].String()}) ? "" : space.String();
}

}  // namespace

bool ReadCall(const json::Object& item, Reply& reply) {
  const json::Value type = item["type"];
  const CallKind* kind = FindKind(type);
  if (kind == nullptr || RunsAtTheProvider(item)) return false;
  if (reply.portable && !IsOneOf(type, {"function_call", "custom_tool_call"})) return false;
  Reply::Call call{
      .name = item["name"],
      .provider_id = item[type.is("mcp_approval_request") ? "id" : "call_id"],
      .input = item["input"],
      .arguments = item["arguments"],
      .format = kResponses,
      .native = {{"id", item["id"]}},
      .cut_off = IsOneOf(item["status"], {"incomplete", "in_progress"}),
      .prefix = PrefixOf(item),
      .lasting = {{"type", type.is("function_call") ? json::Value() : type},
                  {"namespace", item["namespace"]},
                  {"server_label", item["server_label"]},
                  {"environment", item["environment"]},
                  {"caller", ProgramOf(item["caller"]).empty() ? json::Value() : item["caller"]}}};
  if (!kind->tool.empty()) {
    call.name = json::Value(kind->tool);
    call.input = item[kind->input];
  }
  json::Writer actions;
  if (type.is("computer_call")) {
    const json::Value checks = item["pending_safety_checks"];
    call.approval = !checks.Items().empty();
    actions.BeginObject().Optional("action", item["action"]).Optional("actions", item["actions"]);
    actions.Field("pending_safety_checks", json::OnlyIf(call.approval, checks)).EndObject();
  }
  const std::string input = actions.Finish();
  if (!input.empty()) call.input = json::Value(input);
  reply.Add(call);
  return true;
}

bool FitsItsKind(const Piece& call, const Outcome& outcome) {
  const std::string_view type = KindOf(call).type;
  if (type == "custom_tool_call") return json::Value(call.input)["input"].is_string();
  if (type == "mcp_approval_request") return call.own_id;
  // The output would have to acknowledge safety checks that nobody accepted.
  return type != "computer_call" || outcome.done ||
         !json::Value(call.input)["pending_safety_checks"];
}

bool NeedsItsId(json::Value type) {
  return IsOneOf(type, {"computer_call", "local_shell_call", "mcp_approval_request"});
}

void WriteCall(json::Writer& out, const Piece& call) {
  const CallKind& kind = KindOf(call);
  const json::Value input(call.input);
  out.Field("type", kind.type);
  if (kind.type == "mcp_approval_request") {
    out.Field("id", call.id);
  } else {
    out.Optional("id", json::Value(call.native)["id"].String()).Field("call_id", call.id);
  }
  if (kind.type == "custom_tool_call") {
    out.Field("name", call.name, "input", input["input"]);
  } else if (kind.tool.empty()) {
    out.Field("name", call.name, "arguments", call.arguments);
  } else if (kind.type == "computer_call") {
    const json::Value checks = input["pending_safety_checks"];
    out.Optional("action", input["action"]).Optional("actions", input["actions"]);
    out.Field("pending_safety_checks", checks ? checks : json::Value("[]"));
  } else {
    out.Field(kind.input, input);
  }
  if (!kind.tool.empty()) out.Field("status", "completed");
  if (kind.type == "tool_search_call") out.Field("execution", "client");
  const json::Object lasting{json::Value(call.lasting)};
  for (const char* name : {"namespace", "server_label", "environment", "caller"})
    out.Optional(name, lasting[name]);
}

void WriteOutput(json::Writer& out, const Piece& call, const Outcome& outcome,
                 std::vector<Piece>& aside) {
  const CallKind& kind = KindOf(call);
  out.Field("type", kind.output_type);
  out.Field(kind.type == "mcp_approval_request" ? "approval_request_id" : "call_id", call.id);
  kind.write_output(out, call, outcome, aside);
  out.Optional("caller", json::Value(call.lasting)["caller"]);
}

void WriteInputPart(json::Writer& out, const Piece& piece) {
  if (piece.kind == Piece::Kind::kOpaque) {
    out.Add(json::Value(piece.block));
  } else if (piece.kind == Piece::Kind::kText) {
    out.Flat("type", "input_text", "text", piece.text);
  } else if (piece.media_type == kPdf) {
    out.Flat("type", "input_file", "filename", "document.pdf", "file_data", DataUrl(piece));
  } else {
    out.Flat("type", "input_image", "image_url", DataUrl(piece), "detail", "auto");
  }
}

}  // namespace oncelog::formats::openai
