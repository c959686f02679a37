#pragma once

#include <string_view>

#include "base/fields.h"
#include "base/json_writer.h"
#include "formats/conversation.h"
#include "formats/reply.h"

namespace oncelog::formats {

// One provider's format, both ways. docs/reference/formats.md lists the rules that each follows.
struct Provider {
  Dialect dialect;
  // Writes the members of a request body, less the model and its settings.
  void (*write)(json::Writer& out, const Conversation& conversation);
  // Reads a response object as it came. A fault goes to the fields' status.
  void (*read)(Fields& response, Reply& reply);
};

extern const Provider kAnthropicProvider, kChatProvider, kResponsesProvider, kGeminiProvider;

const std::vector<std::string_view>& ProviderNames();
// Null for any other name.
const Provider* FindProvider(std::string_view format);

// Writes each tool's definition: its own in this format, or else the members that `write` gives.
inline void WriteTools(json::Writer& out, const Conversation& conversation,
                       const std::function<void(const ToolDefinition&)>& write) {
  for (const ToolDefinition& tool : conversation.tools) {
    if (tool.native.empty()) {
      out.BeginObject();
      write(tool);
      out.EndObject();
    } else {
      out.Add(json::Value(tool.native));
    }
  }
}

// The fields of a tool. Each provider has a name of its own for the schema.
inline json::Writer& WriteTool(json::Writer& out, const ToolDefinition& tool,
                               std::string_view schema) {
  out.Field("name", tool.name).Optional("description", tool.description);
  return out.Field(schema, json::Value(tool.schema));
}

}  // namespace oncelog::formats
