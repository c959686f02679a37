#include "base/json.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/json_writer.h"
#include "base/text.h"

namespace oncelog::json {
namespace {

TEST(Json, KeepsEveryTokenAsItWasSpelled) {
  EXPECT_EQ(Parse(" {\"z\" : 1.0,\r\n\t\"a b\": [ 1e999 , -0 ,18446744073709551617, \"\\ud83d "
                  "\\/\\u0000\" ] } ")
                .value(),
            R"({"z":1.0,"a b":[1e999,-0,18446744073709551617,"\ud83d \/\u0000"]})");
  for (const char* text : {"0", "null", R"("")", "[]", "{}", R"({"":{"\"":"\\"}})", "-1.5E+3"}) {
    EXPECT_EQ(Parse(text).value(), text);
  }
}

// Every value inside, each after its name.
std::string Spread(Value value) {
  std::string all = fmt::format("<{}>", value.text());
  value.ForEach([&](Value name, Value inner) {
    all += fmt::format("({} {})", name.text(), Spread(inner));
    return true;
  });
  return all;
}

TEST(Json, ADocumentHasTheValuesThatReadingItAgainFinds) {
  const std::string long_list = fmt::format("[{}]", fmt::join(std::vector<int>(70'000, 1), ", "));
  for (const std::string& text : std::vector<std::string>{
           "7", " \"a\" ", "[ ]", "{ }",
           R"( { "a" : [ 1 , { } , [ ] , [[ "x y" ]] ] , "" : { "\"" : null } , "\u0061" : 2 } )",
           R"({"a":{"b":[true,-1.5e3]},"c":"\\"})", "{\"k\":" + long_list + ",\"l\":[2]}"}) {
    const Document document = Document::Parse(text).value();
    const std::string minified = Parse(text).value();
    EXPECT_EQ(Spread(document.root()), Spread(Value(minified)));
    EXPECT_EQ(document.root()["a"].text(), Value(minified)["a"].text());
    if (!document.root().is_object()) continue;
    const Document again = Document::Of(Object(document.root()).members());
    EXPECT_EQ(Spread(again.root()), Spread(Value(minified)));
  }
  EXPECT_EQ(Document::Parse(R"({"a":1,"\u0061":2})").value().root()["a"].text(), "2");
  EXPECT_FALSE(Document::Parse("[1 2]"));
}

TEST(Json, RefusesAllThatIsNotJson) {
  for (const char* text : {"",
                           " ",
                           "1 2",
                           "1,2",
                           "1],[2",
                           "1]",
                           "[1",
                           "[1,]",
                           "[,1]",
                           "[1 2]",
                           "[1}",
                           "{]",
                           "{",
                           "}",
                           "]",
                           R"({"a"})",
                           R"({"a":})",
                           R"({"a":1,})",
                           R"({a:1})",
                           R"({1:1})",
                           R"({"a" 1})",
                           R"({"a":1 "b":2})",
                           R"({"a":1}x)",
                           R"({"a":1}{})",
                           "[1,tru]",
                           "truee",
                           "t rue",
                           "nul",
                           "01",
                           "1.",
                           ".5",
                           "1e",
                           "+1",
                           "-",
                           "0x1",
                           "NaN",
                           R"("\q")",
                           R"("\u12")",
                           R"("\u+123")",
                           R"({"\x":1})",
                           R"("a)",
                           R"("a"b)",
                           R"(1"a")",
                           R"("a""b")",
                           "\"\t\"",
                           "\"\xFF\"",
                           "\"\xED\xA0\xBD\"",
                           "'a'",
                           "1,",
                           ":",
                           "[:]",
                           "\f1"}) {
    EXPECT_FALSE(Parse(text)) << text;
  }
  for (const char* text :
       {R"({"a":{"name":"x":"y"}}})", R"(["a":1]])", R"([{"k":"a":?}}])", R"("a":1])"}) {
    EXPECT_FALSE(Parse(text)) << text;
  }
  EXPECT_FALSE(Parse(std::string_view("1\0", 2)));
}

TEST(Json, HasADepthLimit) {
  const auto nested = [](std::size_t depth) {
    return std::string(depth, '[') + std::string(depth, ']');
  };
  EXPECT_TRUE(Parse(nested(kJsonDepthMax)));
  EXPECT_THAT(Parse(nested(kJsonDepthMax + 1)).error().message,
              testing::HasSubstr("deeper than 256"));
  EXPECT_FALSE(Parse(nested(1'000'000)));
}

TEST(Json, ValuesAreExactSlices) {
  const Value value(R"({"a":[{},[1],"]"],"\u0062":{"c":null},"a":[{"x":[]},2],"n":1e3})");
  EXPECT_EQ(value["a"].text(), R"([{"x":[]},2])");
  EXPECT_EQ(value["a"].Items().at(0).text(), R"({"x":[]})");
  EXPECT_EQ(value["b"].text(), R"({"c":null})");
  EXPECT_TRUE(!value["b"]["c"] && !value["b"]["c"].missing() && value["b"]["d"]["e"].missing());
  EXPECT_EQ(value["n"].Integer(), 1000);
  for (const char* text : {"1.5", "1e999", "9007199254740993", R"("1")", "null", "true"})
    EXPECT_FALSE(Value(text).Integer());
}

TEST(Json, StringsSurviveDecodingAndWriting) {
  EXPECT_EQ(Value(R"("\ud83d\ude42\u00e9\n\/")").String(), "🙂é\n/");
  for (const char* text : {R"("\ud83d")", R"("\ude42x\ud83d")", R"("a\u0000\u001f\"\\/é🙂")"}) {
    EXPECT_EQ(Quoted(Value(text).String()), std::string(text)) << text;
  }
  EXPECT_EQ(Quoted("a\xFF\xC3"), "\"a\uFFFD\uFFFD\"");
  EXPECT_EQ(WithoutSurrogates(Value(R"("한\ud83d")").String()), "한\uFFFD");
  EXPECT_EQ(WithoutSurrogateEscapes(R"(["\ud83d\ude42\ud83d","\\ud83d\uDE42"])"),
            R"(["\ud83d\ude42\ufffd","\\ud83d\ufffd"])");
}

TEST(Json, EqualityIgnoresOrderAndEscapes) {
  EXPECT_TRUE(Equal(Value(R"({"a":[{"x":1,"y":2}],"b":"\u00e9"})"),
                    Value(R"({"b":"é","a":[{"y":2,"x":1}]})")));
  EXPECT_FALSE(Equal(Value("[1,2]"), Value("[2,1]")));
  EXPECT_FALSE(Equal(Value("18446744073709551617"), Value("18446744073709551616")));
}

TEST(Text, IdsAndPrintableText) {
  EXPECT_TRUE(IsId("é a/b") && IsId(std::string(256, 'x')));
  for (const std::string& bad :
       {std::string(), std::string(257, 'x'), std::string("a\n"), std::string("\x7F"),
        std::string("\xC2\x85"), std::string("\xED\xA0\xBD")}) {
    EXPECT_FALSE(IsId(bad));
  }
  EXPECT_EQ(Printable("\x1B[2J\n\xFF"), R"(\u001b[2J\n\xff)");
  EXPECT_EQ(Printable("🙂🙂🙂", 2), "🙂🙂…");
}

}  // namespace
}  // namespace oncelog::json
