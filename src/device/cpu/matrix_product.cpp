#include "device/cpu/matrix_product.hpp"

#include <algorithm>

#include "device/cpu/onednn_call.hpp"

namespace lockstep::device::cpu {
namespace {

void call_sgemm(const Factor& left, const Factor& right, Index terms, const Product& product) {
  dnnl::error::wrap_c_api(
      dnnl_sgemm(left.transposed ? 'T' : 'N', right.transposed ? 'T' : 'N', product.rows,
                 product.columns, terms, 1, left.values, left.stride, right.values, right.stride,
                 product.accumulates ? 1 : 0, product.values, product.stride),
      "a matrix product failed");
}

/// Some rows of a factor that has a row for each term, copied if they would crowd the cache and
/// there is a place for them.
Factor block_of(const Factor& factor, Range rows, Index columns, float* copy) {
  const float* corner = factor.values + rows.begin * factor.stride;
  if (copy == nullptr || factor.stride < kLargestSide || factor.stride % 32 != 0) {
    return {corner, factor.stride, factor.transposed};
  }
  const Index stride = padded_stride(kLargestSide);
  for (Index row = 0; row < rows.size(); ++row) {
    std::copy_n(corner + row * factor.stride, columns, copy + row * stride);
  }
  return {copy, stride, factor.transposed};
}

void multiply_with_onednn(const Factor& left, const Factor& right, Index terms, Product product,
                          float* scratch) {
  if (!left.transposed || right.transposed) return call_sgemm(left, right, terms, product);
  // oneDNN reads such factors where they lie, so it gets them in blocks that stay in the cache.
  const bool large = is_large_product(product.rows, product.columns, terms);
  float* left_copy = large ? scratch : nullptr;
  float* right_copy = large ? scratch + kProductScratch / 2 : nullptr;
  for (Index first = 0; first < terms; first += kTermsInBlock) {
    const Range block{first, std::min(terms, first + kTermsInBlock)};
    call_sgemm(block_of(left, block, product.rows, left_copy),
               block_of(right, block, product.columns, right_copy), block.size(), product);
    product.accumulates = true;
  }
}

}  // namespace

void multiply(const Factor& left, const Factor& right, Index terms, const Product& product,
              float* scratch) {
  if (multiply_with_avx2(left, right, terms, product, scratch)) return;
  const AloneInOneDnn alone;
  for (Index i = 0; i < product.count; ++i) {
    Product each = product;
    each.values += i * product.step;
    multiply_with_onednn({left.values + i * left.step, left.stride, left.transposed},
                         {right.values + i * right.step, right.stride, right.transposed}, terms,
                         each, scratch);
  }
}

}  // namespace lockstep::device::cpu
