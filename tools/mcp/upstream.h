#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/json.h"
#include "tools/mcp/mcp.h"

namespace oncelog::mcp {

// The MCP server, however it is reached. Thread-safe; all of it may block.
class Upstream {
 public:
  // Is shown each line from the server, from any thread, and then that it has ended.
  struct Listener {
    std::function<void(const std::string&)> line;
    std::function<void()> gone;
  };
  // What a tools/call may need beside its line.
  struct About {
    json::Value key;
    json::Value tool;  // Its entry in the server's list.
  };

  virtual ~Upstream() = default;

  // Call it once. `end` asks for the proxy to end.
  virtual void Listen(const Listener& listener, const std::function<void()>& end) = 0;
  // Whether it went out. If `wanted` is given, it is asked with no other write in between.
  virtual bool Write(std::string line, const std::function<bool()>& wanted = nullptr,
                     const About& about = {}) = 0;
  virtual bool NeedsEntry(json::Value /*request*/) const { return false; }
  // The JSON text less anything that must not be stored.
  virtual std::string WithoutSecrets(std::string text) const { return text; }

  // The proxy has been told to stop.
  virtual void Interrupt() {}
  // Returns the proxy's exit status, once the listener has heard of the end.
  virtual int End() = 0;
};

// Neither may ever be destroyed.
Result<std::unique_ptr<Upstream>> StartProgram(const std::vector<std::string>& command);
Result<std::unique_ptr<Upstream>> ReachOverHttp(std::string_view url,
                                                const std::vector<std::string>& headers);

}  // namespace oncelog::mcp
