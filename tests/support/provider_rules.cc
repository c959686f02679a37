#include "tests/support/provider_rules.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/json_tokens.h"
#include "base/text.h"

namespace oncelog::test {
namespace {

using json::Value;

bool MadeOf(const std::string& word, std::size_t size_max, const std::string& extra = "") {
  const std::string allowed =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-" + extra;
  return !word.empty() && word.size() <= size_max &&
         word.find_first_not_of(allowed) == std::string::npos;
}

bool OneOf(Value word, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [&](std::string_view one) { return word.is(one); });
}

std::string CallerOf(Value call) {
  return call["caller"]["tool_id"].String() + call["caller"]["caller_id"].String();
}

class RuleCheck {
 public:
  explicit RuleCheck(std::string_view format) : format_(format) {}

  std::vector<std::string> Run(Value body, bool ready) {
    Walk(body);
    Need(body["tools"].text() != "[]", "an empty list of tools");
    for (const char* name : {"system", "instructions"}) {
      if (body[name]) Words(body[name]);
    }
    if (format_ == "anthropic") Anthropic(body);
    if (format_ == "openai-chat") Chat(body);
    if (format_ == "openai-responses") Responses(body);
    if (format_ == "gemini") Gemini(body);
    CloseCalls();
    Need(!ready || last_ == "user" || paused_, "it is empty or ends on the model");
    Need(programs_.empty() || programs_ == std::set{WaitingProgram(body)},
         "a program without its end");
    Need(format_ != "anthropic" || programs_.empty() || body["container"],
         "a program without its container");
    return broken_;
  }

 private:
  void Need(bool holds, const std::string& otherwise) {
    if (!holds) broken_.push_back(otherwise);
  }

  void Walk(Value value) {
    Need(json::WithoutSurrogates(value.String()) == value.String(), "a lone surrogate");
    value.ForEach([&](Value name, Value inner) {
      Walk(name);
      Walk(inner);
      return true;
    });
  }

  void Only(Value object, std::initializer_list<std::string_view> names) {
    object.ForEach([&](Value name, Value) {
      Need(OneOf(name, names), "the unknown field " + name.String());
      return true;
    });
  }

  void Words(Value text) { Need(!IsBlank(text.String()), "blank text"); }
  void Once(const std::string& kind, Value name) {
    Need(seen_.insert(kind + name.String()).second, "a repeated " + kind);
  }

  void Name(Value value) {
    const std::string name = value.String();
    const bool valid = format_ == "gemini" ? MadeOf(name, 128, ".:") && (name[0] >= 'A')
                                           : MadeOf(name, format_ == "anthropic" ? 128 : 64);
    Need(valid, "a bad tool name");
  }

  void Define(Value tool, std::string_view schema) {
    Name(tool["name"]);
    Once("tool", tool["name"]);
    Need(tool[schema]["type"].is("object"), "a schema that is not of type object");
  }

  void Call(Value id, std::size_t size_max, Value name, Value input) {
    Name(name);
    if (id || format_ != "gemini") {
      Once("call id", id);
      Need(!id.String().empty() && id.String().size() <= size_max, "a bad call id");
    }
    const bool as_text = format_.starts_with("openai");
    Need(as_text ? json::Parse(input.String()).value_or("").starts_with('{') : input.is_object(),
         "arguments that are not an object");
    calls_.push_back(id.String() + (format_ == "gemini" ? name.String() : ""));
  }

  // Any block or item of the model's.
  void Program(Value part) {
    const Value type = part["type"];
    const Value id = part[format_ == "anthropic" ? (part["id"] ? "id" : "tool_use_id") : "call_id"];
    if (OneOf(type, {"server_tool_use", "program"})) programs_.insert(id.String());
    const bool ends = OneOf(type, {"code_execution_tool_result", "program_output"});
    Need(!ends || programs_.erase(id.String()) == 1, "the end of no program");
    Need(!part["caller"] || programs_.contains(CallerOf(part)), "a caller that is no program");
    paused_ = ends || type.is("compaction");
  }

  void CloseCalls() {
    Need(calls_ == results_, "results that are not those of the calls before them, in order");
    calls_.clear();
    results_.clear();
  }

