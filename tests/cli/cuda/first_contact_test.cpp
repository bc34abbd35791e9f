// What a job does about the faults of real GPU hosts, each planted in the simulator.

#include <filesystem>

#include "cli/cuda/simulated.hpp"

namespace lockstep::testing {
namespace {

class FirstContact : public Simulated {
 protected:
  /// On the last of three ranks alone.
  Outcome with_fault(const std::string& fault, const Words& more = {}) const {
    return simulate(tiny_training(fault) + more, 3,
                    {"SIMGPU_FAULT=" + fault, "SIMGPU_FAULT_RANK=2"});
  }
};

TEST_F(FirstContact, AWrongConvolutionOrProductNamesTheLayerAndTheLibrary) {
  EXPECT_THAT(
      with_fault("wrong-convolution", set({"precision=fp32"})),
      fails_with(1, {"ank 2", "layer backbone.conv1.weight", "cuDNN engine", "wrong sums"}));
  EXPECT_THAT(with_fault("wrong-product"),
              fails_with(1, {"ank 2", "layer ", "cuBLASLt algorithm", "wrong sums"}));
  EXPECT_FALSE(std::filesystem::exists(dir_ / "wrong-product/checkpoint.h5"));
}

TEST_F(FirstContact, WrongTensorCoresAreRefusedWithAWayAroundThem) {
  EXPECT_THAT(with_fault("wrong-mma"),
              fails_with(1, {"ank 2", "layer backbone.conv1.weight", "Lockstep's tiles",
                             "wrong sums", "LOCKSTEP_OWN_CONVOLUTIONS=0"}));
  const Words around{"SIMGPU_FAULT=wrong-mma", "LOCKSTEP_OWN_CONVOLUTIONS=0"};
  ASSERT_THAT(simulate(tiny_training("run") + Words{"--stop-after", "2"}, 0, around), succeeds());
  EXPECT_THAT(simulate(tiny_training("run")), succeeds({"not exact", "in place of Lockstep's"}));
}

TEST_F(FirstContact, ACollectiveThatDamagesDataIsNamed) {
  for (const auto& [fault, name] : {std::pair("wrong-gather", "an all-gather"),
                                    {"wrong-send", "an exchange"},
                                    {"wrong-sum", "an all-reduce"}}) {
    EXPECT_THAT(with_fault(fault), fails_with(1, {"ank 2", "NCCL", "wrong data", name}));
  }
}

TEST_F(FirstContact, ACudnnWithoutEnginesOrHeuristicsIsRefusedWithTheRemedy) {
  for (const std::string fault : {"no-engines", "no-heuristics"}) {
    EXPECT_THAT(simulate(tiny_training("run"), 0, {"SIMGPU_FAULT=" + fault}),
                fails_with(1, {"cuDNN has no engine", "libcudnn_engines_precompiled"}));
  }
}

TEST_F(FirstContact, ACudnnThatDoesNotServeTheGpuIsRefusedWithTheRemedy) {
  EXPECT_THAT(simulate(tiny_training("run"), 0, {"SIMGPU_FAULT=no-kernels"}),
              fails_with(1, {"no engine that runs on the simulated H100", "Install a cuDNN"}));
}

TEST_F(FirstContact, RanksWithOtherLibrariesAreRefusedUnlessExactnessIsGivenUp) {
  EXPECT_THAT(with_fault("other-cudnn"), fails_with(2, {"rank 2", "cuDNN 9.", "--mixed-devices"}));
  ASSERT_THAT(with_fault("other-cudnn", {"--mixed-devices"}), succeeds({"not exact"}));
  EXPECT_FALSE(result<bool>("other-cudnn", "exact"));
}

TEST_F(FirstContact, RanksWhoseLibrariesChooseOtherReferencesAreRefused) {
  EXPECT_THAT(with_fault("other-heuristics", set({"precision=fp32"})),
              fails_with(2, {"round differently", "convolution from", "rank 2"}));
}

TEST_F(FirstContact, IfOneRankCannotCaptureAllLaunchFromTheHostAndSaySo) {
  ASSERT_THAT(simulate(tiny_training("sound")), succeeds());
  for (const std::string fault : {"capture", "instantiation"}) {
    const Outcome outcome = with_fault(fault);
    ASSERT_THAT(outcome, succeeds({"launched from the host", "rank 2"}));
    EXPECT_EQ(counted(outcome, "ncclAllGather from a graph"), 0);
    EXPECT_TRUE(identical("sound", fault));
  }
}

TEST_F(FirstContact, TwoCommunicatorsNeedNccl227AndDriver129) {
  const auto communicators = [&](const std::string& out, int nccl, int driver) {
    const Outcome outcome = simulate(tiny_training(out), 2,
                                     {fmt::format("SIMGPU_NCCL_VERSION={}", nccl),
                                      fmt::format("SIMGPU_DRIVER_VERSION={}", driver)});
    EXPECT_THAT(outcome, succeeds());
    return counted(outcome, "communicators") / 2;
  };
  EXPECT_EQ(communicators("new", 22703, 12090), 2);
  EXPECT_EQ(communicators("old-nccl", 22606, 12090), 1);
  EXPECT_EQ(communicators("old-driver", 22703, 12080), 1);
  EXPECT_TRUE(identical("new", "old-nccl"));
}

TEST_F(FirstContact, AGpuThatOthersFillIsCalledFull) {
  const auto with_free = [&](int mebibytes, int ranks, const Words& more = {}) {
    return simulate(
        tiny_training("run") + more, ranks,
        {"SIMGPU_MEMORY_MIB=16000", fmt::format("SIMGPU_TAKEN_MIB={}", 16000 - mebibytes)});
  };
  EXPECT_THAT(with_free(300, 0),
              fails_with(1, {"The GPU is full", "300 of 16000 MiB", "nvidia-smi"}));
  EXPECT_THAT(with_free(768, 0), fails_with(1, {"The GPU is full", "15232", "does not fit"}));
  EXPECT_THAT(with_free(900, 3), fails_with(1, {"The GPU is full", "NCCL needs"}));
}

TEST_F(FirstContact, TheModelGetsOnlyWhatNcclLeavesAndPlanKnowsIt) {
  // Dry, since the model is large. Its 2.2 GiB would fit beside the reserve, but for NCCL's links.
  const Words small_gpu{"SIMGPU_DRY=1", "SIMGPU_MEMORY_MIB=3200"};
  const Words job =
      Words{"reid/bot-r50", "--threads", "1"} + set({"batch=168", "lanes=3", "precision=bf16"});
  EXPECT_THAT(simulate(Words{"bench", "--steps", "1", "--warmup", "0"} + job, 3, small_gpu),
              succeeds({"To fit, it recomputes"}));
  EXPECT_THAT(simulate(Words{"plan", "--ranks", "3"} + job, 0, small_gpu), succeeds({"recomput"}));
}

}  // namespace
}  // namespace lockstep::testing
