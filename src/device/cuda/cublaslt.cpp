#include "device/cuda/cublaslt.hpp"

#include <array>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "device/cuda/cublaslt_loader.hpp"
#include "device/equivalence.hpp"

namespace lockstep::device::cuda {
namespace {

constexpr std::uint64_t kMostProductWorkspace = std::uint64_t{32} << 20U;
constexpr int kMostAlgorithms = 8;

template <class Pointer>
using Shared = std::shared_ptr<std::remove_pointer_t<Pointer>>;

std::string explain_cublas(cublasStatus_t status, std::string_view doing) {
  return fmt::format("cuBLASLt failed while {}: {}", doing,
                     LOCKSTEP_CUBLASLT(cublasLtGetStatusString)(status));
}

void require_cublas(cublasStatus_t status, std::string_view doing) {
  if (status != CUBLAS_STATUS_SUCCESS) fail(explain_cublas(status, doing));
}

void attempt_cublas(cublasStatus_t status, std::string_view doing) {
  if (status == CUBLAS_STATUS_ALLOC_FAILED) require_cublas(status, doing);
  if (status != CUBLAS_STATUS_SUCCESS) refuse(explain_cublas(status, doing));
}

cudaDataType_t cublas_type(DType dtype) {
  if (dtype == DType::bf16) return CUDA_R_16BF;
  return dtype == DType::f16 ? CUDA_R_16F : CUDA_R_32F;
}

/// `count` dense row-major matrices, `stride` elements apart. cuBLASLt sees their transposes.
Shared<cublasLtMatrixLayout_t> matrices(DType dtype, Index rows, Index columns, Index count,
                                        std::int64_t stride) {
  cublasLtMatrixLayout_t layout = nullptr;
  require_cublas(LOCKSTEP_CUBLASLT(cublasLtMatrixLayoutCreate)(&layout, cublas_type(dtype), columns,
                                                               rows, columns),
                 "describing a matrix");
  Shared<cublasLtMatrixLayout_t> owner(layout, LOCKSTEP_CUBLASLT(cublasLtMatrixLayoutDestroy));
  const auto set = [&](cublasLtMatrixLayoutAttribute_t attribute, auto value) {
    require_cublas(LOCKSTEP_CUBLASLT(cublasLtMatrixLayoutSetAttribute)(layout, attribute, &value,
                                                                       sizeof(value)),
                   "describing a batch");
  };
  if (count > 1) {
    set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<std::int32_t>(count));
    set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, stride);
  }
  return owner;
}

/// A pass as D = op(A) op(B), with a product for each lane. With input X, weight W and output Y as
/// cuBLASLt sees them, a column for each pixel or output channel, the passes are
/// Y = W' X, dX = W dY and dW = X dY'.
struct Product {
  explicit Product(const ConvProblem& problem) : pass(problem.pass) {
    const ConvShape& shape = problem.shape;
    const bool of_weight = pass == ConvPass::weight_gradient;
    const auto input = matrices(problem.dtype, shape.output_pixels(), shape.in_channels,
                                problem.lanes, shape.input_size());
    const auto output = matrices(problem.dtype, shape.output_pixels(), shape.out_channels,
                                 problem.lanes, shape.output_size());
    const auto weight =
        matrices(of_weight ? DType::f32 : problem.dtype, shape.out_channels, shape.in_channels,
                 problem.lanes, of_weight ? shape.weight_size() : 0);
    a = of_weight ? input : weight;
    b = pass == ConvPass::forward ? input : output;
    d = pass == ConvPass::forward ? output : input;
    if (of_weight) d = weight;

    cublasLtMatmulDesc_t created = nullptr;
    require_cublas(
        LOCKSTEP_CUBLASLT(cublasLtMatmulDescCreate)(&created, CUBLAS_COMPUTE_32F, CUDA_R_32F),
        "describing a product");
    operation.reset(created, LOCKSTEP_CUBLASLT(cublasLtMatmulDescDestroy));
    if (pass == ConvPass::data_gradient) return;
    const std::int32_t transposed = CUBLAS_OP_T;
    require_cublas(
        LOCKSTEP_CUBLASLT(cublasLtMatmulDescSetAttribute)(
            created, of_weight ? CUBLASLT_MATMUL_DESC_TRANSB : CUBLASLT_MATMUL_DESC_TRANSA,
            &transposed, sizeof(transposed)),
        "describing a product");
  }

  /// A convolution's first and second operand, as A and B.
  template <class T>
  std::pair<T, T> in_order(T first, T second) const {
    return pass == ConvPass::weight_gradient ? std::pair(first, second) : std::pair(second, first);
  }

  ConvPass pass;
  Shared<cublasLtMatmulDesc_t> operation;
  Shared<cublasLtMatrixLayout_t> a;
  Shared<cublasLtMatrixLayout_t> b;
  Shared<cublasLtMatrixLayout_t> d;
};

class ProductKernel final : public ConvKernel {
 public:
  ProductKernel(Shared<cublasLtHandle_t> handle, const ConvProblem& problem,
                const cublasLtMatmulAlgo_t& algorithm)
      : handle_(std::move(handle)), product_(problem), algorithm_(algorithm) {
    cublasLtMatmulHeuristicResult_t needs{};
    attempt_cublas(LOCKSTEP_CUBLASLT(cublasLtMatmulAlgoCheck)(
                       handle_.get(), product_.operation.get(), product_.a.get(), product_.b.get(),
                       product_.d.get(), product_.d.get(), &algorithm_, &needs),
                   "checking an algorithm");
    workspace_bytes_ = needs.workspaceSize;
  }

