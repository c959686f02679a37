#include "formats/history/codex_items.h"

#include <algorithm>
#include <set>

namespace oncelog::history {
namespace {

Prompt SplitCodex(std::string_view text) {
  if (BeginsWithAny(text,
                    {"<environment_context>", "<user_instructions>", "# AGENTS.md instructions",
                     "<subagent_notification>", "<turn_aborted>", "<user_shell_command>",
                     "<user_action>", "<skill>", "<hook_prompt", "<goal_context>",
                     "<codex_internal_context", "<recommended_plugins>", "<image>",
                     "<image name=", "</image>", "Warning: apply_patch was requested via",
                     "Warning: The maximum number of unified exec"}))
    return {.before = text};
  // An editor puts its open files in front.
  constexpr std::string_view kRequest = "## My request for Codex:";
  const std::size_t request = text.find(kRequest);
  if (request == std::string_view::npos) return {.typed = text};
  return {.before = text.substr(0, request + kRequest.size()),
          .typed = Trimmed(text.substr(request + kRequest.size()))};
}

// The item, with its namespace as a part of its name.
std::string WithFullName(const json::Object& item) {
  const std::string space = item["namespace"].String();
  json::Writer out;
  out.BeginObject();
  for (const auto& [name, value] : item.members()) {
    if (!name.is("name") && !name.is("namespace")) out.Add(name).Add(value);
  }
  const std::string_view joint = space.ends_with("__")        ? ""
                                 : space.starts_with("mcp__") ? "__"
                                                              : ".";
  return out.Field("name", fmt::format("{}{}{}", space, joint, item["name"].String()))
      .EndObject()
      .Finish();
}

}  // namespace

const Voice kCodexVoice = {kCodexName, SplitCodex};

fb::Outcome CodexOutcome(std::string_view output) {
  if (output.starts_with(R"({"output")")) {
    const std::string parsed = json::Parse(output).value_or("");
    return FailedIf(json::Value(parsed)["metadata"]["exit_code"].Integer().value_or(0) != 0);
  }
  // What follows is the command's own, and may say anything.
  const std::string head = fmt::format("\n{}\n", output.substr(0, output.find("\nOutput:")));
  if (output == "aborted" || output.starts_with("aborted by user") ||
      output.starts_with("Script terminated") ||
      (output.starts_with("Wall time: ") && head.ends_with("\naborted by user\n")))
    return fb::Outcome::unknown;
  if (BeginsWithAny(output, {"Exit code: ", "Chunk ID: ", "Command: ", "Wall time: "})) {
    for (const std::string_view says : {"\nExit code: ", "\nProcess exited with code "}) {
      if (const std::string_view code = Enclosed(head, says, "\n"); !code.empty())
        return FailedIf(code != "0");
    }
  }
  return FailedIf(BeginsWithAny(output, {"Script failed",
                                         "apply_patch verification failed",
                                         "apply_patch handler received",
                                         "exec_command failed",
                                         "write_stdin failed",
                                         "unified exec failed",
                                         "collab spawn failed",
                                         "collab tool failed",
                                         "failed to parse function arguments",
                                         "failed in sandbox",
                                         "execution error:",
                                         "command timed out",
                                         "exec command rejected",
                                         "patch rejected",
                                         "approval policy is",
                                         "unsupported call:",
                                         "unsupported custom tool call:",
                                         "tool call error:",
                                         "tool call failed",
                                         "unable to locate image",
                                         "user rejected MCP",
                                         "user cancelled MCP"}));
}

json::Value CodexFailedCall(const json::Object& event) {
  const json::Object item(event["item"]);
  if (IsOneOf(item["status"], {"failed", "declined"})) return item["id"];
  const bool failed = IsOneOf(event["status"], {"failed", "declined"}) ||
                      event["success"].text() == "false" || event["result"]["Err"] ||
                      event["result"]["Ok"]["isError"].is_true();
  return failed ? event["call_id"] : json::Value();
}

bool ReadCodexOutput(json::Value value, formats::Reply& reply) {
  const json::Object item(value);
  const json::Value type = item["type"];
  const bool search = type.is("tool_search_call") && item["execution"].is("client");
  if (search || type.is("local_shell_call")) {
    reply.Add({.name = json::Value(search ? R"("tool_search")" : R"("local_shell")"),
               .provider_id = item[item["call_id"] ? "call_id" : "id"],
               .input = item[search ? "arguments" : "action"],
               .format = kCodexApi});
  } else if (!IsOneOf(type, {"message", "reasoning", "function_call", "custom_tool_call"})) {
    return false;
  } else if (item["namespace"].is_string() && !IsOneOf(item["namespace"], {"", "functions"})) {
    formats::ReadResponsesItem(json::Value(WithFullName(item)), reply);
  } else {
    formats::ReadResponsesItem(value, reply);
  }
  return true;
}

Usage CodexUsage(json::Value usage) {
  const json::Object counts(usage);
  return LessCached({TokensOf(counts["input_tokens"]), TokensOf(counts["output_tokens"]),
                     TokensOf(counts["cached_input_tokens"]),
                     TokensOf(counts["cache_write_input_tokens"])});
}

std::string CodexSummary(const json::Object& compacted) {
  std::string summary;
  std::vector<std::string> blocks;
  for (const json::Value value : compacted["replacement_history"].Items()) {
    const json::Object item(value);
    const std::string text = PlainText(item["content"]);
    if (!text.empty()) summary += fmt::format("[{}]\n{}\n\n", item["role"].String(), text);
    if (item["encrypted_content"]) blocks.push_back(formats::OpaqueBlock(kCodexApi, value));
  }
  const std::string message = compacted["message"].String();
  if (summary.find(message) == std::string::npos) summary += message;
  if (blocks.empty()) return json::Quoted(summary);
  summary += "[The summary of the rest is encrypted.]";
  blocks.insert(blocks.begin(), json::ObjectOf("type", "text", "text", summary));
  return ListOf(blocks);
}

Files::Path FindRollout(Files& files, const std::string& thread) {
  const Files::Path folder = files.path().parent_path();
  if (thread.empty() || folder.empty()) return {};
  std::vector roots = {folder};
  for (Files::Path above = folder; above.has_relative_path(); above = above.parent_path()) {
    if (above.filename() != "sessions" && above.filename() != "archived_sessions") continue;
    roots = {above.parent_path() / "sessions", above.parent_path() / "archived_sessions"};
    break;
  }
  for (const Files::Path& root : roots) {
    for (const Files::Path& path : files.Below(root)) {
      if (path != files.path() && StemOf(path).ends_with(thread)) return path;
    }
  }
  // Someone may have renamed it.
  for (const Files::Path& path : files.Below(folder)) {
    bool found = false;
    files.Read(path, [&](json::Value header) {
      found = header["type"].is("session_meta") && header["payload"]["id"].is(thread);
      return false;
    });
    if (found && path != files.path()) return path;
  }
  return {};
}

std::string FindSpawn(Files& files, const std::string& parent, const json::Object& header) {
  const std::string id = header["id"].String();
  const json::Value path = header["agent_path"];
  std::set<std::string> spawns;
  std::string found;
  files.Read(FindRollout(files, parent), [&](json::Value record) {
    const json::Object item(record["payload"]);
    const std::string call = item["call_id"].String();
    if (item["name"].is("spawn_agent")) spawns.insert(call);
    if (!spawns.contains(call)) return true;
    const std::string output = json::Parse(PlainText(item["output"])).value_or("");
    const json::Object said{json::Value(output)};
    const bool named = item["new_thread_id"].is(id) || said["agent_id"].is(id);
    // A later agent may be given the same path.
    if (named || (path && said["task_name"].is(path.String()) &&
                  (found.empty() || record["timestamp"].text() <= header["timestamp"].text())))
      found = call;
    return !named;
  });
  if (!found.empty() || !header["forked_from_id"]) return found;
  files.Read(files.path(), [&](json::Value record) {
    const json::Object item(record["payload"]);
    if (PlainText(item["output"]).starts_with(kCodexSpawned)) found = item["call_id"].String();
    return true;
  });
  return found;
}

}  // namespace oncelog::history
