#pragma once

#include <algorithm>
#include <cstddef>

#include <omp.h>

#include "lockstep/device/device.hpp"
#include "lockstep/device/kernels/pack.hpp"

#include "device/cpu/matrix_product.hpp"

namespace lockstep::device::cpu {

/// An fp32 copy of an operand. It is aligned alike wherever the original lies, so its products do
/// not depend on a sample's place on its rank.
struct ScratchMatrix {
  float* values;
  Index stride;

  float* row(Index i) const { return values + i * stride; }
  Factor from(Index first_row, bool transposed = false) const {
    return {row(first_row), stride, transposed};
  }
  Product product(Range rows, Index columns, bool accumulates = false) const {
    return {row(rows.begin), stride, rows.size(), columns, accumulates};
  }
};

/// Hands out a thread's scratch. With no memory, it only measures.
class ScratchSpace {
 public:
  explicit ScratchSpace(void* memory) : memory_(static_cast<float*>(memory)) {}

  float* floats(Index count) {
    float* first = memory_ == nullptr ? nullptr : memory_ + used_;
    used_ += round_up(count, kAlignment / sizeof(float));
    return first;
  }
  ScratchMatrix matrix(Index rows, Index columns) {
    const Index stride = padded_stride(round_up(columns, Index{2} * kWide));
    return {floats(rows * stride), stride};
  }
  std::size_t bytes() const { return used_ * sizeof(float); }

 private:
  float* memory_;
  Index used_ = 0;
};

/// Copies a matrix from one type and stride to another, times `factor`.
template <class From, class To>
void copy_scaled(const From* from, Index from_stride, To* to, Index to_stride, Index rows,
                 Index columns, float factor = 1) {
  for (Index row = 0; row < rows; ++row, from += from_stride, to += to_stride) {
#pragma omp simd
    for (Index c = 0; c < columns; ++c) to[c] = from_float<To>(to_float(from[c]) * factor);
  }
}

/// Calls `work(piece, scratch)` for each piece, with `bytes` of scratch for each thread.
template <class Work>
void share_pieces(const Queue& queue, Index pieces, void* scratch, std::size_t bytes,
                  const Work& work) {
#pragma omp parallel for num_threads(queue.threads) schedule(dynamic)
  for (Index piece = 0; piece < pieces; ++piece) {
    work(piece, static_cast<std::byte*>(scratch) + omp_get_thread_num() * bytes);
  }
}

}  // namespace lockstep::device::cpu
