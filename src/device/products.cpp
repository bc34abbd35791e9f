#include "device/products.hpp"

namespace lockstep::device {

std::size_t attention_scratch_bytes(Device& device, const AttentionShape& shape, bool backward) {
  if (device.info().backend == Backend::cpu) {
    return device.queue().threads * cpu::attention_scratch_bytes(shape, backward);
  }
  const Index queries =
      shape.sequences * shape.heads * round_up(shape.tokens, cuda::kAttentionRows);
  return backward ? 2 * queries * sizeof(float) : 0;
}

void attend(const Queue& queue, const AttentionShape& shape, const AttentionOperands& operands) {
  if (queue.kind == Queue::Kind::cpu) cpu::attend(queue, shape, operands);
  if (queue.kind == Queue::Kind::cuda) cuda::attend(queue, shape, operands);
}

void attend_backward(const Queue& queue, const AttentionShape& shape,
                     const AttentionGradientOperands& operands) {
  if (queue.kind == Queue::Kind::cpu) cpu::attend_backward(queue, shape, operands);
  if (queue.kind == Queue::Kind::cuda) cuda::attend_backward(queue, shape, operands);
}

std::size_t matmul_scratch_bytes(Device& device, const MatmulShape& shape) {
  if (device.info().backend == Backend::cpu) {
    return device.queue().threads * cpu::matmul_scratch_bytes(shape);
  }
  return shape.matrices * (shape.rows + shape.columns) * round_up(shape.terms, cuda::kMatmulTerms) *
         size_of(shape.dtype);
}

void matmul(const Queue& queue, const MatmulShape& shape, const MatmulOperands& operands) {
  if (queue.kind == Queue::Kind::cpu) cpu::matmul(queue, shape, operands);
  if (queue.kind == Queue::Kind::cuda) cuda::matmul(queue, shape, operands);
}

}  // namespace lockstep::device
