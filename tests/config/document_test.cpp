#include "lockstep/config/document.hpp"

#include <random>

#include "lockstep/base/error.hpp"
#include "lockstep/config/translator.hpp"

#include "support/temp_dir.hpp"
#include "support/throws.hpp"

namespace lockstep::config {
namespace {

using ::testing::ElementsAre;
using testing::TempDir;
using testing::throws_with;

Node yaml(const std::string& text) {
  return parse_document(text, "c.yml");
}

std::string literal(const std::string& text) {
  const auto node = parse_literal(text, "here");
  return node ? node->spelling() : "(no literal)";
}

TEST(Document, KeepsTagsOrderAndLines) {
  const Node root = yaml(
      "rate:\n  steps:\n  - !Decay\n    at: [1, 2]\n  - !Plain\n"
      "pair: !!python/tuple [a, '']\nnothing:\nword: !!str 5\n");
  EXPECT_EQ(root.spelling(),
            "{rate: {steps: [!Decay {at: [1, 2]}, !Plain null]}, pair: [a, ], nothing: null, "
            "word: 5}");
  EXPECT_EQ(root.find("rate.steps.0.at")->origin, "c.yml:4");
  EXPECT_EQ(root.find("pair")->tag, "python/tuple");
  EXPECT_EQ(root.find("rate.steps.2"), nullptr);
}

TEST(Document, ExpandsAnchorsAndMergeKeys) {
  EXPECT_EQ(yaml("a: &x {p: 1, q: 2}\nb: {<<: *x, q: 3}").find("b")->spelling(), "{q: 3, p: 1}");
}

TEST(Document, RefusesAKeyThatContradictsItself) {
  EXPECT_EQ(yaml("a: 1\na: 1").children.size(), 1);
  EXPECT_THAT([] { yaml("a: 1\nb: 2\na: 3"); }, throws_with<BadInput>("c.yml:3", "after c.yml:1"));
}

TEST(Document, ASmallFileCannotExpandWithoutBound) {
  std::string laughs = "a0: &a0 [x, x]\n";
  for (int i = 1; i < 25; ++i) laughs += fmt::format("a{0}: &a{0} [*a{1}, *a{1}]\n", i, i - 1);
  EXPECT_THAT([&] { yaml(laughs); }, throws_with<BadInput>("at most 100000 values"));
  EXPECT_THAT([] { yaml("a: &a [*a]"); }, throws_with<BadInput>("nest more than 32"));
}

class Bases : public ::testing::Test {
 protected:
  Node load(const std::string& text) const {
    const auto file = dir_.write("top/main.yml", text);
    return with_bases(parse_document(text, file.string()), file);
  }

