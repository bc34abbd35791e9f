// Compressed gradients give up the promise across rank counts, and nothing else.

#include "cli/workspace.hpp"

namespace lockstep::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::Pointwise;

class Compressed : public Workspace, public ::testing::WithParamInterface<std::string> {
 protected:
  // Adam would magnify the rounding of vanishing gradients.
  const Words options_ =
      set({"gradients.compression=" + GetParam(), "optimizer.kind=sgd"}) + with_rank(2);

  static Words with_rank(int rank) {
    return GetParam() == "powersgd" ? set({fmt::format("gradients.rank={}", rank)}) : Words{};
  }

  std::vector<double> losses(const std::string& run) const {
    return open(run + "/results.h5").read_array<double>("train/loss");
  }
};

TEST_P(Compressed, ResumesExactlyOnTheSameRanksAndCloselyOnOthers) {
  ASSERT_THAT(train("whole", options_, 3), succeeds({"not exact", GetParam()}));
  EXPECT_FALSE(result<bool>("whole", "exact"));

  ASSERT_THAT(train("same", options_ + Words{"--stop-after", "3"}, 3), succeeds());
  std::filesystem::copy(dir_ / "same", dir_ / "other");
  ASSERT_THAT(train("same", options_, 3), succeeds({"Resuming after step 3"}));
  EXPECT_TRUE(identical("whole", "same"));

  ASSERT_THAT(train("other", options_, 2), succeeds({"Resuming after step 3"}));
  EXPECT_FALSE(identical("whole", "other"));
  EXPECT_THAT(losses("other"), Pointwise(DoubleNear(5e-3), losses("whole")));
}

TEST_P(Compressed, CanBeTurnedOnAndOffAndItsRankChanged) {
  const Words accept = {"--accept-changes", "--stop-after"};
  ASSERT_THAT(train("run", {"--stop-after", "2"}), succeeds());
  ASSERT_THAT(train("run", options_ + accept + Words{"4"}), succeeds());
  ASSERT_THAT(train("run", options_ + with_rank(3) + accept + Words{"6"}), succeeds());
  ASSERT_THAT(train("run", {"--accept-changes"}), succeeds({"Done after 10 steps"}));
  EXPECT_FALSE(result<bool>("run", "exact"));
}

INSTANTIATE_TEST_SUITE_P(Gradients, Compressed, ::testing::Values("bf16", "powersgd"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace lockstep::testing
