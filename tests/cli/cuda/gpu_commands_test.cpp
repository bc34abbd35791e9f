// The commands and options, on the simulated GPU.

#include <algorithm>

#include "lockstep/run/perf/step_split.hpp"

#include "cli/cuda/simulated.hpp"

namespace lockstep::testing {
namespace {

using ::testing::HasSubstr;

TEST_F(Simulated, SaysSoInItsOutputAndItsProvenance) {
  ASSERT_THAT(simulate(tiny_training("run")),
              succeeds({"The GPU is simulated", "Running on simulated H100"}));
  const io::Hdf5Reader results = open("run/results.h5");
  for (const char* fact : {"device", "CUDA", "cuDNN", "cuBLASLt", "NCCL"}) {
    EXPECT_THAT(results.attribute<std::string>("/provenance", fact), HasSubstr("simulated"));
  }
  EXPECT_THAT(simulate({"--version"}), succeeds({"(simulated)"}));
  EXPECT_THAT(lockstep({"--version"}).out, Not(HasSubstr("simulated")));
}

TEST_F(Simulated, ResumesProfilesAndDoesWithoutGraphsToTheSameBits) {
  const Outcome first = simulate(tiny_training("first"));
  ASSERT_THAT(first, succeeds());
  ASSERT_THAT(simulate(tiny_training("resumed") + Words{"--stop-after", "2"}, 2), succeeds());
  const Outcome resumed = simulate(tiny_training("resumed"), 3);
  ASSERT_THAT(resumed, succeeds());
  EXPECT_GT(counted(resumed, "ncclAllGather from a graph"), 0);
  EXPECT_TRUE(identical("first", "resumed"));

  const Outcome eager = simulate(tiny_training("eager"), 3, {"LOCKSTEP_CUDA_GRAPHS=0"});
  ASSERT_THAT(eager, succeeds());
  EXPECT_EQ(counted(eager, "graph launches"), 0);
  EXPECT_TRUE(identical("first", "eager"));

  ASSERT_THAT(simulate(tiny_training("profiled") + Words{"--profile"}, 2), succeeds());
  EXPECT_TRUE(identical("first", "profiled"));
}

TEST_F(Simulated, ARunGoesOnWithoutItsGpuOnlyWhenToldTo) {
  ASSERT_THAT(simulate(tiny_training("run") + set({"precision=fp32"}) + Words{"--stop-after", "2"}),
              succeeds());
  const Words going_on = tiny_training("run") + set({"precision=fp32"});
  const auto before = snapshot("run");
  EXPECT_THAT(lockstep(going_on), fails_with(2, {"was trained on a GPU", "--device cpu"}));
  EXPECT_EQ(snapshot("run"), before);
  EXPECT_THAT(lockstep(going_on + Words{"--device", "cpu"}), succeeds({"not exact"}));
  EXPECT_EQ(saved_step("run"), 4);
}

TEST_F(Simulated, OverlapsTwoBucketsWithTheBackwardPassToTheSameBits) {
  const Words wide = set({"model.width=48", "model.backbone=resnet18", "image.size=[8,8]",
                          "batch=6", "sampler.per_identity=2", "steps=3"});
  ASSERT_THAT(simulate(tiny_training("1") + wide), succeeds());
  const Outcome spread = simulate(tiny_training("3") + wide, 3);
  ASSERT_THAT(spread, succeeds());
  EXPECT_TRUE(identical("1", "3"));
  EXPECT_GE(open("3/results.h5").read_array<double>("timing/gradients_collectives_per_step").at(0),
            4);
}

TEST_F(Simulated, EvaluatesAndPredictsOnAnyRanks) {
  const Words reranking = set({"eval.flip=true", "eval.aqe.enabled=true",
                               "eval.rerank.enabled=true", "eval.rerank.k1=4", "eval.rerank.k2=2"});
  ASSERT_THAT(simulate(tiny_training("run") + reranking), succeeds());
  ASSERT_THAT(simulate(evaluating("run", "eval.h5"), 3), succeeds());
  EXPECT_EQ(open("eval.h5").read("/eval/mAP"), open("run/results.h5").read("/eval/mAP"));
  EXPECT_THAT(simulate({"predict", "run", "data/query", "--gallery", "data/bounding_box_test",
                        "--out", "found", "--threads", "1"}),
              succeeds({"simulated H100"}));
}

TEST_F(Simulated, TrainsWithEachWayOfExchangingGradients) {
  for (const std::string way :
       {"gradients.compression=bf16", "gradients.compression=powersgd", "lanes=ranks"}) {
    EXPECT_THAT(simulate(tiny_training(way) + set({way}), 3), succeeds({"not exact", "Done"}));
  }
}

TEST_F(Simulated, DoctorShowsTheGradientsThatBackwardHides) {
  const Words job = set({"model.width=4", "batch=12", "lanes=3"});
  ASSERT_THAT(simulate(tiny_training("run"), 3), succeeds());
  const auto sent = open("run/results.h5").read_array<double>("timing/gradients_bytes_per_step");
  const Outcome doctor =
      simulate(Words{"doctor", "recipe.yaml", "--data", "data", "--threads", "1"} + job, 3);
  EXPECT_THAT(doctor, succeeds({data_size(std::ranges::max(sent)) + " sent in 2 collectives"}));
}

}  // namespace
}  // namespace lockstep::testing
