#pragma once

#include "lockstep/base/shape.hpp"
#include "lockstep/device/queue.hpp"

namespace lockstep::device {

/// Adds each lane's slices, first to last: [lanes, slices, size] into [lanes, size].
void add_slices(const Queue& queue, Index lanes, Index slices, Index size, const float* parts,
                float* sums);

}  // namespace lockstep::device
