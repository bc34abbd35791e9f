#pragma once

#include <cstdlib>
#include <ostream>
#include <string_view>

#include <gtest/gtest.h>

#include "lockstep/device/device.hpp"

namespace lockstep::testing {

/// Without a GPU, real or simulated, it skips the test, or fails it if LOCKSTEP_REQUIRE_CUDA is 1.
inline void need_gpu() {
  const device::CudaStatus status = device::probe_cuda();
  if (status.devices > 0) return;
  const char* required = std::getenv("LOCKSTEP_REQUIRE_CUDA");
  if (required != nullptr && std::string_view(required) == "1") {
    FAIL() << "LOCKSTEP_REQUIRE_CUDA is 1, but " << status.why_none;
  }
  GTEST_SKIP() << "it needs a GPU, and " << status.why_none;
}

/// The names of these tests contain `Cuda`, by which CTest and bench/gpu_check.sh find them.
class CudaTest : public ::testing::Test {
 protected:
  void SetUp() override { need_gpu(); }
};

enum class Executor { cpu, cuda };

inline std::ostream& operator<<(std::ostream& out, Executor executor) {
  return out << (executor == Executor::cuda ? "Cuda" : "Cpu");
}

/// For a suite that LOCKSTEP_ON_EACH_DEVICE instantiates.
class OnEachDevice : public ::testing::TestWithParam<Executor> {
 protected:
  void SetUp() override {
    if (GetParam() == Executor::cuda) need_gpu();
  }
};

}  // namespace lockstep::testing

#define LOCKSTEP_ON_EACH_DEVICE(suite)                                                        \
  INSTANTIATE_TEST_SUITE_P(                                                                   \
      , suite,                                                                                \
      ::testing::Values(lockstep::testing::Executor::cpu, lockstep::testing::Executor::cuda), \
      ::testing::PrintToStringParamName())
