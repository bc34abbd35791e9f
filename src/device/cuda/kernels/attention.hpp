#pragma once

#include "lockstep/base/half.hpp"

#include "device/products.hpp"

/// Attention is three kernels of one form. A thread owns some tokens, and sweeps over all tokens in
/// their order. Each sum thus has one owner and one order, and needs no atomics.
namespace lockstep::device::cuda {

enum class AttentionPass {
  /// Owns queries, and gives the result.
  forward,
  /// Owns queries, and gives their gradient and their notes.
  queries,
  /// Owns keys and values, and gives their gradients.
  keys,
};

/// What the pass over keys needs to know of a query.
struct alignas(8) QueryNote {
  /// In the base of the kernel's exponential.
  float log_sum;
  /// The mean of its shares' gradients.
  float mean;
};

struct AttentionArguments {
  int tokens;
  /// A multiple of kAttentionRows.
  int padded_tokens;
  unsigned heads;
  int head_size;
  int channels;
  float scale;
  const void* qkv;
  /// Written by the forward pass, and read by the others.
  void* result;
  float* log_sums;
  const void* result_gradient;
  void* qkv_gradient;
  /// [sequence, head, padded token].
  QueryNote* notes;

  /// Where head `index`, counted over all sequences, starts in a tensor of `parts` times the
  /// channels.
  LOCKSTEP_HD Index start(unsigned index, int parts) const {
    return Index{index / heads} * tokens * parts * channels + index % heads * head_size;
  }
};

/// False, with nothing done, for a type, a head size or a GPU that it has no kernel for.
bool attend_on_tensor_cores(const Queue& queue, const AttentionShape& shape, AttentionPass pass,
                            const AttentionArguments& arguments);

}  // namespace lockstep::device::cuda
