#include "device/cpu/convolution.hpp"

#include <algorithm>
#include <array>
#include <atomic>

#include <fmt/format.h>
#include <omp.h>

#include "lockstep/device/device.hpp"
#include "lockstep/device/kernels/copy.hpp"
#include "lockstep/device/kernels/lane_sum.hpp"

#include "device/cpu/method.hpp"
#include "device/cpu/onednn_call.hpp"
#include "device/kernels/depthwise.hpp"
#include "device/planning/compositions.hpp"

namespace lockstep::device::cpu {
namespace {

/// Hands out consecutive aligned offsets in a workspace.
class WorkspaceLayout {
 public:
  std::size_t reserve(std::size_t bytes) {
    const std::size_t offset = size_;
    size_ += round_up(static_cast<Index>(bytes), kAlignment);
    return offset;
  }
  std::size_t size() const { return size_; }

 private:
  std::size_t size_ = 0;
};

float* floats_at(void* workspace, std::size_t offset) {
  return reinterpret_cast<float*>(static_cast<std::byte*>(workspace) + offset);
}

std::unique_ptr<Method> method_for(ConvPass pass, const ConvShape& shape) {
  if (auto method = winograd_method(pass, shape)) return method;
  if (auto method = product_method(pass, shape)) return method;
  return direct_method(pass, shape);
}

class FloatConvolution final : public ConvKernel {
 public:
  FloatConvolution(const ConvProblem& problem, int threads)
      : problem_(problem),
        method_(method_for(problem.pass, problem.shape)),
        workers_(static_cast<int>(std::min<Index>(threads, problem.lanes * method_->pieces()))),
        scratch_stride_(round_up(static_cast<Index>(method_->scratch_bytes()), kAlignment)) {
    packed_ = layout_.reserve(method_->packed_weight_size() * sizeof(float));
    scratch_ = layout_.reserve(workers_ * scratch_stride_);
    if (problem.pass == ConvPass::weight_gradient) {
      lane_sums_ = layout_.reserve(sum_lanes_scratch_bytes(problem.lanes, weight_size()));
    }
  }

  std::size_t workspace_bytes() const override { return layout_.size(); }
  std::string describe() const override { return method_->name(); }

  void run(const Queue& queue, const ConvOperands& operands) const override {
    const ThreadCount threads(queue.threads);
    const auto* first = static_cast<const float*>(operands.first);
    const auto* second = static_cast<const float*>(operands.second);
    auto* result = static_cast<float*>(operands.result);
    float* packed = floats_at(operands.workspace, packed_);
    const bool packs = method_->packed_weight_size() > 0;
    const Index input = problem_.shape.input_size();
    const Index output = problem_.shape.output_size();

    if (problem_.pass == ConvPass::weight_gradient) {
      const auto form = [&](Range lanes, float* parts) {
        each_piece(lanes, operands.workspace, [&](Index lane) -> LaneOperands {
          return {first + lane * input, second + lane * output,
                  parts + (lane - lanes.begin) * weight_size()};
        });
      };
      sum_lanes(queue, problem_.lanes, weight_size(), form, packs ? packed : result,
                floats_at(operands.workspace, lane_sums_));
      if (packs) method_->repack(queue, packed, result);
      return;
    }
    const bool forward = problem_.pass == ConvPass::forward;
    if (packs) method_->repack(queue, second, packed);
    each_piece({0, problem_.lanes}, operands.workspace, [&](Index lane) -> LaneOperands {
      return {first + lane * (forward ? input : output), packs ? packed : second,
              result + lane * (forward ? output : input)};
    });
  }

 private:
  /// The floats that a weight needs, whether plain or packed by the method.
  Index weight_size() const {
    return std::max(method_->packed_weight_size(), problem_.shape.weight_size());
  }

  template <class OperandsOf>
  void each_piece(Range lanes, void* workspace, const OperandsOf& operands_of) const {
    const Index pieces = method_->pieces();
    const Index end = lanes.end * pieces;
    std::atomic<Index> next = lanes.begin * pieces;
    // The whole team is woken even for few pieces: OpenMP would otherwise end the spare threads.
#pragma omp parallel
    if (const int worker = omp_get_thread_num(); worker < workers_) {
      for (Index i = next++; i < end; i = next++) {
        LaneOperands operands = operands_of(i / pieces);
        operands.scratch = floats_at(workspace, scratch_ + worker * scratch_stride_);
        method_->run(i % pieces, operands);
      }
    }
  }