  TempDir dir_;
};

TEST_F(Bases, MapsMergeAndListsReplace) {
  dir_.write("root.yml", "m: {a: 1, b: 1, c: 1}\nl: [1, 2]\nkept: {x: 1}");
  dir_.write("one.yml", "_BASE_: root.yml\nm: {b: 2, c: 2}");
  dir_.write("top/two.yml", "\xEF\xBB\xBFm:\r\n  c: 3\r\n");
  const Node merged = load("l: [3]\n_BASE_: ['..\\one.yml', two.yml]\nkept:\n");
  EXPECT_EQ(merged.spelling(), "{m: {a: 1, b: 2, c: 3}, l: [3], kept: {x: 1}}");
  EXPECT_EQ(merged.find("m.b")->origin, (dir_ / "one.yml:2").string());
}

TEST_F(Bases, MissingFilesAndCirclesAreRefused) {
  EXPECT_THAT([&] { load("\n_BASE_: absent.yml"); },
              throws_with<BadInput>("main.yml:2 (_BASE_)", "absent.yml"));
  dir_.write("back.yml", "_BASE_: top/main.yml");
  EXPECT_THAT([&] { load("_BASE_: ../back.yml"); }, throws_with<BadInput>("back.yml:1", "circle"));
  for (int i = 0; i < 30; ++i) {
    dir_.write(fmt::format("top/{}", i), fmt::format("_BASE_: [{0}, {0}]", i + 1));
  }
  dir_.write("top/30", "");
  EXPECT_THAT([&] { load("_BASE_: 0"); }, throws_with<BadInput>("at most 64 files"));
}

TEST(Literal, ReadsWhatPythonWould) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"(("a", 'b',))", "[a, b]"},
      {"('a')", "a"},
      {"()", "[]"},
      {"1, -2.5e-3", "[1, -2.5e-3]"},
      {"{'k': [True, None], # why\n 2: (1.,)}", "{k: [True, null], 2: [1.]}"},
      {R"('a\t\x41\u00e9\d' r'\n' """"q" """)", "a\tAé\\d\\n\"q\" "},
  };
  for (const auto& [text, spelling] : cases) EXPECT_EQ(literal(text), spelling) << text;
  for (const char* text : {"", "word", "1 + 1", "1-1", "f(1)", "[1 2]", "'open", "{1}", "(1,"}) {
    EXPECT_EQ(literal(text), "(no literal)") << text;
  }
  EXPECT_EQ(literal(std::string(100'000, '[')), "(no literal)");
}

TEST(Literal, InCodeItKnowsLinesAndEarlierNames) {
  const Node name = Node::scalar("db", "");
  const Names names = [&](const std::string& text) { return text == "c.name" ? &name : nullptr; };
  const std::string code = "x = {\n 'out': f'{{{c.name}}}/x', 'n': c.name}\ny = [\n open('f')]";
  std::size_t at = 3;
  const Node value = read_literal(code, at, "c.py", names);
  EXPECT_EQ(value.spelling(), "{out: {db}/x, n: db}");
  EXPECT_EQ(value.find("out")->origin, "c.py:2");
  EXPECT_TRUE(code.substr(at).starts_with("\ny ="));
  at += 4;
  EXPECT_THAT([&] { read_literal(code, at, "c.py", names); },
              throws_with<BadInput>("c.py:4", "open('f')", "never executed"));
}

TEST(Literal, RandomTextIsAValueOrNone) {
  const std::string letters = "()[]{},:'\"\\#\n 1e-.fxuN";
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  int values = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string text(random() % 8, ' ');
    for (char& letter : text) letter = letters[random() % letters.size()];
    values += parse_literal(text, "here") ? 1 : 0;
  }
  EXPECT_GT(values, 50);
}

ConfigTranslator translator_of(const std::string& text,
                               const std::vector<Assignment>& overrides = {}) {
  return {yaml(text), "c.yml", overrides};
}

TEST(ConfigTranslator, GivesSettingsThatPointAtThePeersKeys) {
  ConfigTranslator translator =
      translator_of("S:\n  LR: 1\n  AT: [[1, 2], [3]]\nA: 1\nB: {x: 1}", {{"S.LR", "0.5"}});
  translator.copy("S.LR", "lr");
  translator.copy("S.AT", "at");
  translator.copy("S.GAMMA", "gamma", "0.1");
  translator.copy("S.OTHER", "other");
  for (const char* key : {"A", "B", "C"}) translator.no_effect(key, "why");
  const auto [settings, notes] = translator.close();
  std::vector<std::string> lines;
  for (const Setting& setting : settings) {
    lines.push_back(setting.key + '=' + setting.value.items.back() + ' ' + setting.origin);
  }
  EXPECT_THAT(lines, ElementsAre("lr=0.5 --set (S.LR)", "at=3 c.yml:3 (S.AT)",
                                 "gamma=0.1 c.yml (the default of S.GAMMA)"));
  EXPECT_THAT(notes, ElementsAre("A, B have no effect: why."));
}

TEST(ConfigTranslator, DropsNoKey) {
  const auto closing = [](const std::string& text, const std::vector<Assignment>& overrides = {}) {
    return [=] {
      ConfigTranslator translator = translator_of(text, overrides);
      translator.number("SOLVER.BASE_LR", 1);
      translator.flag("ops.0.Flip.on", true);
      translator.close({"optimizer.lr"});
    };
  };
  EXPECT_NO_THROW(closing("SOLVER:\nops: [Flip: {}]")());
  EXPECT_THAT(closing("SOLVER:\n  BASE_RL: 2"),
              throws_with<BadInput>("c.yml:2", "Did you mean SOLVER.BASE_LR?"));
  EXPECT_THAT(closing("ops: [Flip: {}, Blur: {}]"), throws_with<BadInput>("'ops.1.Blur'"));
  EXPECT_THAT(closing("SOLVER: {A: 1, B: 1}\nC: 1"),
              throws_with<BadInput>("'SOLVER.A'", "'SOLVER.B'", "'C'"));
  EXPECT_THAT(closing("SOLVER: 3"), throws_with<BadInput>("SOLVER is a section"));
  EXPECT_THAT(closing("SOLVER: {BASE_LR: fast}"), throws_with<BadInput>("c.yml:1", "a number"));
  EXPECT_THAT(closing("a:", {{"a", "1"}}), throws_with<BadInput>("--set: unknown key 'a'"));
  EXPECT_THAT(closing("", {{"optimiser.lr", "1"}}), throws_with<BadInput>("mean optimizer.lr?"));
  EXPECT_THAT(closing("SOLVER: {BASE_LR: 1}", {{"SOLVER.BASE_LR.x", "1"}}),
              throws_with<BadInput>("has no part 'x'"));
}

TEST(ConfigTranslator, RefusesByValueAndNotBySpelling) {
  ConfigTranslator translator = translator_of("n: 2.0\non: Yes\nl: [3, 4]\nnorm: GN");
  translator.require("n", {"1", "2"});
  translator.require("on", {"true"});
  translator.require("l", {"[3, 4]"});
  translator.require("absent", {"1"});
  EXPECT_THAT([&] { translator.require("l", {"3"}); },
              throws_with<BadInput>("c.yml:3 (l): [3, 4] is not supported"));
  EXPECT_THAT([&] { translator.choice("norm", "BN", {{"BN", "batch"}}); },
              throws_with<BadInput>("c.yml:4 (norm): GN", "only BN"));
}

}  // namespace
}  // namespace lockstep::config
