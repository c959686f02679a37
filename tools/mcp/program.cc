// A server that is our child, and speaks on its standard input and output.
#include <csignal>
#include <semaphore>

#include "base/io/process.h"
#include "tools/mcp/upstream.h"
#include "tools/mcp/wire.h"

namespace oncelog::mcp {
namespace {

class Program : public Upstream {
 public:
  explicit Program(std::unique_ptr<Process> process)
      : process_(std::move(process)), wire_(process_->output(), process_->input()) {}

  void Listen(const Listener& listener, const std::function<void()>& end) override {
    listener_ = listener;
    std::thread([this, end] {
      while (const std::optional<std::string> line = wire_.Read()) listener_.line(*line);
      listener_.gone();
      relayed_.release();
      end();
    }).detach();
    std::thread([this, end] {
      process_->Wait();
      end();
    }).detach();
  }

  bool Write(std::string line, const std::function<bool()>& wanted,
             const About& /*about*/) override {
    return wire_.Write(std::move(line), wanted);
  }

  void Interrupt() override { process_->Send(SIGTERM); }

  int End() override {
    wire_.CloseOutput();
    if (!EndsSoon()) process_->Send(SIGTERM);
    const bool ended = EndsSoon();
    kill(-process_->id(), SIGKILL);
    if (!RelaysTheRest()) listener_.gone();
    return ended ? process_->Wait() : 1;
  }

 private:
  bool EndsSoon() const {
    for (const Deadline deadline = After(kEndingMs); !process_->Poll() && After(0) < deadline;)
      client::Sleep(5);
    return process_->Poll().has_value();
  }

  // Its last lines may still be in the pipe. A process that left its group may hold that open, so
  // this waits only while the pipe is being emptied.
  bool RelaysTheRest() {
    for (int left = wire_.Unread(); !relayed_.try_acquire_until(After(kEndingMs));) {
      const int before = std::exchange(left, wire_.Unread());
      if (left >= before) return false;
    }
    return true;
  }

  const std::unique_ptr<Process> process_;
  Wire wire_;
  Listener listener_;
  std::binary_semaphore relayed_{0};
};

}  // namespace

Result<std::unique_ptr<Upstream>> StartProgram(const std::vector<std::string>& command) {
  auto started =
      Process::Start({.command = command, .piped_input = true, .hidden_variable = "ONCELOG_TOKEN"});
  if (!started) return Fail(started);
  if (auto tied = (*started)->EndWithUs(); !tied) return Fail(tied);
  return std::make_unique<Program>(std::move(*started));
}

}  // namespace oncelog::mcp
