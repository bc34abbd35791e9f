#include "device/cuda/cudnn.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "device/cuda/cudnn_operation.hpp"

namespace lockstep::device::cuda {
namespace {

constexpr Index kMostWorkspace = Index{256} << 20U;

/// A handle for each stream, since a handle has inner streams and events of its own.
class Handles {
 public:
  explicit Handles(std::shared_ptr<Streams> streams) : streams_(std::move(streams)) {
    for (const Stream stream : {Stream::main, Stream::side, Stream::exchange}) {
      require(cudnnCreate(&handles_[(*streams_)[stream]]), "starting");
    }
  }
  ~Handles() {
    if (!streams_->settled()) return;
    for (const auto& [stream, handle] : handles_) cudnnDestroy(handle);
  }
  Handles(const Handles&) = delete;
  Handles& operator=(const Handles&) = delete;

  /// The stream is set each time: that is when cuDNN notices a capture.
  cudnnHandle_t on(cudaStream_t stream) const {
    cudnnHandle_t handle = handles_.at(stream);
    require(cudnnSetStream(handle, stream), "choosing a stream");
    return handle;
  }
  cudnnHandle_t for_planning() const { return on((*streams_)[Stream::main]); }

 private:
  std::shared_ptr<Streams> streams_;
  std::map<cudaStream_t, cudnnHandle_t> handles_;
};

Descriptor operation_graph(const Handles& handles, const ConvProblem& problem) {
  return Descriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, convolution_operation(problem))
      .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handles.for_planning())
      .finalize();
}

Descriptor engine_of(const Descriptor& config) {
  const auto engines =
      config.descriptors(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1);
  if (engines.empty()) throw Refusal("a cuDNN configuration has no engine");
  return engines.front();
}

std::vector<Descriptor> heuristics(const Descriptor& graph, cudnnBackendHeurMode_t mode) {
  try {
    const Descriptor query = Descriptor(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
                                 .set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
                                 .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode)
                                 .finalize();
    return query.descriptors(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
                             query.count(CUDNN_ATTR_ENGINEHEUR_RESULTS));
  } catch (const Refusal&) {
    return {};
  }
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

/// The same engine with the same knobs, for another graph.
Descriptor transplant(const Descriptor& config, const Descriptor& graph) {
  const Descriptor engine = Descriptor(CUDNN_BACKEND_ENGINE_DESCRIPTOR)
                                .set(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, graph)
                                .set(CUDNN_ATTR_ENGINE_GLOBAL_INDEX,
                                     {engine_of(config).number(CUDNN_ATTR_ENGINE_GLOBAL_INDEX)})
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

class PlanKernel final : public ConvKernel {
 public:
  PlanKernel(std::shared_ptr<const Handles> handles, const Descriptor& config)
      : handles_(std::move(handles)),
        plan_(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR),
        engine_(engine_of(config).number(CUDNN_ATTR_ENGINE_GLOBAL_INDEX)) {
    plan_.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config)
        .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handles_->for_planning())
        .finalize();
    workspace_bytes_ = plan_.number(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
    if (workspace_bytes_ > kMostWorkspace) {
      throw Refusal("{} needs {} bytes of workspace", describe(), workspace_bytes_);
    }
  }

  std::size_t workspace_bytes() const override { return workspace_bytes_; }
  std::string describe() const override { return fmt::format("cuDNN engine {}", engine_); }

  void run(const Queue& queue, const ConvOperands& operands) const override {
    const std::array<const void*, 3> addresses{operands.first, operands.second, operands.result};
    Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    pack.set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, addresses.size(),
             static_cast<const void*>(addresses.data()))
        .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, {kFirst, kSecond, kResult})
        .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, operands.workspace)
        .finalize();
    cudnnHandle_t handle = handles_->on(static_cast<cudaStream_t>(queue.stream));
    attempt(cudnnBackendExecute(handle, plan_.get(), pack.get()), "running a convolution");
  }

 private:
  std::shared_ptr<const Handles> handles_;
  Descriptor plan_;
  std::int64_t engine_;
  Index workspace_bytes_ = 0;
};

Algorithm algorithm_of(const std::shared_ptr<const Handles>& handles, const ConvProblem& problem,
                       const Descriptor& config) {
  return [=](Index lanes) {
    if (lanes == problem.lanes) return std::make_shared<PlanKernel>(handles, config);
    if (problem.pass == ConvPass::weight_gradient) throw Refusal("cuDNN would add the lanes");
    const Descriptor graph = operation_graph(*handles, with_lanes(problem, lanes));
    return std::make_shared<PlanKernel>(handles, transplant(config, graph));
  };
}

std::vector<Algorithm> algorithms_for(const std::shared_ptr<const Handles>& handles,
                                      const ConvProblem& problem) {
  if (problem.pass == ConvPass::weight_gradient && problem.lanes > 1) return {};
  std::vector<Algorithm> algorithms;
  try {
    const Descriptor graph = operation_graph(*handles, problem);
    for (const auto mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
      for (const Descriptor& config : heuristics(graph, mode)) {
        if (suitable(config, problem)) algorithms.push_back(algorithm_of(handles, problem, config));
      }
    }
  } catch (const Refusal&) {
    return {};
  }
  return algorithms;
}

}  // namespace

Library cudnn_library(std::shared_ptr<Streams> streams) {
  const auto handles = std::make_shared<const Handles>(std::move(streams));
  return [handles](const ConvProblem& problem) { return algorithms_for(handles, problem); };
}

std::string cudnn_version() {
  return cudnn_version_text(static_cast<int>(cudnnGetVersion()));
}

CudaVersions library_versions() {
  return {.built_cuda = CUDART_VERSION,
          .built_cudnn = CUDNN_VERSION,
          .loaded_cudnn = static_cast<int>(cudnnGetVersion()),
          .cuda_of_cudnn = static_cast<int>(cudnnGetCudartVersion())};
}

}  // namespace lockstep::device::cuda
