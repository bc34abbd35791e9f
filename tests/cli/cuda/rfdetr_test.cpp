#include "cli/cuda/simulated.hpp"
#include "cli/thin_rfdetr.hpp"
#include "support/shapes.hpp"

namespace lockstep::testing {
namespace {

using SimulatedRfDetr = Simulated;

TEST_F(SimulatedRfDetr, HasTheSameBitsInBf16OnAnyRanksAndAcrossAResume) {
  if (architecture_for(90) == 0) GTEST_SKIP() << "the build has no code for the H100";
  write_coco(dir_ / "shapes", {.val = 2, .background_every = 2});
  const auto into = [](const std::string& out) {
    return thin_rfdetr("train") + Words{"--out", out} +
           set({"precision=bf16", "image.size=[32,32]", "augment.size_steps=0", "steps=3",
                "model.depth=2", "model.maps=[1,2]"});
  };
  ASSERT_THAT(simulate(into("1")), succeeds({"simulated H100"}));
  for (const int ranks : {2, 3, 8}) {
    ASSERT_THAT(simulate(into(std::to_string(ranks)), ranks), succeeds());
    EXPECT_TRUE(identical("1", std::to_string(ranks))) << ranks;
  }
  ASSERT_THAT(simulate(into("resumed") + Words{"--stop-after", "2"}, 3), succeeds());
  ASSERT_THAT(simulate(into("resumed")), succeeds({"Resuming after step 2"}));
  EXPECT_TRUE(identical("1", "resumed"));
}

}  // namespace
}  // namespace lockstep::testing
