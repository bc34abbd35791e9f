#include "device/cpu/matrix_product.hpp"

#include "device/cpu/onednn_call.hpp"

namespace lockstep::device::cpu {

void multiply(const Factor& left, const Factor& right, Index terms, const Product& product) {
  const ThreadCount one(1);
  dnnl::error::wrap_c_api(
      dnnl_sgemm(left.transposed ? 'T' : 'N', right.transposed ? 'T' : 'N', product.rows,
                 product.columns, terms, 1, left.values, left.stride, right.values, right.stride,
                 product.accumulates ? 1 : 0, product.values, product.stride),
      "a matrix product failed");
}

}  // namespace lockstep::device::cpu