  ConvProblem problem_;
  std::unique_ptr<Method> method_;
  int workers_;
  std::size_t scratch_stride_;
  WorkspaceLayout layout_;
  std::size_t packed_ = 0;
  std::size_t scratch_ = 0;
  std::size_t lane_sums_ = 0;
};

class WidenedConvolution final : public ConvKernel {
 public:
  WidenedConvolution(const ConvProblem& problem, int threads)
      : problem_(problem), inner_(problem, threads) {
    const Index input = problem.lanes * problem.shape.input_size();
    const Index output = problem.lanes * problem.shape.output_size();
    const Index weight = problem.shape.weight_size();
    if (problem.pass == ConvPass::forward) {
      sizes_ = {input, weight, output};
    } else if (problem.pass == ConvPass::data_gradient) {
      sizes_ = {output, weight, input};
    } else {
      sizes_ = {input, output, weight};
    }
    layout_.reserve(inner_.workspace_bytes());
    for (std::size_t i = 0; i < sizes_.size(); ++i) {
      offsets_[i] = layout_.reserve(sizes_[i] * sizeof(float));
    }
  }

  std::size_t workspace_bytes() const override { return layout_.size(); }
  std::string describe() const override { return inner_.describe() + ", widened to fp32"; }

  void run(const Queue& queue, const ConvOperands& operands) const override {
    float* first = floats_at(operands.workspace, offsets_[0]);
    float* second = floats_at(operands.workspace, offsets_[1]);
    float* result = floats_at(operands.workspace, offsets_[2]);
    convert(queue, operands.first, problem_.dtype, first, DType::f32, sizes_[0]);
    convert(queue, operands.second, problem_.dtype, second, DType::f32, sizes_[1]);
    inner_.run(queue, {first, second, result, operands.workspace});
    const DType dtype = problem_.pass == ConvPass::weight_gradient ? DType::f32 : problem_.dtype;
    convert(queue, result, DType::f32, operands.result, dtype, sizes_[2]);
  }

 private:
  ConvProblem problem_;
  FloatConvolution inner_;
  WorkspaceLayout layout_;
  std::array<Index, 3> sizes_{};
  std::array<std::size_t, 3> offsets_{};
};

}  // namespace

std::shared_ptr<const ConvKernel> make_convolution(const ConvProblem& problem, int threads) {
  if (problem.pass == ConvPass::weight_gradient && suits_depthwise_kernel(problem)) {
    return summed(problem, [&](Index lanes) {
      return depthwise_weight_gradient(with_lanes(problem, lanes));
    });
  }
  const ThreadCount team(threads);
  if (problem.dtype == DType::f32) return std::make_unique<FloatConvolution>(problem, threads);
  return std::make_unique<WidenedConvolution>(problem, threads);
}

std::string onednn_version() {
  const dnnl::version_t* version = dnnl::version();
  return fmt::format("{}.{}.{}", version->major, version->minor, version->patch);
}

std::string onednn_instruction_set() {
  const dnnl::cpu_isa isa = dnnl::get_effective_cpu_isa();
  switch (isa) {
    case dnnl::cpu_isa::sse41:
      return "SSE4.1";
    case dnnl::cpu_isa::avx:
      return "AVX";
    case dnnl::cpu_isa::avx2:
      return "AVX2";
    case dnnl::cpu_isa::avx512_core:
      return "AVX-512";
    case dnnl::cpu_isa::avx512_core_vnni:
      return "AVX-512 VNNI";
    case dnnl::cpu_isa::avx512_core_bf16:
      return "AVX-512 BF16";
    case dnnl::cpu_isa::avx512_core_amx:
      return "AVX-512 AMX";
    default:
      return fmt::format("instruction set {:#x}", static_cast<unsigned>(isa));
  }
}

}  // namespace lockstep::device::cpu
