// tests/peers compares the least costs with SciPy's.

#include <cmath>

#include <gmock/gmock.h>

#include "lockstep/base/random.hpp"

#include "support/assignments.hpp"
#include "support/cuda.hpp"

namespace lockstep::testing {
namespace {

using ::testing::ElementsAre;

class Assignment : public OnEachDevice {
 protected:
  static std::vector<float> solved(Index columns, const std::vector<float>& costs,
                                   const std::vector<float>& labels) {
    const auto device = GetParam() == Executor::cuda ? device::open_cuda(0) : device::open_cpu({});
    const Index rows = std::ssize(labels);
    return assigned_rows(*device, Tensor::from_floats({1, 1, rows, columns}, costs),
                         Tensor::from_floats({1, rows}, labels, DType::i32))
        .to_floats();
  }
};

TEST_P(Assignment, MovesAnEarlierRowForALowerTotal) {
  EXPECT_THAT(solved(3, {1, 2, 9, 1, 5, 9}, {0, 0}), ElementsAre(1, 0, -1));
}

TEST_P(Assignment, BreaksTiesByIndex) {
  EXPECT_THAT(solved(4, std::vector<float>(8, 1), {0, 0}), ElementsAre(0, 1, -1, -1));
  EXPECT_THAT(solved(2, std::vector<float>(6, 1), {0, 0, 0}), ElementsAre(0, 1));
}

TEST_P(Assignment, LeavesOutPadding) {
  EXPECT_THAT(solved(2, {5, 4, 0, 0}, {2, -1}), ElementsAre(-1, 0));
  EXPECT_THAT(solved(2, {5, 4, 0, 0}, {-1, -1}), ElementsAre(-1, -1));
}

TEST_P(Assignment, AvoidsCostsThatAreNotFinite) {
  EXPECT_THAT(solved(3, {NAN, -INFINITY, 7, NAN, NAN, INFINITY}, {0, 0}), ElementsAre(1, -1, 0));
}

LOCKSTEP_ON_EACH_DEVICE(Assignment);

using AssignmentOnCuda = CudaTest;

TEST_F(AssignmentOnCuda, GivesTheCpusPairsAmongManyTies) {
  constexpr Index kSamples = 6;
  for (const auto& [rows, columns] : {std::pair<Index, Index>{20, 75}, {70, 33}}) {
    Random random(0, rows, 0, "costs");
    std::vector<float> costs(kSamples * 2 * rows * columns);
    for (float& cost : costs) cost = static_cast<float>(random.below(30)) / 7;
    std::vector<float> labels(kSamples * rows, -1);
    for (Index i = 0; i < kSamples; ++i) {
      std::fill_n(labels.begin() + i * rows, rows * i / (kSamples - 1), 0);
    }
    const Tensor all = Tensor::from_floats({kSamples, 2, rows, columns}, costs);
    const Tensor used = Tensor::from_floats({kSamples, rows}, labels, DType::i32);
    EXPECT_TRUE(assigned_rows(*device::open_cuda(0), all, used) ==
                assigned_rows(*device::open_cpu({}), all, used));
  }
}

}  // namespace
}  // namespace lockstep::testing
