// The checker must be able to fail, or the tests that lean on it show nothing.
#include "tests/support/provider_rules.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace oncelog::test {
namespace {

TEST(ProviderRules, NameWhatIsWrong) {
  const std::string user = R"({"role":"user","content":[{"type":"text","text":"hi"}]})";
  const std::string use =
      R"({"role":"assistant","content":[{"type":"tool_use","id":"a","name":"f","input":{}}]})";
  const std::string model_call =
      R"({"role":"model","parts":[{"functionCall":{"name":"f","args":{}}}]})";
  const std::vector<std::array<std::string, 3>> cases = {
      {"anthropic", R"({"messages":[]})", "it is empty or ends on the model"},
      {"anthropic", R"({"messages":[)" + use + "]}", "it begins with the model"},
      {"anthropic", R"({"messages":[)" + user + ',' + use + ',' + user + "]}",
       "results that are not those"},
      {"anthropic", R"({"messages":[)" + user + ',' + use + ',' + use + "]}", "a repeated call id"},
      {"anthropic", R"({"system":"\ud83d"})", "a lone surrogate"},
      {"anthropic", R"({"tools":[{"name":"a.b"}]})", "a bad tool name"},
      {"anthropic", R"({"messages":[{"role":"assistant","content":[{"type":"thinking"}]}]})",
       "it ends with thinking"},
      {"openai-chat", R"({"messages":[{"role":"user","content":" "}]})", "blank text"},
      {"openai-chat", R"({"messages":[{"role":"tool","tool_call_id":"a","content":"x"}]})",
       "results that are not those"},
      {"openai-chat",
       R"({"messages":[{"role":"assistant","tool_calls":[{"id":"a","function":{"name":"f","arguments":"{"}}]}]})",
       "arguments that are not an object"},
      {"openai-responses",
       R"({"input":[{"type":"reasoning","id":"rs_1","encrypted_content":"x"}]})",
       "reasoning without"},
      {"openai-responses", R"({"input":[{"type":"function_call","id":"call_1"}]})",
       "a bad item id"},
      {"openai-responses", R"({"input":[{"type":"program","call_id":"p"}]})",
       "a program without its end"},
      {"openai-responses", R"({"input":[{"type":"program_output","call_id":"p"}]})",
       "the end of no program"},
      {"openai-responses", R"({"input":[{"type":"shell_call","caller":{"caller_id":"p"}}]})",
       "a caller that is no program"},
      {"openai-responses",
       R"({"input":[{"type":"shell_call","call_id":"a"},{"type":"function_call_output","call_id":"a"}]})",
       "an output of another kind"},
      {"anthropic",
       R"({"messages":[{"role":"assistant","content":[{"type":"server_tool_use","id":"p"}]},)" +
           user + "]}",
       "more than results for a program"},
      {"gemini", R"({"contents":[)" + model_call + "]}", "a first call without a signature"},
      {"gemini", R"({"contents":[{"role":"user","parts":[{"text":"a"},{"functionResponse":{}}]}]})",
       "results mixed"},
  };
  for (const auto& [format, body, fault] : cases) {
    EXPECT_THAT(BrokenRules(format, json::Value(body), true),
                testing::Contains(testing::StartsWith(fault)))
        << body;
  }
  EXPECT_THAT(BrokenRules("anthropic", json::Value(R"({"messages":[)" + user + "]}"), true),
              testing::IsEmpty());
}

}  // namespace
}  // namespace oncelog::test
