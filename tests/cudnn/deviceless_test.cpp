// Asks the real cuDNN about GPUs that this host need not have.

#include <cstdio>
#include <filesystem>

#include <gmock/gmock.h>

#include "lockstep/graph/footprint.hpp"
#include "lockstep/io/text.hpp"
#include "lockstep/run/job/hardware.hpp"
#include "lockstep/run/recipe/recipe.hpp"
#include "lockstep/tasks/evaluator.hpp"
#include "lockstep/tasks/training_graph.hpp"

#include "device/cuda/cudnn_engines.hpp"
#include "device/kernels/depthwise.hpp"
#include "device/planning/algorithm.hpp"
#include "support/paper_gpu.hpp"
#include "support/scoped_variable.hpp"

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

/// Of training at every size, and of evaluation.
std::set<ConvProblem> problems_of(const std::filesystem::path& file, DType precision) {
  const config::Recipe recipe = run::parse_recipe(io::read_text(file, 1U << 20U), file.string());
  const auto task = tasks::make_task(recipe, {tasks::typical_classes(recipe.text("task"))});
  testing::PaperGpu gpu;
  graph::Variables variables(precision);
  measure(tasks::prediction_graph(*task, variables), gpu);
  for (Index size = 0; size < task->sizes(); ++size) {
    measure(tasks::training_graph(*task, variables, run::lanes_for(recipe, 1, 0),
                                  nn::optimizer_options(recipe), {size})
                .graph,
            gpu);
  }
  return gpu.problems();
}

/// The others are products for cuBLASLt, or have kernels of our own.
bool needs_cudnn(const ConvProblem& problem) {
  return !problem.shape.pointwise() && !suits_depthwise_kernel(problem) &&
         (problem.pass != ConvPass::weight_gradient || problem.shape.groups > 1);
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
  for (const auto& file :
       std::filesystem::recursive_directory_iterator(LOCKSTEP_SOURCE_DIR "/inputs")) {
    if (file.path().extension() != ".yaml") continue;
    for (const ConvProblem& problem : problems_of(file, GetParam().precision)) {
      const ConvProblem lane = with_lanes(problem, 1);
      if (!needs_cudnn(lane) || !asked.insert(lane).second) continue;
      EXPECT_TRUE(has_plan(lane, target)) << file.path().filename() << ": " << to_string(lane);
    }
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
