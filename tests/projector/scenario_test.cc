// Runs every file in tests/scenarios; the README there has the commands.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>

#include "base/io/scratch.h"
#include "base/json_writer.h"
#include "base/text.h"
#include "server/config.h"
#include "service/engine/restored.h"
#include "tests/support/open_engine.h"
#include "tests/support/provider_rules.h"
#include "tests/support/rig.h"

namespace oncelog::test {
namespace {

namespace fs = std::filesystem;

// A command's words. A word may hold spaces between single quotes.
struct Words {
  explicit Words(std::string_view line) {
    std::vector<std::string> all(1);
    bool quoted = false;
    for (const char byte : line) {
      quoted ^= byte == '\'';
      if (byte == ' ' && !quoted) all.emplace_back();
      if (byte != '\'' && (byte != ' ' || quoted)) all.back() += byte;
    }
    for (const std::string& word : all) {
      const std::size_t equals = word.find('=');
      if (equals != std::string::npos)
        named.emplace_back(word.substr(0, equals), word.substr(equals + 1));
      if (equals == std::string::npos && !word.empty()) plain.push_back(word);
    }
  }

  std::string Take(std::string_view name) {
    const auto found = std::ranges::find(named, name, &std::pair<std::string, std::string>::first);
    if (found == named.end()) return "";
    std::string value = found->second;
    named.erase(found);
    return value;
  }

  // A value that is not JSON is a string.
  std::string Object() const {
    json::Writer out;
    out.BeginObject();
    for (const auto& [name, value] : named)
      out.Field(name, json::Value(json::Parse(value).value_or(json::Quoted(value))));
    return out.EndObject().Finish();
  }

  std::string Query() const {
    std::string query = "?";
    for (const auto& [name, value] : named) query += fmt::format("{}={}&", name, value);
    return query;
  }

  std::vector<std::string> plain;
  std::vector<std::pair<std::string, std::string>> named;
};

std::string Plainly(json::Value value) {
  return Printable(value.is_string() ? value.String() : value.text());
}

std::string CallLine(json::Value value) {
  const json::Object call(value);
  std::string line = fmt::format("{} {} attempt={}", Plainly(call["call"]), Plainly(call["state"]),
                                 Plainly(call["attempt"]));
  if (!call["repeat"].is("unsafe")) line += ' ' + Plainly(call["repeat"]);
  if (call["may_call"].is_true()) line += " may_call";
  for (const char* name : {"content", "value", "execute"}) {
    if (call[name]) line += fmt::format(" {}={}", name, Plainly(call[name]));
  }
  return line + '\n';
}

std::string MessageLine(json::Value value) {
  const json::Object message(value);
  std::string line = fmt::format("{} {}", Plainly(message["seq"]), Plainly(message["role"]));
  if (message["call"])
    line += fmt::format(" {} {}", Plainly(message["call"]), Plainly(message["state"]));
  line += message["stand_in"] ? " stand_in:" : ":";
  for (const json::Value block : message["content"].Items()) {
    line += ' ' + (block["text"] ? Plainly(block["text"])
                                 : '[' + Plainly(block[block["call"] ? "call" : "type"]) + ']');
  }
  return line + '\n';
}

// What a reply says, less all that is random.
std::string Describe(const Answer& answer) {
  if (answer.status != 200) {
    return fmt::format("refused {}{}", answer.code(),
                       answer["call"] ? ": " + CallLine(answer["call"]) : "\n");
  }
  if (answer["call"]) return CallLine(json::Value(answer.body));
  std::string text;
  if (answer["through"]) text += fmt::format("through={}\n", Plainly(answer["through"]));
  for (const json::Value event : answer["events"].Items()) {
    if (event["duplicate"].is_true())
      text += fmt::format("duplicate of {}\n", Plainly(event["seq"]));
    if (event["type"])
      text += fmt::format("{} {} {}\n", Plainly(event["seq"]), Plainly(event["type"]),
                          event["data"].text());
  }
  for (const json::Value call : answer["settled"].Items()) text += "settled " + CallLine(call);
  for (const json::Value call : answer["calls"].Items()) text += CallLine(call);
  for (const json::Value message : answer["messages"].Items()) text += MessageLine(message);
  for (const json::Value alert : answer["alerts"].Items()) {
    text += fmt::format("{} {}\n", Plainly(alert["kind"]), Plainly(alert["call"]));
  }
  if (answer["status"]) text += fmt::format("status={} ", Plainly(answer["status"]));
  if (answer["cursor"]) text += fmt::format("next={}\n", Plainly(answer["cursor"]["next"]));
  return text.empty() ? "none\n" : text;
}

class Player {
 public:
  // The output of a block: every refusal, and what its last command gives.
  std::string Play(const std::vector<std::string>& lines) {
    std::string output;
    for (std::size_t i = 0; i < lines.size(); ++i) {
      Words words(lines[i]);
      std::vector<Words> more;
      while (i + 1 < lines.size() && lines[i + 1].starts_with("  + "))
        more.emplace_back(lines[++i].substr(2));
      const std::string said = Do(words, more);
      if (i + 1 == lines.size() || said.starts_with("refused")) output += said;
    }
    return output;
  }

