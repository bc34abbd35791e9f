#include "lockstep/device/kernels/norm_passes.hpp"

namespace lockstep::device {

void run_norm_pass(const Queue& queue, NormPass pass, DType dtype, Index lanes, Index rows,
                   const NormOperands& on) {
  if (pass == NormPass::moments) {
    return with_activation_type(dtype, [&]<class T>(T) {
      sum_chunks(queue, {lanes, rows, on.channels}, NormMoments<T>{static_cast<const T*>(on.x)},
                 on.chunks);
    });
  }
  run_norm_pass(queue, pass, dtype, lanes, rows, on, Rectifier{on.rectifies});
  if (on.residual_chunks != nullptr)
    run_norm_pass(queue, pass, dtype, lanes, rows, sums_of_residual(on));
}

}  // namespace lockstep::device
