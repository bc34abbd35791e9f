#include <nlohmann/json.hpp>

#include "cli/thin_rfdetr.hpp"
#include "support/shapes.hpp"

namespace lockstep::testing {
namespace {

class RfDetr : public Workspace {
 protected:
  // With a lane for each image, some ranks have no box at all.
  RfDetr() : Workspace("classify") { write_coco(dir_ / "shapes", {.background_every = 2}); }

  Outcome train_thin(const std::string& out, const Words& more = {}, int ranks = 0) const {
    return lockstep(thin_rfdetr("train") + Words{"--out", out, "--device", "cpu"} + more,
                    {.ranks = ranks});
  }

  nlohmann::json planned(const Words& arguments) const {
    const Outcome plan = lockstep(arguments + Words{"--json", "--device", "cpu"});
    EXPECT_THAT(plan, succeeds());
    return nlohmann::json::parse(plan.out);
  }
};

TEST_F(RfDetr, HasThePublishedNumbersOfParameters) {
  // The authors' have 11 more classes than COCO in each of 14 heads, and a mask token.
  constexpr Index kUnused = 11 * 14 * 257 + 384;
  for (const auto& [size, parameters] : {std::pair{"nano", 30'467'298}, {"small", 32'111'170}}) {
    const std::string recipe =
        fmt::format(LOCKSTEP_SOURCE_DIR "/inputs/detect/rfdetr-{}.yaml", size);
    EXPECT_EQ(planned(Words{"plan", recipe, "--threads", "1"} +
                      set({"batch=1", "augment.size_steps=0", "model.weights=none"}))["parameters"],
              parameters - kUnused);
  }
}

TEST_F(RfDetr, HasTheSameBitsOnAnyRanksAndAcrossAResume) {
  ASSERT_THAT(train_thin("1"), succeeds());
  for (const int ranks : {2, 3, 8}) {
    ASSERT_THAT(train_thin(std::to_string(ranks), {}, ranks), succeeds());
    EXPECT_TRUE(identical("1", std::to_string(ranks))) << ranks;
  }
  ASSERT_THAT(train_thin("resumed", {"--stop-after", "2"}, 3), succeeds());
  ASSERT_THAT(train_thin("resumed"), succeeds({"Resuming after step 2"}));
  EXPECT_TRUE(identical("1", "resumed"));
}

TEST_F(RfDetr, TakesTurnsUnderAMemoryLimitAndChangesNoBit) {
  const std::size_t peak = planned(thin_rfdetr("plan"))["shares"][0]["peak_bytes"];
  ASSERT_THAT(train_thin("free"), succeeds());
  ASSERT_THAT(train_thin("tight", {"--memory-limit", fmt::format("{}B", peak - 1)}),
              succeeds({"lanes in 2 turns"}));
  EXPECT_TRUE(identical("free", "tight"));
}

TEST_F(RfDetr, CountsTheImagesWithMoreObjectsThanQueries) {
  EXPECT_THAT(train_thin("few", set({"model.decoder.queries=1"})),
              succeeds({"more objects than the 1 of model.decoder.queries"}));
}

TEST_F(RfDetr, SaysHowTheRecipeDiffersFromItsWeights) {
  ASSERT_THAT(train_thin("run", set({"model.decoder.layers=1"})), succeeds());
  ASSERT_THAT(lockstep({"export", "run", "--out", "folder/model.safetensors"}), succeeds());
  const Words predicting{"shapes/val/0017.ppm", "--out", "found", "--device", "cpu"};
  EXPECT_THAT(lockstep(Words{"predict", "folder"} + predicting),
              fails_with(2, {"--set model.weights=folder"}));
  dir_.write("larger.yaml",
             "{task: detect, image.size: [64, 64], model: {family: rfdetr, weights: folder}}");
  const Words larger = Words{"predict", "larger.yaml"} + predicting;
  EXPECT_THAT(lockstep(larger), succeeds({"--set 'image.size=[48,48]'"}));
  EXPECT_THAT(lockstep(larger + set({"model.decoder.layers=2"})),
              fails_with(2, {"--set 'model.decoder.layers=1'"}));
}

TEST_F(RfDetr, NamesAnInputSizeThatWouldWork) {
  EXPECT_THAT(train_thin("a", set({"image.size=[48,60]"})),
              fails_with(2, {"a multiple of 16", "image.size=[64,64]"}));
  EXPECT_THAT(train_thin("b", set({"image.size=[16,16]"})),
              fails_with(2, {"image.size=[32,32]", "model.decoder.queries to 4"}));
}

}  // namespace
}  // namespace lockstep::testing
