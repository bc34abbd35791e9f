#pragma once

#include "lockstep/device/products.hpp"

/// Each back end's side of lockstep/device/products.hpp.
namespace lockstep::device {

namespace cpu {

/// The scratch is for each thread.
std::size_t attention_scratch_bytes(const AttentionShape& shape, bool backward);
void attend(const Queue& queue, const AttentionShape& shape, const AttentionOperands& operands);
void attend_backward(const Queue& queue, const AttentionShape& shape,
                     const AttentionGradientOperands& operands);

std::size_t matmul_scratch_bytes(const MatmulShape& shape);
void matmul(const Queue& queue, const MatmulShape& shape, const MatmulOperands& operands);

}  // namespace cpu

namespace cuda {

/// The backward pass notes two floats for each query, with each head's queries padded to this many.
inline constexpr int kAttentionRows = 64;
/// The factors of a product are copied with their terms side by side, padded to this many.
inline constexpr int kMatmulTerms = 32;

void attend(const Queue& queue, const AttentionShape& shape, const AttentionOperands& operands);
void attend_backward(const Queue& queue, const AttentionShape& shape,
                     const AttentionGradientOperands& operands);
void matmul(const Queue& queue, const MatmulShape& shape, const MatmulOperands& operands);

}  // namespace cuda
}  // namespace lockstep::device
