#include "device/products.hpp"

#include "lockstep/base/error.hpp"

namespace lockstep::device::cuda {
namespace {

[[noreturn]] void refuse_product() {
  throw Failure("this build has no CUDA kernels");
}

}  // namespace

void attend(const Queue& /*queue*/, const AttentionShape& /*shape*/,
            const AttentionOperands& /*operands*/) {
  refuse_product();
}

void attend_backward(const Queue& /*queue*/, const AttentionShape& /*shape*/,
                     const AttentionGradientOperands& /*operands*/) {
  refuse_product();
}

void matmul(const Queue& /*queue*/, const MatmulShape& /*shape*/,
            const MatmulOperands& /*operands*/) {
  refuse_product();
}

}  // namespace lockstep::device::cuda
