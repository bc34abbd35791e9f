#include "device/cuda/cudnn.hpp"

#include <array>
#include <map>
#include <utility>

#include "device/cuda/cudnn_engines.hpp"
#include "device/cuda/cudnn_operation.hpp"

namespace lockstep::device::cuda {
namespace {

/// A handle for each stream, since a handle has inner streams and events of its own.
class Handles {
 public:
  explicit Handles(std::shared_ptr<Streams> streams) : streams_(std::move(streams)) {
    for (const Stream stream : {Stream::main, Stream::side, Stream::exchange}) {
      require(cudnnCreate(&handles_[(*streams_)[stream]]),
              "starting (it needs all its libraries, in a version that supports this GPU)");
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

  Target target() const {
    return [handle = on((*streams_)[Stream::main])](Descriptor& descriptor, auto type) {
      if (type == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR) {
        descriptor.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle);
      } else if (type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
        descriptor.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle);
      }
    };
  }

 private:
  std::shared_ptr<Streams> streams_;
  std::map<cudaStream_t, cudnnHandle_t> handles_;
};

class PlanKernel final : public ConvKernel {
 public:
  PlanKernel(std::shared_ptr<const Handles> handles, const Descriptor& config)
      : handles_(std::move(handles)),
        plan_(execution_plan(config, handles_->target())),
        engine_(engine_number(config)),
        workspace_bytes_(plan_.number(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE)) {}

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
  Index engine_;
  Index workspace_bytes_;
};

Algorithm algorithm_of(const std::shared_ptr<const Handles>& handles, const ConvProblem& problem,
                       const Descriptor& config) {
  return [=](Index lanes) {
    if (lanes == problem.lanes) return std::make_shared<PlanKernel>(handles, config);
    if (problem.pass == ConvPass::weight_gradient) throw Refusal("cuDNN would add the lanes");
    return std::make_shared<PlanKernel>(
        handles, transplant(config, with_lanes(problem, lanes), handles->target()));
  };
}

std::vector<Algorithm> algorithms_for(const std::shared_ptr<const Handles>& handles,
                                      const ConvProblem& problem) {
  if (problem.pass == ConvPass::weight_gradient && problem.lanes > 1) return {};
  std::vector<Algorithm> algorithms;
  for (const Descriptor& config : suitable_engines(problem, handles->target())) {
    algorithms.push_back(algorithm_of(handles, problem, config));
  }
  return algorithms;
}

}  // namespace

Library cudnn_library(std::shared_ptr<Streams> streams, const DeviceInfo& gpu) {
  const auto handles = std::make_shared<const Handles>(std::move(streams));
  require_engines(handles->target(), gpu.native_dtype, gpu.model);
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
