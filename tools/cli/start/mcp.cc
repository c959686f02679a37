#include "tools/mcp/mcp.h"

#include "tools/cli/command.h"

namespace oncelog::cli {
namespace {

std::string FaultOfRepeat(const std::string& text) {
  const bool known =
      text.ends_with("=safe") || text.ends_with("=keyed") || text.ends_with("=unsafe");
  return known ? "" : "must be TOOL=safe, TOOL=keyed or TOOL=unsafe";
}

struct Mcp : Remote {
  const std::string& run =
      Text("--run", "The run that records its calls; one for each server", {Required, AnId});
  const Words& command = Option<Words>("COMMAND", "The stdio server, after --");
  const std::string& upstream =
      Text("--upstream", "Or the URL of a server that speaks Streamable HTTP",
           {NotEmpty, ShownAs("URL"), Excludes("COMMAND")});
  const Words& headers = Option<Words>(
      "--header", "'NAME: VALUE' for that server, where ${X} is a variable; may be repeated",
      {OneAtATime, Needs("--upstream")});
  const bool& trust = Flag("--trust", "Take readOnlyHint and idempotentHint to mean safe");
  const Words& repeats = Option<Words>("--repeat", "TOOL=safe, keyed or unsafe; may be repeated",
                                       {OneAtATime, Satisfies(FaultOfRepeat)});
  const Words& unknown_errors = Option<Words>(
      "--unknown-errors",
      "A tool, or '*', for whose errors the model gets the doubt at once; may be repeated",
      {OneAtATime});
  const Words& final_errors = Option<Words>(
      "--final-errors", "A tool, or '*', whose errors mean that it did nothing; may be repeated",
      {OneAtATime});
  const Millis& deliver_within_ms = Option<Millis>(
      "--deliver-within",
      "A later reply is kept for the next equal call; set it below the client's time-out (30s)",
      {WithUnit, ShownAs("TIME")}, 30'000);

  Result<int> Run() {
    if (command.empty() && upstream.empty()) return Misused("give a COMMAND, or --upstream");
    return mcp::Proxy(api, {run, command, upstream, headers, trust, repeats, unknown_errors,
                            final_errors, deliver_within_ms});
  }
};
const Listed<Mcp> kMcp(Group::kStart, "mcp", "Guard the tools of an MCP server, for any client",
                       {"mcp --run mail -- node mail-server.js",
                        "mcp --run crm --upstream https://crm.example/mcp --header 'X-Key: ${KEY}'",
                        "mcp --run files --trust --repeat upload=keyed -- ./files-server"});

}  // namespace
}  // namespace oncelog::cli