  void AnthropicBlock(Value block, bool assistant) {
    const Value type = block["type"];
    Need(assistant ? OneOf(type, {"text", "thinking", "redacted_thinking", "tool_use", "compaction",
                                  "server_tool_use", "code_execution_tool_result"})
                   : OneOf(type, {"text", "image", "document", "tool_result"}),
         "a block of the wrong type");
    Program(block);
    Need(assistant || programs_.empty() || type.is("tool_result"),
         "more than results for a program");
    if (type.is("text")) Words(block["text"]);
    if (type.is("thinking")) Only(block, {"type", "thinking", "signature"});
    if (type.is("thinking")) Words(block["signature"]);
    if (type.is("redacted_thinking")) Words(block["data"]);
    if (type.is("image")) {
      Need(OneOf(block["source"]["media_type"],
                 {"image/png", "image/jpeg", "image/gif", "image/webp"}),
           "a bad image");
      Words(block["source"]["data"]);
    }
    if (type.is("tool_use")) Need(MadeOf(block["id"].String(), 64), "a bad call id");
    if (type.is("tool_use")) Call(block["id"], 64, block["name"], block["input"]);
    if (!type.is("tool_result")) return;
    if (block["content"].is_string() || block["is_error"].is_true()) Words(block["content"]);
    for (const Value inner : block["content"].Items()) AnthropicBlock(inner, false);
  }

  void Anthropic(Value body) {
    for (const Value tool : body["tools"].Items()) Define(tool, "input_schema");
    for (const Value message : body["messages"].Items()) {
      const bool assistant = message["role"].is("assistant");
      Need(!assistant || !last_.empty(), "it begins with the model");
      const std::vector<Value> blocks = message["content"].Items();
      Need(!blocks.empty(), "an empty message");
      Need(blocks.empty() || !blocks.back()["type"].String().ends_with("thinking"),
           "it ends with thinking");
      for (std::size_t i = 0; i < blocks.size(); ++i) {
        if (!blocks[i]["type"].is("tool_result")) continue;
        Need(results_.size() == i, "a result after another block");
        results_.push_back(blocks[i]["tool_use_id"].String());
      }
      CloseCalls();
      for (const Value block : blocks) AnthropicBlock(block, assistant);
      last_ = message["role"].String();
    }
  }

  void Chat(Value body) {
    for (const Value tool : body["tools"].Items()) Define(tool["function"], "parameters");
    for (const Value message : body["messages"].Items()) {
      const Value role = message["role"];
      const Value content = message["content"];
      Need(OneOf(role, {"system", "user", "assistant", "tool"}), "an unknown role");
      Need(content.text() != "[]" && message["tool_calls"].text() != "[]", "an empty list");
      Need(content || message["tool_calls"], "an empty message");
      if (content.is_string()) Words(content);
      for (const Value part : content.Items()) {
        if (part["type"].is("text")) Words(part["text"]);
        Need(part["type"].is("text") ||
                 (role.is("user") && OneOf(part["type"], {"image_url", "file"})),
             "misplaced media");
      }
      role.is("tool") ? results_.push_back(message["tool_call_id"].String()) : CloseCalls();
      for (const Value call : message["tool_calls"].Items()) {
        const Value inner = call[call["type"].String()];
        const bool custom = call["type"].is("custom") && inner["input"].is_string();
        const Value function = custom ? inner : call["function"];
        Call(call["id"], 40, function["name"], custom ? Value(R"("{}")") : function["arguments"]);
      }
      if (!role.is("system")) last_ = role.is("assistant") ? "assistant" : "user";
    }
  }

  static bool IsResult(Value item) {
    return item["type"].String().ends_with("_output") && !item["type"].is("program_output");
  }

  void ResponsesItem(Value item, bool model) {
    const Value type = item["type"];
    Program(item);
    if (item["id"]) Once("item id", item["id"]);
    if (item["id"] && OneOf(type, {"reasoning", "message", "function_call"})) {
      const char* prefix = type.is("reasoning") ? "rs" : "msg";
      Need(item["id"].String().starts_with(type.is("function_call") ? "fc" : prefix),
           "a bad item id");
    }
    if (type.is("reasoning")) {
      Words(item["encrypted_content"]);
      Only(item, {"type", "id", "summary", "content", "encrypted_content"});
    } else if (type.is("function_call")) {
      Call(item["call_id"], 64, item["name"], item["arguments"]);
    } else if (type.String().ends_with("_call")) {
      Call(item["call_id"], 64, item["name"] ? item["name"] : type, Value(R"("{}")"));
      outputs_[item["call_id"].String()] =
          type.is("tool_search_call") ? "tool_search_output" : type.String() + "_output";
    } else if (IsResult(item)) {
      results_.push_back(item["call_id"].String());
      const auto wanted = outputs_.emplace(results_.back(), "function_call_output").first;
      Need(type.is(wanted->second), "an output of another kind than its call");
    } else if (!type.String().starts_with("program")) {
      Need(!item["content"].Items().empty() || !IsBlank(item["content"].String()),
           "an empty message");
      for (const Value part : item["content"].Items()) {
        Need(model ? OneOf(part["type"], {"output_text", "refusal"})
                   : part["type"].String().starts_with("input_"),
             "a part of the wrong type");
        if (part["text"]) Words(part["text"]);
      }
    }
  }

