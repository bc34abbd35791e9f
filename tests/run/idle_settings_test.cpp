#include "run/recipe/idle_settings.hpp"

#include <filesystem>

#include "lockstep/io/files.hpp"
#include "lockstep/run/recipe/recipe.hpp"

#include "support/throws.hpp"

namespace lockstep::run {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using testing::throws_with;

std::vector<std::string> idle_in(const std::string& yaml,
                                 const std::vector<std::string>& overrides = {}) {
  const config::Recipe recipe = parse_recipe(yaml, "file", overrides);
  refuse_idle_milestones(recipe);
  return check_idle_settings(recipe);
}

TEST(IdleSettings, AreRefusedFromTheCommandLineAndNamedInAFile) {
  EXPECT_THAT([] { idle_in("task: reid", {"eval.rerank.k1=5"}); },
              throws_with<BadInput>("eval.rerank.k1 has no effect unless eval.rerank.enabled"));
  EXPECT_THAT(idle_in("task: reid", {"eval.rerank.k1=5", "eval.rerank.enabled=true"}),
              ElementsAre());
  EXPECT_THAT(idle_in("{task: reid, loss.triplet.margin: 0}", {"loss.triplet.weight=0"}),
              ElementsAre(HasSubstr("file:1: loss.triplet.margin has no effect")));
  EXPECT_THAT(idle_in("task: reid", {"swa.start=0", "swa.period=2", "ema.decay=null"}),
              ElementsAre());
}

TEST(IdleSettings, FollowTheTaskAndTheFamily) {
  const std::string ppyolo = "{task: detect, model.backbone: resnet18_vd}";
  struct Case {
    std::string yaml;
    std::string setting;
    std::string switched_on;
  };
  for (const Case& one : std::vector<Case>{
           {"task: classify", "augment.hue=0.2", "augment.jitter=1"},
           {"{task: reid, model.backbone: resnet18}", "model.non_local=true",
            "model.backbone=resnet50"},
           {"task: reid", "schedule.delay_epochs=2", "schedule.form=fast-reid"},
           {"task: detect", "augment.multiscale_every=2", "augment.multiscale=1.2"},
           {ppyolo, "loss.iou_aware.weight=2", "model.iou_aware=0.4"},
           {"{task: detect, model.backbone: resnet18_vd, augment.transforms: [flip]}",
            "augment.expand.ratio=2", "augment.transforms=[expand]"},
           {"task: text", "model.scale=1", "model.backbone=mobilenet_v3_small"},
           {"{task: text, eval.size: [64, 64]}", "eval.short_side=32", "eval.size=null"}}) {
    EXPECT_THAT([&] { idle_in(one.yaml, {one.setting}); }, throws_with<BadInput>("no effect"))
        << one.setting;
    EXPECT_THAT(idle_in(one.yaml, {one.setting, one.switched_on}), ElementsAre());
  }
  EXPECT_THAT(idle_in("task: detect", {"augment.hue=0.2", "augment.flip=0"}), ElementsAre());
}

TEST(IdleSettings, MilestonesAreRefusedWhereverTheyStandAndTheRemedyWorks) {
  const std::string yaml = "{task: detect, schedule: {milestone_steps: [5], gammas: [0.5]}}";
  EXPECT_THAT([&] { idle_in(yaml); },
              throws_with<BadInput>("--set 'schedule.milestones=[]' --set schedule.gammas=null"));
  EXPECT_THAT(idle_in(yaml, {"schedule.milestones=[]", "schedule.gammas=null"}), ElementsAre());
  EXPECT_THAT(idle_in(yaml, {"schedule.kind=step"}), ElementsAre());
}

TEST(IdleSettings, NoShippedRecipeHasAny) {
  int recipes = 0;
  for (const auto& entry :
       std::filesystem::recursive_directory_iterator(LOCKSTEP_SOURCE_DIR "/inputs")) {
    if (entry.path().extension() != ".yaml") continue;
    EXPECT_THAT(idle_in(io::read_file(entry)), ElementsAre()) << entry;
    ++recipes;
  }
  EXPECT_GT(recipes, 10);
}

}  // namespace
}  // namespace lockstep::run
