// Classifiers' fine-tuning. tests/peers/test_finetuning.py compares its figures with timm's.

#include <set>

#include "lockstep/io/text.hpp"

#include "cli/mixed_vit.hpp"
#include "cli/workspace.hpp"

namespace lockstep::testing {
namespace {

class FineTuning : public Workspace {
 protected:
  FineTuning() : Workspace("classify") { dir_.write("recipe.yaml", kMixedVit); }

  /// Beside the class folders. Each image has its folder's class, and some are `odd` too.
  void write_tags() const {
    std::set<std::filesystem::path> files;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(dir_ / "data")) {
      if (entry.is_regular_file()) files.insert(entry.path().lexically_relative(dir_ / "data"));
    }
    std::string table = "path,labels\n";
    for (int row = 0; const std::filesystem::path& file : files) {
      table += fmt::format("{},{}{}\n", file.string(), file.parent_path().filename().string(),
                           row++ % 2 == 1 ? "|odd" : "");
    }
    dir_.write("data/tags.csv", table);
  }
};

TEST_F(FineTuning, MixingHasTheSameBitsOnAnyRanksAndAcrossAResume) {
  ASSERT_THAT(train("1"), succeeds({"balanced_accuracy", "Class weights:"}));
  for (const int ranks : {2, 3, 8}) {
    ASSERT_THAT(train(std::to_string(ranks), {}, ranks), succeeds());
    EXPECT_TRUE(identical("1", std::to_string(ranks))) << ranks;
  }
  ASSERT_THAT(train("resumed", {"--stop-after", "2"}, 3), succeeds());
  ASSERT_THAT(train("resumed"), succeeds({"Resuming after step 2"}));
  EXPECT_TRUE(identical("1", "resumed"));

  // Each of these was at work in those steps.
  for (const std::string off : {"augment.mixup=0", "augment.cutmix=0", "model.drop_path=0"}) {
    ASSERT_THAT(train(off, set({off})), succeeds());
    EXPECT_NE(result<std::string>(off, "fingerprint"), result<std::string>("1", "fingerprint"))
        << off;
  }
}

TEST_F(FineTuning, ClassWeightsAreNormalisedOverTheWholeBatch) {
  const Words unmixed = set({"augment.mixup=0", "augment.cutmix=0", "sampler.balance=0"});
  std::filesystem::remove(*std::filesystem::directory_iterator(dir_ / "data/train/class00"));
  ASSERT_THAT(train("1", unmixed), succeeds());
  ASSERT_THAT(train("3", unmixed, 3), succeeds());
  EXPECT_TRUE(identical("1", "3"));
}

TEST_F(FineTuning, BalancedWeightsCorrectOnlyWhatTheSamplerLeaves) {
  std::filesystem::remove(*std::filesystem::directory_iterator(dir_ / "data/train/class00"));
  const std::string even = "Class weights: class00 1, class01 1,";
  EXPECT_THAT(train("drawn", {"--stop-after", "0"}), succeeds({even}));
  const Outcome weighed = train("weighed", set({"sampler.balance=0"}) + Words{"--stop-after", "0"});
  EXPECT_THAT(weighed, succeeds({"Class weights: class00 1."}));
}

TEST_F(FineTuning, SeveralClassesAnImageNeedTheirKey) {
  write_tags();
  EXPECT_THAT(train("plain"), fails_with(2, {"tags.csv", "model.multi_label=true"}));
  const Words several = set({"model.multi_label=true"});
  ASSERT_THAT(train("1", several), succeeds({"mAP", "odd"}));
  ASSERT_THAT(train("3", several, 3), succeeds());
  EXPECT_TRUE(identical("1", "3"));
  EXPECT_THAT(io::read_text(dir_ / "1/report.html"), ::testing::HasSubstr(", odd"));

  ASSERT_THAT(lockstep({"pack", "data", "--multi-label", "--out", "shards"}), succeeds());
  EXPECT_THAT(lockstep({"inspect", "shards", "--out", "shards.html"}), succeeds());
  EXPECT_THAT(lockstep({"train", "recipe.yaml", "--data", "shards", "--out", "packed"}),
              fails_with(2, {"model.multi_label=true"}));
}

TEST_F(FineTuning, AFrozenBackboneStaysAsItWas) {
  const Words frozen = set({"freeze.backbone=true"});
  ASSERT_THAT(train("early", frozen + set({"steps=1"})), succeeds());
  ASSERT_THAT(train("late", frozen), succeeds());
  const io::Hdf5Reader early = open("early/checkpoint.h5");
  const io::Hdf5Reader late = open("late/checkpoint.h5");
  for (const std::string& name : early.datasets("/model")) {
    EXPECT_EQ(early.read("/model/" + name) == late.read("/model/" + name), !name.starts_with("fc."))
        << name;
  }
}

TEST_F(FineTuning, RefusesSettingsThatDoNotFit) {
  for (const auto& [settings, words] : std::vector<std::pair<Words, std::string>>{
           {{"loss.class_weights=[1, 2]"}, "a number for each of the dataset's"},
           {{"eval.metric=mAP"}, "is for models with model.multi_label"},
           {{"freeze.backbone=true", "freeze.layers=[norm.]"}, "exclude each other"},
           {{"augment.cutmix=0", "augment.cutmix_share=1"}, "unless augment.cutmix is above 0"}}) {
    EXPECT_THAT(train("run", set(settings)), fails_with(2, {words}));
  }
}

}  // namespace
}  // namespace lockstep::testing
