#include "device/driver.hpp"

#include <cstdio>
#include <cstdlib>

#include <gtest/gtest.h>

#include "support/scoped_variable.hpp"

namespace lockstep::device {
namespace {

[[noreturn]] void exit_with_status() {
  const CudaStatus status = status_without_cuda();
  std::fputs(status.why_none.c_str(), stderr);
  std::_Exit(status.unused_gpu ? 1 : 0);
}

// Each in a new process, since the loader reads its path only at the start.
TEST(CpuOnlyBuildDeathTest, OnAHostWithAGpuSaysHowToBuildAgain) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const testing::ScopedVariable hidden("CUDA_VISIBLE_DEVICES", "");
  EXPECT_EXIT(exit_with_status(), ::testing::ExitedWithCode(0),
              "^this build has no CUDA back end$");
  const char* old = std::getenv("LD_LIBRARY_PATH");
  const testing::ScopedVariable path(
      "LD_LIBRARY_PATH", FAKE_DRIVER_FOLDER + (old == nullptr ? "" : ":" + std::string(old)));
  EXPECT_EXIT(exit_with_status(), ::testing::ExitedWithCode(1),
              "this host has a GPU.*scripts/build.sh -DLOCKSTEP_CUDA=ON");
}

}  // namespace
}  // namespace lockstep::device
