#pragma once

#include <cmath>
#include <cstddef>
#include <optional>

#include "lockstep/base/shape.hpp"
#include "lockstep/device/device.hpp"

/// Products of two activations. Each head and each matrix is computed by itself, in an order that
/// its own shape fixes, so a sample's bits depend on nothing else. Under a tracing queue they do
/// nothing.
namespace lockstep::device {

struct AttentionShape {
  Index sequences = 1;
  Index tokens = 1;
  Index heads = 1;
  Index head_size = 8;
  DType dtype = DType::f32;
  /// Multiplies the scores, if not 1 over the root of `head_size`.
  std::optional<float> score_scale;

  Index channels() const { return heads * head_size; }
  float scale() const { return score_scale.value_or(1 / std::sqrt(static_cast<float>(head_size))); }
};

constexpr bool attends_with_head_size(Index size) {
  return size > 0 && size % 8 == 0 && size <= 256;
}

struct AttentionOperands {
  /// [sequence, token, 3, head, channel].
  const void* qkv;
  /// [sequence, token, head, channel].
  void* result;
  /// [sequence, head, token]: the logarithm of each softmax's denominator.
  float* log_sums;
  void* scratch;
};

struct AttentionGradientOperands {
  const void* qkv;
  const void* result;
  const float* log_sums;
  const void* result_gradient;
  void* qkv_gradient;
  void* scratch;
};

std::size_t attention_scratch_bytes(Device& device, const AttentionShape& shape, bool backward);
void attend(const Queue& queue, const AttentionShape& shape, const AttentionOperands& operands);
void attend_backward(const Queue& queue, const AttentionShape& shape,
                     const AttentionGradientOperands& operands);

/// Dense matrices, one after another.
struct MatmulShape {
  Index matrices = 1;
  Index rows = 1;
  Index columns = 1;
  Index terms = 1;
  bool left_transposed = false;
  bool right_transposed = false;
  DType dtype = DType::f32;
};

struct MatmulOperands {
  const void* left;
  const void* right;
  void* result;
  void* scratch;
};

std::size_t matmul_scratch_bytes(Device& device, const MatmulShape& shape);
void matmul(const Queue& queue, const MatmulShape& shape, const MatmulOperands& operands);

}  // namespace lockstep::device
