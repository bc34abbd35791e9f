// The published re-identification recipes, shrunk, keep the promise.

#include <algorithm>

#include "cli/workspace.hpp"
#include "support/datasets.hpp"

namespace lockstep::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

class ShrunkRecipe : public Workspace {
 protected:
  /// Thaws after step 2, fills its memory from step 1 and averages from step 4.
  Outcome train_shrunk(const std::string& name, const std::string& out, int ranks,
                       const Words& more = {}) const {
    Words arguments = training(out);
    arguments[1] = fmt::format("{}/inputs/reid/{}.yaml", LOCKSTEP_SOURCE_DIR, name);
    const Words shrink = set(
        {"model.weights=none", "model.width=4", "model.blocks=[1, 1, 2, 1]", "image.size=[48, 32]",
         "batch=16", "sampler.per_identity=4", "steps=8", "schedule.warmup_steps=2",
         "freeze.steps=2", "loss.memory.weight=0.1", "loss.memory.size=40", "loss.memory.start=1",
         "swa.start=4", "swa.period=2", "precise_bn.batches=2"});
    return lockstep(arguments + shrink + more, {.ranks = ranks});
  }

  void expect_same_run(const std::string& a, const std::string& b) const {
    EXPECT_TRUE(identical(a, b));
    // The memory and the averages are outside /model.
    EXPECT_EQ(snapshot(a).at("checkpoint.h5"), snapshot(b).at("checkpoint.h5")) << b;
  }
};

class EachRecipe : public ShrunkRecipe, public ::testing::WithParamInterface<std::string> {};

TEST_P(EachRecipe, HasTheSameBitsOnAnyRanksAndAcrossResumes) {
  const std::string& name = GetParam();
  // AGW freezes nothing of itself.
  const Words options = name == "agw-r50" ? set({"freeze.layers=[backbone.]"}) : Words{};
  ASSERT_THAT(train_shrunk(name, "1", 0, options), succeeds());
  const std::string memory = name == "mgn-r50-ibn" ? "b3_stripes" : "heads";
  EXPECT_THAT(open("1/checkpoint.h5").read_array<double>("optimizer/memory." + memory + ".labels"),
              Each(::testing::Ge(0)));
  for (const int ranks : {2, 3, 4}) {
    ASSERT_THAT(train_shrunk(name, std::to_string(ranks), ranks, options), succeeds());
    expect_same_run("1", std::to_string(ranks));
  }

  ASSERT_THAT(train_shrunk(name, "parts", 0, options + Words{"--stop-after", "1"}), succeeds());
  ASSERT_THAT(train_shrunk(name, "parts", 2, options + Words{"--stop-after", "7"}), succeeds());
  ASSERT_THAT(train_shrunk(name, "parts", 0, options), succeeds({"Resuming after step 7"}));
  expect_same_run("1", "parts");

  ASSERT_THAT(lockstep(evaluating("4/checkpoint.h5", "alone.h5")), succeeds());
  for (const std::string metric : {"eval/rank1", "eval/mAP", "eval/mINP"}) {
    EXPECT_THAT(open("alone.h5").read_array<double>(metric),
                ElementsAre(open("4/results.h5").read_array<double>(metric).back()));
  }
}

INSTANTIATE_TEST_SUITE_P(Reid, EachRecipe,
                         ::testing::Values("agw-r50", "sbs-r50", "sbs-r101-ibn", "mgn-r50-ibn"),
                         [](const auto& test) {
                           std::string name = test.param;
                           std::ranges::replace(name, '-', '_');
                           return name;
                         });

TEST_F(ShrunkRecipe, TrainsAsOnOneRankWhenNoRankHoldsANegative) {
  const Words options = set({"batch=64", "sampler.per_identity=16", "loss.memory.size=160"});
  ASSERT_THAT(train_shrunk("sbs-r50", "1", 0, options), succeeds());
  ASSERT_THAT(train_shrunk("sbs-r50", "8", 8, options), succeeds({"8 ranks"}));
  expect_same_run("1", "8");

  ASSERT_THAT(train_shrunk("sbs-r50", "without", 0, options + set({"loss.triplet.weight=0"})),
              succeeds());
  const auto first_loss = [&](const std::string& run) {
    return open(run + "/results.h5").read_array<double>("train/loss").front();
  };
  EXPECT_GT(first_loss("8"), first_loss("without") + 0.1);
}