  void Responses(Value body) {
    for (const Value tool : body["tools"].Items()) {
      Define(tool, "parameters");
      Need(tool["strict"].is_bool(), "a tool without strict");
    }
    bool after_reasoning = false;
    for (const Value item : body["input"].Items()) {
      const bool result = IsResult(item);
      const bool model = !result && !item["role"].is("user");
      Need(!after_reasoning || (model && item["id"]),
           "reasoning without the item that followed it");
      if (!result && (!model || !results_.empty())) CloseCalls();
      ResponsesItem(item, model);
      after_reasoning = item["type"].is("reasoning");
      last_ = model ? "assistant" : "user";
    }
    Need(!after_reasoning, "reasoning without the item that followed it");
  }

  void GeminiPart(Value part) {
    Only(part,
         {"text", "inlineData", "functionCall", "functionResponse", "thought", "thoughtSignature"});
    const auto payloads = {part["text"], part["inlineData"], part["functionCall"],
                           part["functionResponse"]};
    Need(std::ranges::count(payloads, false, &Value::missing) == 1,
         "a part without exactly one payload");
    if (part["text"] && !part["thoughtSignature"]) Words(part["text"]);
    if (const Value result = part["functionResponse"]) {
      Need(result["response"]["output"].is_string() || result["response"]["error"].is_string(),
           "a result that is not text");
      results_.push_back(result["id"].String() + result["name"].String());
    }
  }

  void Gemini(Value body) {
    for (const Value group : body["tools"].Items()) {
      Need(!group["functionDeclarations"].Items().empty(), "an empty list of tools");
      for (const Value tool : group["functionDeclarations"].Items())
        Define(tool, "parametersJsonSchema");
    }
    for (const Value content : body["contents"].Items()) {
      const std::vector<Value> parts = content["parts"].Items();
      Need(!parts.empty(), "an empty message");
      Need(content["role"].is("user") || (content["role"].is("model") && last_ == "user"),
           "the model follows no user");
      for (const Value part : parts) GeminiPart(part);
      Need(results_.empty() || results_.size() == parts.size(), "results mixed with other parts");
      CloseCalls();
      for (const Value part : parts) {
        const Value call = part["functionCall"];
        if (call && calls_.empty())
          Need(!part["thoughtSignature"].String().empty(), "a first call without a signature");
        if (call) Call(call["id"], SIZE_MAX, call["name"], call["args"]);
      }
      last_ = content["role"].String();
    }
  }

  const std::string_view format_;
  std::vector<std::string> broken_;
  std::set<std::string> seen_;
  std::vector<std::string> calls_;
  std::vector<std::string> results_;
  std::map<std::string, std::string> outputs_;  // The type that each call's must have.
  std::set<std::string> programs_;              // Those that have not ended.
  std::string last_;
  bool paused_ = false;
};

}  // namespace

std::vector<std::string> BrokenRules(std::string_view format, Value body, bool ready) {
  return RuleCheck(format).Run(body, ready);
}

std::string WaitingProgram(Value body) {
  std::string waiting;
  const auto note = [&](Value part) {
    if (part["caller"]) waiting = CallerOf(part);
    if (OneOf(part["type"], {"code_execution_tool_result", "program_output"})) waiting.clear();
  };
  for (const Value message : MessagesOf(body)) {
    if (body["messages"] && message["role"].is("assistant")) waiting.clear();
    note(message);
    for (const Value block : message["content"].Items()) note(block);
  }
  return waiting;
}

std::vector<Value> MessagesOf(Value body) {
  for (const char* name : {"messages", "input", "contents"}) {
    if (body[name]) return body[name].Items();
  }
  return {};
}

}  // namespace oncelog::test
