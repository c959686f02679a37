// The way from a hook's process to its attendant, and the attendant's life.
#include "tools/hook/hook.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/syscall.h>

#include <csignal>

#include "base/hash.h"
#include "base/io/local_socket.h"
#include "base/text.h"
#include "tools/hook/replies.h"
#include "tools/hook/session.h"

namespace oncelog::hook {
namespace {

constexpr std::size_t kEventDepthMax = 1000;
constexpr int kTickMs = 100;
// Beyond all of the attendant's own waits, so that the attendant gives the verdict and not a timer.
constexpr int kHookSeconds = 300;

// A server that hangs holds up the attendant. Only a tool that does more than read waits for that.
constexpr timeval kBriefly{.tv_sec = 5, .tv_usec = 0};

std::string ReadToEnd(const Descriptor& from) {
  std::string all;
  std::array<char, 64 * kKiB> piece{};
  for (ssize_t size = 0; (size = read(from.number, piece.data(), piece.size())) > 0;)
    all.append(piece.data(), size);
  return all;
}

void Serve(const Descriptor& listener, Session& session) {
  const Descriptor hook(accept4(listener.number, nullptr, nullptr, SOCK_CLOEXEC));
  if (!IsOwnUser(hook)) return;
  setsockopt(hook.number, SOL_SOCKET, SO_RCVTIMEO, &kBriefly, sizeof kBriefly);
  if (const Result<std::string> event = json::Parse(ReadToEnd(hook), kEventDepthMax))
    WriteAll(hook.number, session.Handle(json::Value(*event)));
}

[[noreturn]] void Attend(const Session::Options& options, json::Value first, Descriptor listener,
                         const Descriptor& claude) {
  // Claude Code waits for all who hold a hook's output, and a kill of its group must spare us.
  setsid();
  const int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
  for (const int standard : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) dup2(nothing, standard);
  Session session(options, first);
  for (bool alive = true; alive && !session.has_ended(); session.Tick()) {
    std::array<pollfd, 2> watched = {{{listener.number, POLLIN, 0}, {claude.number, POLLIN, 0}}};
    poll(watched.data(), watched.size(), kTickMs);
    // A result that is on its way is taken first.
    if (watched[0].revents != 0) Serve(listener, session);
    alive = watched[0].revents != 0 || watched[1].revents == 0;
  }
  close(std::exchange(listener.number, -1));
  session.End();
  std::_Exit(0);
}

Result<std::string> AskAttendant(const Session::Options& options, json::Value event) {
  const std::string process = client::FromEnvironment("CLAUDE_PID");
  const Descriptor claude(int(syscall(SYS_pidfd_open, ParseCount(process).value_or(0), 0)));
  if (claude.number < 0)
    return Fail(Code::kInvalid,
                "CLAUDE_PID names no process; this needs Claude Code 2.1.358 or later");
  const std::string name =
      "oncelog-hook-" +
      ShortHex(
          Hasher().Text(process).Text(event["session_id"].text()).Text(options.api.url()).Finish());
  // Of several hooks at once, the one that gets the name starts the attendant.
  for (int tries = 0; tries < 200; ++tries, client::Sleep(10)) {
    if (Descriptor listener = LocalSocket(name, SOCK_STREAM, bind); listener.number >= 0) {
      if (listen(listener.number, SOMAXCONN) == 0 && fork() == 0)
        Attend(options, event, std::move(listener), claude);
    }
    const Descriptor attendant = LocalSocket(name, SOCK_STREAM, connect);
    if (attendant.number < 0) continue;
    if (!IsOwnUser(attendant))
      return Fail(Code::kForbidden, "another user has the attendant's socket");
    if (!event["tool_name"] || options.OnlyReads(event["tool_name"])) {
      for (const int limit : {SO_SNDTIMEO, SO_RCVTIMEO})
        setsockopt(attendant.number, SOL_SOCKET, limit, &kBriefly, sizeof kBriefly);
    }
    WriteAll(attendant.number, event.text());
    shutdown(attendant.number, SHUT_WR);
    Result<std::string> reply = json::Parse(ReadToEnd(attendant));
    return reply ? reply : Fail(Code::kIo, "the session's attendant gave no answer");
  }
  return Fail(Code::kIo, "the session's attendant could not be started");
}

}  // namespace

std::string Settings(std::string_view command) {
  std::vector<std::string> lines;
  for (const std::string_view event :
       {"SessionStart", "PreToolUse", "PostToolUse", "PostToolUseFailure", "PostToolBatch", "Stop",
        "SessionEnd"}) {
    const std::string hook =
        json::ObjectOf("type", "command", "command", command, "timeout", kHookSeconds, "onFailure",
                       json::OnlyIf(event == "PreToolUse", "block"));
    lines.push_back(fmt::format(R"(  "{}": [{{"hooks": [{}]}}])", event, hook));
  }
  return fmt::format("{{\"hooks\": {{\n{}\n}}}}", fmt::join(lines, ",\n"));
}

Result<std::string> Answer(const client::Api& api, std::string_view event,
                           const std::vector<std::string>& reads) {
  const Result<std::string> text = json::Parse(WithoutByteOrderMark(event), kEventDepthMax);
  if (!text) return Fail("standard input", text);
  const json::Value given(*text);
  if (!given["hook_event_name"].is_string() || !IsId(RunOf(given)) ||
      !given["session_id"].is_string())
    return Fail(Code::kInvalid, "standard input is no event of Claude Code's; see --settings");
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  const Session::Options options{api, reads};
  Result<std::string> reply = AskAttendant(options, given);
  if (reply) return reply;
  if (!given["hook_event_name"].is("PreToolUse"))
    return Notice("oncelog: " + reply.error().message);
  return options.OnlyReads(given["tool_name"]) ? kNoVerdict : Unrecorded(reply.error());
}

}  // namespace oncelog::hook