  std::size_t workspace_bytes() const override { return workspace_bytes_; }

  std::string describe() const override {
    return fmt::format("cuBLASLt algorithm {}, tile {}", setting(CUBLASLT_ALGO_CONFIG_ID),
                       setting(CUBLASLT_ALGO_CONFIG_TILE_ID));
  }

  void run(const Queue& queue, const ConvOperands& operands) const override {
    const float one = 1;
    const float zero = 0;
    const auto [a, b] = product_.in_order(operands.first, operands.second);
    attempt_cublas(
        LOCKSTEP_CUBLASLT(cublasLtMatmul)(
            handle_.get(), product_.operation.get(), &one, a, product_.a.get(), b, product_.b.get(),
            &zero, operands.result, product_.d.get(), operands.result, product_.d.get(),
            &algorithm_, workspace_bytes_ > 0 ? operands.workspace : nullptr, workspace_bytes_,
            static_cast<cudaStream_t>(queue.stream)),
        "multiplying");
  }

 private:
  std::int32_t setting(cublasLtMatmulAlgoConfigAttributes_t attribute) const {
    std::int32_t value = -1;
    std::size_t written = 0;
    LOCKSTEP_CUBLASLT(cublasLtMatmulAlgoConfigGetAttribute)
    (&algorithm_, attribute, &value, sizeof(value), &written);
    return value;
  }

  Shared<cublasLtHandle_t> handle_;
  Product product_;
  cublasLtMatmulAlgo_t algorithm_;
  std::size_t workspace_bytes_ = 0;
};

/// For operands that start at any lane of `bytes`.
std::vector<cublasLtMatmulAlgo_t> product_heuristics(cublasLtHandle_t handle,
                                                     const Product& product, const LaneBytes& bytes,
                                                     std::uint32_t reductions) {
  cublasLtMatmulPreference_t preference = nullptr;
  require_cublas(LOCKSTEP_CUBLASLT(cublasLtMatmulPreferenceCreate)(&preference),
                 "making a preference");
  const Shared<cublasLtMatmulPreference_t> owner(
      preference, LOCKSTEP_CUBLASLT(cublasLtMatmulPreferenceDestroy));
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    require_cublas(LOCKSTEP_CUBLASLT(cublasLtMatmulPreferenceSetAttribute)(preference, attribute,
                                                                           &value, sizeof(value)),
                   "making a preference");
  };
  const auto alignment = [](std::size_t size) {
    return static_cast<std::uint32_t>(lane_alignment(size));
  };
  const auto [a_bytes, b_bytes] = product.in_order(bytes.first, bytes.second);
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMostProductWorkspace);
  prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, reductions);
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment(a_bytes));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment(b_bytes));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment(bytes.result));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment(bytes.result));

  std::array<cublasLtMatmulHeuristicResult_t, kMostAlgorithms> results{};
  int count = 0;
  const cublasStatus_t status = LOCKSTEP_CUBLASLT(cublasLtMatmulAlgoGetHeuristic)(
      handle, product.operation.get(), product.a.get(), product.b.get(), product.d.get(),
      product.d.get(), preference, kMostAlgorithms, results.data(), &count);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_INVALID_VALUE) return {};
  require_cublas(status, "listing algorithms");

  std::vector<cublasLtMatmulAlgo_t> algorithms;
  for (const auto& result : std::span(results).first(count)) {
    if (result.state == CUBLAS_STATUS_SUCCESS) algorithms.push_back(result.algo);
  }
  return algorithms;
}

/// Lanes that share the weight can also be one tall matrix, which is what libraries are tuned for.
ConvProblem as_one_lane(ConvProblem problem) {
  problem.shape.samples *= std::exchange(problem.lanes, 1);
  return problem;
}

std::vector<Algorithm> product_algorithms(const Shared<cublasLtHandle_t>& handle,
                                          const ConvProblem& problem) {
  const LaneBytes bytes = LaneBytes::of(problem);
  const bool tall = problem.lanes > 1 && bytes.shares_second;
  const auto arranged = [=](Index lanes) {
    return tall ? as_one_lane(with_lanes(problem, lanes)) : with_lanes(problem, lanes);
  };
  // Sums that are not split come out the same in most tilings, so other calls can match them.
  const Product product(arranged(problem.lanes));
  auto found = product_heuristics(handle.get(), product, bytes, CUBLASLT_REDUCTION_SCHEME_NONE);
  if (found.empty()) {
    found =
        product_heuristics(handle.get(), product, bytes, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  }

  std::vector<Algorithm> algorithms;
  algorithms.reserve(found.size());
  for (const cublasLtMatmulAlgo_t& algorithm : found) {
    algorithms.emplace_back([=](Index lanes) {
      return std::make_shared<ProductKernel>(handle, arranged(lanes), algorithm);
    });
  }
  return algorithms;
}

}  // namespace

Library cublaslt_library(std::shared_ptr<Streams> streams) {
  // One serves all streams: each call brings its stream and its workspace.
  cublasLtHandle_t created = nullptr;
  require_cublas(LOCKSTEP_CUBLASLT(cublasLtCreate)(&created), "starting");
  const Shared<cublasLtHandle_t> handle(
      created, [streams = std::move(streams),
                destroy = LOCKSTEP_CUBLASLT(cublasLtDestroy)](cublasLtHandle_t old) {
        if (streams->settled()) destroy(old);
      });
  return [handle](const ConvProblem& problem) { return product_algorithms(handle, problem); };
}

std::string cublaslt_version() {
  const std::size_t version = LOCKSTEP_CUBLASLT(cublasLtGetVersion)();
  return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

}  // namespace lockstep::device::cuda
