#include "lockstep/config/recipe.hpp"

#include <gmock/gmock.h>

#include "lockstep/base/error.hpp"
#include "lockstep/base/random.hpp"
#include "lockstep/config/faults.hpp"

#include "support/throws.hpp"

namespace lockstep::config {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using testing::throws_with;

Recipe read(const std::string& yaml, const std::vector<std::string>& overrides = {}) {
  return Recipe::parse(
      {
          integer("batch", "64", "").at_least(1),
          integer("lanes", "auto", "").at_least(1).one_of({"auto", "ranks"}),
          integer("steps", kOptional, "").instead_of("epochs"),
          integer("epochs", kOptional, "").instead_of("steps"),
          number("optimizer.lr", "0.1", "").above(0),
          text("optimizer.kind", "sgd", "").one_of({"sgd", "adam"}),
          flag("augment.flip", "true", ""),
          numbers("augment.erase.area", "[0.02, 0.33]", "").between(0, 1),
          integers("image.size", "[256, 128]", "").of_length(2),
          text("model.weights", "none", ""),
          texts("model.frozen", "[]", ""),
      },
      yaml, overrides);
}

auto reading(const std::string& yaml, const std::vector<std::string>& overrides = {}) {
  return [=] { read(yaml, overrides); };
}

TEST(Recipe, DefaultsApply) {
  const Recipe recipe = read("# nothing\n");
  EXPECT_EQ(recipe.integer("batch"), 64);
  EXPECT_EQ(recipe.text("lanes"), "auto");
  EXPECT_TRUE(recipe.flag("augment.flip"));
  EXPECT_THAT(recipe.integers("image.size"), ElementsAre(256, 128));
  EXPECT_THAT(recipe.numbers("augment.erase.area"), ElementsAre(0.02, 0.33));
  EXPECT_THAT(recipe.texts("model.frozen"), IsEmpty());
  EXPECT_FALSE(recipe.has("steps"));
}

TEST(Recipe, NestedAndDottedKeysMix) {
  const Recipe recipe = read(
      "optimizer:\n  lr: 3.5e-4\noptimizer.kind: Adam\naugment: {flip: no, erase.area: [0, 1]}\n"
      "model:\n  # weights: x\n");
  EXPECT_EQ(recipe.number("optimizer.lr"), 3.5e-4);
  EXPECT_EQ(recipe.text("optimizer.kind"), "adam");
  EXPECT_FALSE(recipe.flag("augment.flip"));
  EXPECT_THAT(recipe.numbers("augment.erase.area"), ElementsAre(0, 1));
  EXPECT_EQ(recipe.origin("optimizer.lr"), "recipe:2");
}

TEST(Recipe, WholeNumbersHaveManySpellings) {
  for (const std::string spelling :
       {"1000", "1e3", "1000.0", "+1000", "1_000", "'1000'", "01000"}) {
    EXPECT_EQ(read("batch: " + spelling).integer("batch"), 1000) << spelling;
  }
  EXPECT_EQ(read("steps: 9007199254740993").integer("steps"), 9007199254740993);
}

TEST(Recipe, ValuesThatDoNotFitAreRefused) {
  for (const std::string value : {"1.5", "0", "1e30", "nan", "0x10", "ten", "[1]", "", "1 000"}) {
    EXPECT_THAT(reading("\nbatch: " + value),
                throws_with<BadInput>("recipe:2", "batch", "a whole number, at least 1"))
        << value;
  }
  for (const std::string value : {"nan", ".nan", "inf", "1e999", "0", "-1", "1e", "+-1"}) {
    EXPECT_THAT(reading("", {"optimizer.lr=" + value}), throws_with<BadInput>("--set", "above 0"))
        << value;
  }
  EXPECT_THAT(reading("optimizer.lr: 0,1"), throws_with<BadInput>("decimal point"));
  EXPECT_THAT(reading("optimizer.kind: adm"), throws_with<BadInput>("Did you mean adam?"));
  EXPECT_THAT(reading("lanes: all"), throws_with<BadInput>("or auto or ranks"));
  EXPECT_THAT(reading("image.size: 64x32"), throws_with<BadInput>("list of 2", "[a, b]"));
  EXPECT_THAT(reading("image.size: [[1], 2]"), throws_with<BadInput>("only numbers or words"));
  EXPECT_THAT(reading("augment.flip: 0.5"), throws_with<BadInput>("true or false"));
}

TEST(Recipe, UnknownKeysGetASuggestion) {
  EXPECT_THAT(reading("optimiser:\n  lr: 1"),
              throws_with<BadInput>("recipe:2", "'optimiser.lr'", "Did you mean optimizer.lr?"));
  EXPECT_THAT(reading("lr: 1"), throws_with<BadInput>("Did you mean optimizer.lr?"));
  EXPECT_THAT(reading("", {"batch_size=1"}), throws_with<BadInput>("Did you mean batch?"));
  EXPECT_THAT(reading("temperature: 1"), throws_with<BadInput>("lockstep keys"));
  EXPECT_THAT(reading("optimizer: adam"), throws_with<BadInput>("section", "optimizer.kind"));
}

TEST(Recipe, NoSuggestionIsAnotherFeature) {
  const std::vector<std::string> keys{"augment.mix",    "augment.flip",         "augment.pad",
                                      "loss.smoothing", "nms.min_score",        "optimizer.lr",
                                      "schedule.gamma", "schedule.warmup_steps"};
  for (const char* name : {"augment.mixup", "augment.vflip", "augment.flip_vertical", "augment.hue",
                           "loss.gamma", "nms.max_score", "optimizer.lr_decay"}) {
    EXPECT_EQ(intended_key(name, keys), "") << name;
  }
  for (const char* name : {"schedule.warmup", "optimizer.warmup_steps", "warmup_steps",
                           "shcedule.Warmup-steps", "train.warmup_steps"}) {
    EXPECT_EQ(intended_key(name, keys), "schedule.warmup_steps") << name;
  }
  EXPECT_EQ(intended_key("lr0", keys), "optimizer.lr");
  EXPECT_EQ(intended_key("fliplr", keys), "augment.flip");
  EXPECT_EQ(intended_key("flipud", keys), "");
}

TEST(Recipe, AllFaultsAreReportedUpToALimit) {
  EXPECT_THAT(reading("batch: 0\nsteps: 1\nepochs: 1\nheat: 1", {"optimizer.kind=x"}),
              throws_with<BadInput>("recipe:1", "recipe:3", "recipe:4", "--set: optimizer.kind"));
  std::string many;
  for (int i = 0; i < 4000; ++i) many += fmt::format("key{}: 1\n", i);
  EXPECT_THAT(reading(many), throws_with<BadInput>(
                                 "'key19'. `lockstep keys` lists them all.\nThere may be more."));
}

TEST(Recipe, RepeatedKeysAreRefused) {
  EXPECT_THAT(reading("batch: 1\nbatch: 2"), throws_with<BadInput>("recipe:2", "recipe:1"));
  EXPECT_THAT(reading("optimizer: {lr: 1}\noptimizer.lr: 1"), throws_with<BadInput>("again"));
  EXPECT_THAT(reading("steps: 1\nepochs: 2"), throws_with<BadInput>("epochs and steps"));
}

TEST(Recipe, OverridesWinAndDisplaceTheirRival) {
  const Recipe recipe = read("batch: 8\nepochs: 3", {"batch=16", "batch = 32", "steps=5",
                                                     "image.size=[9,7]", "model.weights=a #1: b"});
  EXPECT_EQ(recipe.integer("batch"), 32);
  EXPECT_EQ(recipe.integer("steps"), 5);
  EXPECT_FALSE(recipe.has("epochs"));
  EXPECT_THAT(recipe.integers("image.size"), ElementsAre(9, 7));
  EXPECT_EQ(recipe.text("model.weights"), "a #1: b");
  EXPECT_THAT(reading("", {"batch"}), throws_with<BadInput>("KEY=VALUE"));
  EXPECT_THAT(reading("", {"image.size=[9,"}), throws_with<BadInput>("Quote a list"));
  EXPECT_THAT(reading("", {"image.size=[9,7],3"}), throws_with<BadInput>("after the value"));
}

TEST(Recipe, RequiredKeysAreMissed) {
  EXPECT_THAT([] { Recipe::parse(shared_keys(), "seed: 1"); }, throws_with<BadInput>("lacks task"));
}

TEST(Recipe, MalformedYamlIsRefused) {
  EXPECT_THAT(reading("batch: 1\nimage.size: [1"), throws_with<BadInput>("not valid YAML"));
  EXPECT_THAT(reading("- batch"), throws_with<BadInput>("recipe:1", "`key: value`"));
  EXPECT_THAT(reading("batch: 1\n---\nsteps: 2"), throws_with<BadInput>("recipe:3", "second"));
  EXPECT_THAT(reading("image:\n\tsize: [1, 1]\nmodel:\n\tweights: a"),
              throws_with<BadInput>("recipe:2", "tab"));
  EXPECT_THAT(reading("batch:\u00A01\nsteps: 2"), throws_with<BadInput>("recipe:1", "U+00A0"));
  EXPECT_THROW(read(","), BadInput);
  EXPECT_EQ(read("---\nbatch: 1\n...\n").integer("batch"), 1);
}

TEST(Recipe, AliasesWorkWithinLimits) {
  EXPECT_EQ(read("batch: &n 4\nlanes: *n").integer("lanes"), 4);
  EXPECT_THAT(reading("a: &a {b: *a}"), throws_with<BadInput>("nest"));
  std::string bomb = "k0: &k0 {a: 1}\n";
  for (int level = 1; level < 7; ++level) {
    bomb += fmt::format("k{0}: &k{0} {{", level);
    for (int i = 0; i < 30; ++i) bomb += fmt::format("x{}: *k{}, ", i, level - 1);
    bomb += "}\n";
  }
  EXPECT_THAT(reading(bomb), throws_with<BadInput>("at most 10000"));
  EXPECT_THROW(read("a: " + std::string(100'000, '[')), BadInput);
}

TEST(Recipe, YamlIsCanonical) {
  EXPECT_EQ(read("optimizer.lr: 1E-5\nsteps: 1e2\naugment.flip: ON").yaml(),
            "batch: 64\nlanes: auto\nsteps: 100\n"
            "augment:\n  erase.area: [0.02, 0.33]\n  flip: true\n"
            "image:\n  size: [256, 128]\nmodel:\n  frozen: []\n  weights: none\n"
            "optimizer:\n  kind: sgd\n  lr: 1.0e-05\n");
}

TEST(Recipe, AnyTextSurvivesBeingWrittenAndRead) {
  const std::vector<std::string> pieces = {"a", " ", "#", ": ", "\"", "\\", "\n", "é", "null", "]"};
  for (Index trial = 0; trial < 200; ++trial) {
    Random random(1, trial, 0, "text");
    std::string weights;
    for (Index i = random.below(5); i > 0; --i) weights += pieces[random.below(std::ssize(pieces))];
    const std::vector<Key> keys = {text("model.weights", "none", "")};
    const Recipe recipe(keys, {{"model.weights", {.items = {weights}}, "test"}});
    EXPECT_EQ(Recipe::parse(keys, recipe.yaml()).text("model.weights"), weights);
  }
}

TEST(Recipe, DifferencesIgnoreSpelling) {
  EXPECT_THAT(differences(read("batch: 64.0"), read("optimizer.lr: 1e-1")), IsEmpty());
  EXPECT_THAT(differences(read("epochs: 2"), read("steps: 9\nimage.size: [4, 2]")),
              ElementsAre("epochs: 2 -> (not set)", "image.size: [256, 128] -> [4, 2]",
                          "steps: (not set) -> 9"));
}

TEST(Recipe, ReadingAKeyWronglyIsOurMistake) {
  const Recipe recipe = read("");
  EXPECT_THROW(recipe.integer("absent"), Failure);
  EXPECT_THROW(recipe.integer("optimizer.lr"), Failure);
  EXPECT_THROW(recipe.integer("steps"), Failure);
  EXPECT_THROW(recipe.integer("lanes"), Failure);
}

}  // namespace
}  // namespace lockstep::config
