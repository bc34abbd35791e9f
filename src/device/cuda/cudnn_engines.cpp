#include "device/cuda/cudnn_engines.hpp"

#include <algorithm>

#include "device/cuda/cudnn_operation.hpp"
#include "device/planning/algorithm.hpp"

namespace lockstep::device::cuda {
namespace {

constexpr Index kMostWorkspace = Index{256} << 20U;

Descriptor descriptor_for(const Target& target, cudnnBackendDescriptorType_t type) {
  Descriptor descriptor(type);
  target(descriptor, type);
  return descriptor;
}

Descriptor operation_graph(const ConvProblem& problem, const Target& target) {
  return descriptor_for(target, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, convolution_operation(problem))
      .finalize();
}

Descriptor engine_of(const Descriptor& config) {
  const auto engines =
      config.descriptors(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1);
  if (engines.empty()) throw Refusal("a cuDNN configuration has no engine");
  return engines.front();
}

bool spoils(cudnnBackendNumericalNote_t note, const ConvProblem& problem) {
  switch (note) {
    case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC:
    case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
    case CUDNN_NUMERICAL_NOTE_FFT:
    case CUDNN_NUMERICAL_NOTE_WINOGRAD:
      return true;
    case CUDNN_NUMERICAL_NOTE_TENSOR_CORE:  // On fp32, that is TF32.
      return problem.dtype == DType::f32;
    case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION:  // For more lanes, the proof will tell.
      return problem.lanes == 1;
    default:
      return false;
  }
}

/// Engines that compile at run time are slow to start, and missing on hosts without NVRTC.
bool suitable(const Descriptor& config, const ConvProblem& problem) {
  try {
    const Descriptor engine = engine_of(config);
    const auto numerics = engine.values<cudnnBackendNumericalNote_t>(
        CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
        CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
    const auto behaviour = engine.values<cudnnBackendBehaviorNote_t>(
        CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
    return std::ranges::none_of(numerics, [&](auto note) { return spoils(note, problem); }) &&
           std::ranges::count(behaviour, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == 0;
  } catch (const Refusal&) {
    return false;
  }
}

std::vector<Descriptor> heuristics(const ConvProblem& problem, cudnnBackendHeurMode_t mode,
                                   const Target& target) {
  try {
    const Descriptor query =
        descriptor_for(target, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
            .set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, operation_graph(problem, target))
            .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode)
            .finalize();
    auto configs =
        query.descriptors(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                          query.count(CUDNN_ATTR_ENGINEHEUR_RESULTS));
    std::erase_if(configs, [&](const Descriptor& config) { return !suitable(config, problem); });
    return configs;
  } catch (const Refusal&) {
    return {};
  }
}

}  // namespace

std::vector<Descriptor> suitable_engines(const ConvProblem& problem, const Target& target) {
  std::vector<Descriptor> configs = heuristics(problem, CUDNN_HEUR_MODE_A, target);
  std::ranges::move(heuristics(problem, CUDNN_HEUR_MODE_FALLBACK, target),
                    std::back_inserter(configs));
  return configs;
}

Descriptor transplant(const Descriptor& config, const ConvProblem& problem, const Target& target) {
  const Descriptor engine =
      descriptor_for(target, CUDNN_BACKEND_ENGINE_DESCRIPTOR)
          .set(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, operation_graph(problem, target))
          .set(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, {engine_number(config)})
          .finalize();
  std::vector<Descriptor> knobs;
  for (const Descriptor& knob :
       config.descriptors(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR,
                          CUDNN_KNOB_TYPE_COUNTS)) {
    const auto type = knob.values<cudnnBackendKnobType_t>(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE,
                                                          CUDNN_TYPE_KNOB_TYPE, 1);
    knobs.push_back(
        Descriptor(CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR)
            .set(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE, type.size(), type.data())
            .set(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE,
                 {knob.number(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE)})
            .finalize());
  }
  return Descriptor(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR)
      .set(CUDNN_ATTR_ENGINECFG_ENGINE, engine)
      .set(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, knobs)
      .finalize();
}

Descriptor execution_plan(const Descriptor& config, const Target& target) {
  Descriptor plan = descriptor_for(target, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
                        .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config)
                        .finalize();
  if (const Index bytes = plan.number(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
      bytes > kMostWorkspace) {
    throw Refusal("cuDNN engine {} needs {} bytes of workspace", engine_number(config), bytes);
  }
  return plan;
}

Index engine_number(const Descriptor& config) {
  return engine_of(config).number(CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
}

void require_engines(const Target& target, DType dtype, const std::string& gpu) {
  const ConvProblem common{ConvPass::forward, {8, 32, 32, 64, 64, 3, 3, 1, 1}, dtype};
  std::string last_error = "its heuristics offer none";
  try {
    for (const Descriptor& config : heuristics(common, CUDNN_HEUR_MODE_A, target)) {
      try {
        execution_plan(config, target);
        return;
      } catch (const Refusal& refusal) {
        last_error = refusal.what();
      }
    }
  } catch (const Failure& error) {
    last_error = error.what();
  }
  throw Failure(
      "cuDNN has no engine for a plain 3x3 convolution on the {} ({}). Install the whole of a "
      "cuDNN that supports this GPU, with libcudnn_engines_precompiled and libcudnn_heuristic "
      "beside "
      "libcudnn, and unset CUDNN_LIB_CONFIG. CUDNN_LOGLEVEL_DBG=2 CUDNN_LOGDEST_DBG=stderr shows "
      "what it misses.",
      gpu, last_error);
}

}  // namespace lockstep::device::cuda
