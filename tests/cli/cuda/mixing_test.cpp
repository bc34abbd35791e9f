// Fine-tuning with mixing and drop path, on the simulated GPU.

#include "cli/cuda/simulated.hpp"
#include "cli/mixed_vit.hpp"
#include "support/datasets.hpp"

namespace lockstep::testing {
namespace {

class SimulatedMixing : public Simulated {
 protected:
  SimulatedMixing() {
    write_class_folders(dir_ / "classes");
    dir_.write("mixed.yaml", kMixedVit);
  }

  static Words mixed_training(const std::string& out) {
    return Words{"train", "mixed.yaml", "--data", "classes", "--out", out, "--threads", "1"} +
           set({"precision=bf16"});
  }
};

TEST_F(SimulatedMixing, HasTheSameBitsInBf16OnAnyRanksAndAcrossAResume) {
  if (architecture_for(90) == 0) GTEST_SKIP() << "the build has no code for the H100";
  ASSERT_THAT(simulate(mixed_training("1")), succeeds({"simulated H100"}));
  for (const int ranks : {2, 3, 8}) {
    ASSERT_THAT(simulate(mixed_training(std::to_string(ranks)), ranks), succeeds());
    EXPECT_TRUE(identical("1", std::to_string(ranks))) << ranks;
  }
  ASSERT_THAT(simulate(mixed_training("resumed") + Words{"--stop-after", "2"}, 3), succeeds());
  ASSERT_THAT(simulate(mixed_training("resumed")), succeeds({"Resuming after step 2"}));
  EXPECT_TRUE(identical("1", "resumed"));
}

}  // namespace
}  // namespace lockstep::testing
