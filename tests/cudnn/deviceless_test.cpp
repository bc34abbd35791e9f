// Asks the real cuDNN about GPUs that this host need not have.

#include <cstdio>
#include <set>

#include <gmock/gmock.h>

#include "device/cuda/cudnn_engines.hpp"
#include "device/kernels/depthwise.hpp"
#include "device/planning/algorithm.hpp"
#include "support/scoped_variable.hpp"
#include "support/shipped_convolutions.hpp"

namespace lockstep::device::cuda {
namespace {

/// From the CUDA programming guide's table of limits, and from the data sheets.
struct GpuFacts {
  const char* name;
  int version;
  int multiprocessors;
  int shared_kib;
  int blocks;
  int threads;
  int cache_mib;
  DType precision;

  friend std::ostream& operator<<(std::ostream& out, const GpuFacts& g) { return out << g.name; }
};

constexpr GpuFacts kT4{"T4", 750, 40, 64, 16, 1024, 4, DType::f16};
constexpr GpuFacts kA100{"A100", 800, 108, 163, 32, 2048, 40, DType::bf16};
constexpr GpuFacts kH100{"H100", 900, 132, 227, 32, 2048, 50, DType::bf16};

Target described(const GpuFacts& gpu) {
  const std::string json = fmt::format(
      R"({{"deviceName": "{}", "deviceVer": {}, "multiProcessorCount": {},
      "maxSharedMemoryPerBlockOptin": {}, "reservedSharedMemoryPerBlock": {}, "maxCtasPerSM": {},
      "maxThreadsPerSM": {}, "l2CacheSize": {}, "driverVer": {}, "totalGlobalMem": 16000000000,
      "warpSize": 32, "maxSharedMemoryPerBlock": 49152, "maxRegistersPerSM": 65536,
      "regsPerBlock": 65536, "maxThreadsPerBlock": 1024, "maxBlockSize": [1024, 1024, 64],
      "maxGridSize": [2147483647, 65535, 65535], "smClockRateKHz": 1500000,
      "memClockRateKHz": 1500000, "supportCoopLaunch": 1, "oversizedSharedMemoryPerBlock": 0,
      "pciDeviceId": 0, "isTccDriver": 0, "cudaDeviceId": 0}})",
      gpu.name, gpu.version, gpu.multiprocessors, gpu.shared_kib << 10,
      gpu.version < 800 ? 0 : 1024, gpu.blocks, gpu.threads, gpu.cache_mib << 20, CUDART_VERSION);
  const Descriptor properties =
      Descriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR)
          .set(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, json.size(), json.data())
          .finalize();
  return [properties](Descriptor& descriptor, cudnnBackendDescriptorType_t type) {
    if (type == CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR) {
      descriptor.set(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, properties);
    } else if (type == CUDNN_BACKEND_ENGINE_DESCRIPTOR) {
      descriptor.set(CUDNN_ATTR_ENGINE_DEVICEPROP, properties);
    } else if (type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
      descriptor.set(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, properties);
    }
  };
}

/// In fp32, or with our own kernels turned off. The others are products for cuBLASLt, or depthwise.
bool needs_cudnn(const ConvProblem& problem) {
  return !problem.shape.pointwise() && !suits_depthwise_kernel(problem);
}

bool has_plan(const ConvProblem& lane, const Target& target) {
  return std::ranges::any_of(suitable_engines(lane, target), [&](const Descriptor& config) {
    try {
      execution_plan(config, target);
      return true;
    } catch (const Refusal&) {
      return false;
    }
  });
}

class RealCudnn : public ::testing::TestWithParam<GpuFacts> {};

TEST_P(RealCudnn, HasAnEngineForEveryConvolutionOfEveryShippedRecipe) {
  const Target target = described(GetParam());
  require_engines(target, GetParam().precision, GetParam().name);
  std::set<ConvProblem> asked;
  for (const auto& [problem, recipe] : testing::shipped_convolutions(GetParam().precision)) {
    ConvProblem lane = problem;
    // It has no engine from 16 bits to fp32, and so gets copies.
    if (lane.pass == ConvPass::weight_gradient) lane.dtype = DType::f32;
    if (!needs_cudnn(lane) || !asked.insert(lane).second) continue;
    EXPECT_TRUE(has_plan(lane, target)) << recipe << ": " << to_string(lane);
  }
  EXPECT_GT(asked.size(), 500);
  std::printf("%zu convolutions\n", asked.size());
}

INSTANTIATE_TEST_SUITE_P(, RealCudnn, ::testing::Values(kT4, kA100, kH100),
                         ::testing::PrintToStringParamName());

[[noreturn]] void exit_with_verdict(const GpuFacts& gpu) {
  try {
    require_engines(described(gpu), gpu.precision, gpu.name);
    std::_Exit(0);
  } catch (const Failure& error) {
    std::fputs(error.what(), stderr);
    std::_Exit(1);
  }
}

// cuDNN reads its setting once, so this takes a new process.
TEST(RealCudnnDeathTest, WithoutItsPrecompiledEnginesIsRefused) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const testing::ScopedVariable lean("CUDNN_LIB_CONFIG", "GRAPH_JIT_ONLY");
  EXPECT_EXIT(exit_with_verdict(kH100), ::testing::ExitedWithCode(1),
              "no engine.*libcudnn_engines_precompiled");
}

}  // namespace
}  // namespace lockstep::device::cuda