 private:
  std::string Do(Words& words, std::vector<Words>& more) {
    const std::string command = words.plain.at(0);
    const std::string given = words.Take("epoch");
    const Epoch epoch = given.empty() ? epoch_ : std::stoul(given);
    if (command == "append") return Append(words, more, epoch);
    if (command == "resume") {
      const Answer answer = rig_.Post(path_ + "/resume", words.Object());
      if (answer.status == 200) epoch_ = answer["epoch"].Integer().value_or(0);
      return Describe(answer);
    }
    if (command == "ask" || command == "lease") {
      words.named.emplace_back("epoch", std::to_string(epoch));
      return Describe(rig_.Post(path_ + (command == "ask" ? "/calls" : "/lease"), words.Object()));
    }
    if (command == "recover") {
      const std::string answers = words.named.empty() ? "" : words.Object();
      return Describe(rig_.Post(path_ + "/recover", fmt::format(R"({{"answers":[{}]}})", answers)));
    }
    if (command == "render") return Render(words);
    if (command == "alerts") return Describe(rig_.Get("/v1/alerts"));
    if (command == "view") return Describe(rig_.Get(path_ + words.Query()));
    if (command == "calls" || command == "events" || command == "transcript") {
      return Describe(rig_.Get(path_ + '/' + command + words.Query()));
    }
    Arrange(command, words);
    return "";
  }

  void Arrange(const std::string& command, const Words& words) {
    if (command == "wait") return rig_.Wait(std::stol(words.plain.at(1)));
    if (command == "repaired")
      service::MarkRestored(rig_.log, rig_.features(), rig_.clock, service::Loss::kAnywhere)
          .value();
    if (command == "restart" || command == "repaired") return rig_.Restart();
    if (command == "probe-says")
      return void(std::ofstream(scratch_.path() / "answer") << words.Object());
    ASSERT_EQ(command, "tool");
    std::ofstream file(scratch_.path() / "config");
    file << "[tools." << words.plain.at(1) << "]\n";
    for (const auto& [name, value] : words.named)
      file << name << " = " << json::Parse(value).value_or(json::Quoted(value)) << '\n';
    if (words.plain.back() == "probed")
      file << R"(probe_command = ["cat", "answer"])"
           << "\nprobe_timeout_ms = 60000\n";
    file.close();
    rig_.tools.named[words.plain[1]] =
        server::LoadConfig(scratch_.path() / "config").value().tools[words.plain[1]];
    rig_.Restart();
  }

  std::string Append(Words& first, std::vector<Words>& more, Epoch epoch) {
    const std::string version = first.Take("expect_version");
    std::string options = version.empty() ? "" : R"("expect_version":)" + version;
    if (!first.Take("imported").empty()) options = R"("imported":true)";
    more.insert(more.begin(), first);
    std::vector<std::string> events;
    for (Words& event : more) {
      const std::string id = event.Take("id");
      const auto named = [&](const char* name) {
        return !json::Value(event.Object())[name].missing();
      };
      if (event.plain.at(1) == "tool.intent" && !named("input"))
        event.named.emplace_back("input", "{}");
      events.push_back(EventJson(event.plain[1], event.Object(), id));
    }
    return Describe(rig_.Post(path_ + "/events", BatchJson(events, epoch, options)));
  }

  // One line for each member of the body, or for each item of one that is a list.
  std::string Render(Words& words) {
    const std::string format = words.plain.at(1);
    const bool ready = rig_.Get(path_ + words.Query())["cursor"]["next"].is("call_model");
    const Answer answer = rig_.Get(path_ + "/transcript" + words.Query() + "format=" + format);
    std::string text = answer.thinking_dropped ? "Oncelog-Thinking: dropped\n" : "";
    for (const std::string& rule : BrokenRules(format, json::Value(answer.body), ready))
      text += "BROKEN " + rule + '\n';
    for (const json::Object body{json::Value(answer.body)};
         const auto& [name, value] : body.members()) {
      for (const json::Value item : value.is_array() ? value.Items() : std::vector{value}) {
        text += fmt::format("{}: {}\n", name.String(), item.text());
      }
    }
    return text;
  }

  const ScratchDirectory scratch_;
  const std::string path_ = "/v1/runs/r";
  Rig rig_;
  Epoch epoch_ = 0;
};

std::vector<std::string> ScenarioNames() {
  std::vector<std::string> names;
  for (const auto& entry : fs::directory_iterator(ONCELOG_SCENARIOS)) {
    const std::string name = entry.path().stem();
    if (entry.path().extension() == ".txt" && (HasFeatures() || !name.starts_with("features_")))
      names.push_back(name);
  }
  std::ranges::sort(names);
  return names;
}

class Scenario : public testing::TestWithParam<std::string> {};

TEST_P(Scenario, GivesWhatItsFileSays) {
  const fs::path path = fs::path(ONCELOG_SCENARIOS) / (GetParam() + ".txt");
  std::stringstream expected;
  expected << std::ifstream(path).rdbuf();
  Player player;
  std::string actual;
  std::vector<std::string> commands;
  bool in_output = false;
  for (std::string line; std::getline(expected, line);) {
    in_output = in_output && !line.empty();
    if (in_output) continue;
    actual += line + '\n';
    if (line == "----") {
      actual += player.Play(std::exchange(commands, {}));
      in_output = true;
    } else if (!line.empty() && !line.starts_with('#')) {
      commands.push_back(line);
    }
  }
  EXPECT_TRUE(commands.empty()) << "the last block has no ----";
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no test sets a variable.
  if (std::getenv("ONCELOG_REWRITE") != nullptr) std::ofstream(path) << actual;
  EXPECT_EQ(actual, expected.str());
}

INSTANTIATE_TEST_SUITE_P(Files, Scenario, testing::ValuesIn(ScenarioNames()),
                         [](const auto& named) { return named.param; });

}  // namespace
}  // namespace oncelog::test
