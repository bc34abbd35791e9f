#pragma once

#include "lockstep/device/device.hpp"

namespace lockstep::device {

/// What a device achieves on work that suits it best, against which kernels are judged.
struct Limits {
  /// Read and written, on arrays that no cache holds.
  double bytes_per_second = 0;
  /// In a large matrix product.
  double flops_per_second = 0;
};

/// Takes under a second, and 200 MiB meanwhile.
Limits measure_limits(Device& device, DType dtype);

}  // namespace lockstep::device
