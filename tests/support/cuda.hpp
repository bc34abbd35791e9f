#pragma once

#include <cstdlib>
#include <string_view>

#include <gtest/gtest.h>

#include "lockstep/device/device.hpp"

namespace lockstep::testing {

/// Tests of this fixture skip without a GPU, or fail if LOCKSTEP_REQUIRE_CUDA is 1. Their names
/// contain `Cuda`, which is how bench/gpu_check.sh finds them.
class CudaTest : public ::testing::Test {
 protected:
  void SetUp() override {
    const device::CudaStatus status = device::probe_cuda();
    if (status.devices > 0) return;
    const char* required = std::getenv("LOCKSTEP_REQUIRE_CUDA");
    if (required != nullptr && std::string_view(required) == "1") {
      FAIL() << "LOCKSTEP_REQUIRE_CUDA is 1, but " << status.why_none;
    }
    GTEST_SKIP() << "it needs a GPU, and " << status.why_none;
  }
};

}  // namespace lockstep::testing
