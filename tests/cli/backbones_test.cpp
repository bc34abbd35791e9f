// Tasks on backbones that their peers do not pair them with.

#include <nlohmann/json.hpp>

#include "cli/workspace.hpp"
#include "support/datasets.hpp"
#include "support/shapes.hpp"

namespace lockstep::testing {
namespace {

struct Pairing {
  std::string task;
  std::string model;

  friend std::ostream& operator<<(std::ostream& out, const Pairing& p) { return out << p.task; }
};

class Paired : public Workspace, public ::testing::WithParamInterface<Pairing> {
 protected:
  Paired() : Workspace(GetParam().task) {
    dir_.write("recipe.yaml",
               fmt::format("{{task: {}, batch: 12, lanes: 3, steps: 2, image.size: [64, 64], "
                           "optimizer.lr: 1e-4, {}}}",
                           GetParam().task, GetParam().model));
    if (GetParam().task != "detect") return;
    std::filesystem::remove_all(dir_ / "data");
    write_coco(dir_ / "data", {.train = 12, .val = 3});
  }
};

TEST_P(Paired, HasTheSameBitsOnThreeRanksAndWithRecomputation) {
  ASSERT_THAT(train("one"), succeeds());
  ASSERT_THAT(train("three", {}, 3), succeeds({"3 ranks"}));
  EXPECT_TRUE(identical("one", "three"));

  const Outcome plan =
      lockstep({"plan", "recipe.yaml", "--data", "data", "--threads", "1", "--json"});
  const std::size_t peak = nlohmann::json::parse(plan.out)["shares"][0]["peak_bytes"];
  ASSERT_THAT(train("tight", {"--memory-limit", fmt::format("{}B", peak * 19 / 20)}),
              succeeds({"it recomputes"}));
  EXPECT_TRUE(identical("one", "tight"));
  EXPECT_THAT(lockstep({"export", "one", "--out", "one.onnx"}), succeeds());
}

INSTANTIATE_TEST_SUITE_P(
    Backbones, Paired,
    ::testing::Values(Pairing{"classify", "model: {backbone: mobilenet_v3_small, scale: 0.25}"},
                      Pairing{"reid", "model: {backbone: resnet18_vd, width: 4}"},
                      Pairing{"detect",
                              "augment.sizes: [64], model: {family: ppyolo, backbone: resnet18, "
                              "ibn: true, width: 0.0625, neck.width: 0.03}"}));

class BackboneFromARun : public Workspace {};

TEST_F(BackboneFromARun, MayGetAnotherStemUnderNewHeads) {
  const Words thin = set({"model.backbone=resnet18", "model.width=4", "steps=3"});
  write_class_folders(dir_ / "classes");
  ASSERT_THAT(lockstep(Words{"train", "recipe.yaml", "--data", "classes", "--out", "first",
                             "--threads", "1", "--set", "task=classify"} +
                       thin),
              succeeds());
  EXPECT_THAT(train("second", thin + set({"model.weights=first", "model.stem_pool=ceil"})),
              succeeds({"model.stem_pool padded, and must adapt to ceil"}));
}

}  // namespace
}  // namespace lockstep::testing
