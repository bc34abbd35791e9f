#pragma once

#include <gtest/gtest.h>

#include "support/cuda.hpp"
#include "support/harness.hpp"

/// The tests that every op gets. One file of a test program includes this and instantiates both
/// suites with its models.
namespace lockstep::testing {

class Op : public ::testing::TestWithParam<NamedModel> {};
class OpOnCuda : public CudaTest, public ::testing::WithParamInterface<NamedModel> {};

// NOLINTBEGIN(misc-definitions-in-headers)
TEST_P(Op, GradientsMatchFiniteDifferences) {
  expect_gradients_match_finite_differences(GetParam().model);
}

TEST_P(Op, HasTheSameBitsOnAnyRanksAndThreads) {
  expect_same_bits_on_any_ranks(GetParam().model);
}

TEST_P(OpOnCuda, AgreesWithTheCpu) {
  expect_gpu_like_cpu(GetParam().model);
}

TEST_P(OpOnCuda, HasTheSameBitsOnAnyRanks) {
  expect_same_bits_on_any_ranks(GetParam().model, Executor::cuda);
}
// NOLINTEND(misc-definitions-in-headers)

}  // namespace lockstep::testing
