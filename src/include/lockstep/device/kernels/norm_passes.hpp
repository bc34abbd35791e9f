#pragma once

#include "lockstep/device/kernels/map_channels.hpp"
#include "lockstep/device/kernels/norm_formulas.hpp"
#include "lockstep/device/kernels/sum_chunks.hpp"

namespace lockstep::device {

/// A pass as a kernel of its own, over `lanes` lanes of `rows` pixels, with a ReLU or nothing.
void run_norm_pass(const Queue& queue, NormPass pass, DType dtype, Index lanes, Index rows,
                   const NormOperands& on);

/// As that, with any activation, for any pass but the moments.
template <class Activator>
void run_norm_pass(const Queue& queue, NormPass pass, DType dtype, Index lanes, Index rows,
                   const NormOperands& on, const Activator& activator) {
  with_activation_type(dtype, [&]<class T>(T) {
    const NormFormula<T, Activator> formula{on, activator};
    if (pass == NormPass::output) {
      map_channels(queue, lanes * rows, on.channels, NormOutput<T, Activator>{formula});
    } else if (pass == NormPass::input_gradient) {
      map_channels(queue, lanes * rows, on.channels, NormInputGradient<T, Activator>{formula});
    } else {
      sum_chunks(queue, {lanes, rows, on.channels}, NormGradientSums<T, Activator>{formula},
                 on.chunks);
    }
  });
}

}  // namespace lockstep::device