// A non-local block's maps have one channel, so here a lane of them is 24 bytes long.
TEST_F(ShrunkRecipe, NarrowMapsInHalfPrecisionSplitUnevenly) {
  const Words options = set({"precision=fp16", "optimizer.clip_norm=5"});
  ASSERT_THAT(train_shrunk("sbs-r50", "1", 0, options), succeeds());
  ASSERT_THAT(train_shrunk("sbs-r50", "3", 3, options), succeeds());
  expect_same_run("1", "3");
}

class Distillation : public ShrunkRecipe {
 protected:
  Outcome train_thin(const std::string& out, const Words& assignments, int ranks = 0,
                     const Words& more = {}) const {
    dir_.write("thin.yaml",
               "{task: reid, batch: 16, steps: 4, image.size: [32, 16], optimizer.lr: 0.01}");
    Words arguments = training(out);
    arguments[1] = "thin.yaml";
    return lockstep(arguments + set(assignments) + more, {.ranks = ranks});
  }

  const Words resnest_{"model.backbone=resnest26", "model.width=4", "model.blocks=[1, 1, 1, 2]"};
  const Words taught_{"distill.weight=1", "distill.teacher=big", "distill.recipe=big/recipe.yaml"};
};

TEST_F(Distillation, WithOtherNormsHasTheSameBitsOnAnyRanksAndAcrossAResume) {
  ASSERT_THAT(train_thin("big", resnest_ + Words{"image.mean=[0.5, 0.5, 0.5]"}), succeeds());
  const Words pupil =
      taught_ + Words{"model.backbone=osnet_x0_25", "model.ibn=true",         "model.norm=group",
                      "model.norm_groups=4",        "model.neck_norm=frozen", "precision=bf16",
                      "distill.momentum=0.5"};
  ASSERT_THAT(train_thin("1", pupil), succeeds({"Distilling from big"}));
  ASSERT_THAT(train_thin("parts", pupil, 3, {"--stop-after", "2"}), succeeds());
  ASSERT_THAT(train_thin("parts", pupil, 2), succeeds({"Resuming after step 2"}));
  expect_same_run("1", "parts");
  const std::string name = "backbone.layer4.1.conv2.conv.weight";
  EXPECT_EQ(open("1/checkpoint.h5").read_array<double>("optimizer/teacher." + name),
            open("big/checkpoint.h5").read_array<double>("model/" + name));
  std::filesystem::remove_all(dir_ / "big");
  EXPECT_THAT(lockstep(evaluating("1", "alone.h5")), succeeds({"mAP"}));
}

TEST_F(Distillation, RefusesATeacherThatIsNotAsDescribed) {
  ASSERT_THAT(train_thin("big", resnest_), succeeds());
  const Words pupil = resnest_ + Words{"distill.weight=1", "distill.teacher=big"};
  EXPECT_THAT(train_thin("a", pupil), fails_with(2, {"distill.recipe=RUN/recipe.yaml"}));
  const auto described = [&](const std::string& more) {
    return pupil + Words{"distill.settings=[model.backbone=resnest14, model.width=4" + more + "]"};
  };
  EXPECT_THAT(train_thin("b", described("")),
              fails_with(2, {"no place for its backbone.layer4.1"}));
  EXPECT_THAT(train_thin("c", described(", model.pool=max")),
              fails_with(2, {"model.pool=average"}));

  write_market(dir_ / "more", {.classes = 30, .images = 2, .test_images = 1});
  EXPECT_THAT(lockstep(Words{"train", "thin.yaml", "--data", "more", "--out", "d"} +
                       set(resnest_ + taught_)),
              fails_with(2, {"does not know", "of the data's 30 identities"}));
}

TEST_F(ShrunkRecipe, RefusesSettingsThatCannotTrain) {
  EXPECT_THAT(train("a", set({"loss.memory.weight=1", "loss.memory.size=8"})),
              fails_with(2, {"a memory of 8 features cannot hold a batch of 16"}));
  EXPECT_THAT(train("b", set({"loss.cross_entropy.weight=0", "loss.triplet.weight=0"})),
              fails_with(2, {"every loss has a weight of 0"}));
  EXPECT_THAT(train("c", set({"model.architecture=mgn_2020"})), fails_with(2, {"model.embedding"}));
}

}  // namespace
}  // namespace lockstep::testing
