#pragma once

#include "formats/history/readers.h"

// What Codex's items mean, each by itself.
namespace oncelog::history {

inline constexpr std::string_view kCodexName = "codex";
inline constexpr std::string_view kCodexApi = "openai-responses";
// How a forked sub-agent is told the result of the call that began it.
inline constexpr std::string_view kCodexSpawned = "You are the newly spawned agent.";

extern const Voice kCodexVoice;

// Codex stores no outcome, so this goes by the words that it puts in front of a tool's output.
fb::Outcome CodexOutcome(std::string_view output);
// The id of the call, if this `event_msg` says that one has failed.
json::Value CodexFailedCall(const json::Object& event);

// Adds an item of a response to `reply`. False for one that is no part of the conversation, such as
// a search that the provider ran.
bool ReadCodexOutput(json::Value item, formats::Reply& reply);
Usage CodexUsage(json::Value usage);
// What Codex put in place of the history, as content.
std::string CodexSummary(const json::Object& compacted);

// The file of a thread, or nothing.
Files::Path FindRollout(Files& files, const std::string& thread);
// The parent's call that began the sub-agent with this header, or nothing.
std::string FindSpawn(Files& files, const std::string& parent, const json::Object& header);

}  // namespace oncelog::history
