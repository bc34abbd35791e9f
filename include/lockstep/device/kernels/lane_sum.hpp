#pragma once

#include <cstddef>
#include <functional>

#include "lockstep/base/shape.hpp"
#include "lockstep/device/queue.hpp"

namespace lockstep::device {

/// Writes the parts of `lanes`, `size` floats each, one after another at `parts`.
using FormLaneParts = std::function<void(Range lanes, float* parts)>;

/// The most lanes that sum_lanes asks for at once.
inline constexpr Index kLanesAtOnce = 8;

/// The sum, in the lane tree, of the `size` floats that `form` gives for each of `lanes` lanes.
/// The tree is walked depth first, so scratch grows with the logarithm of `lanes`.
void sum_lanes(const Queue& queue, Index lanes, Index size, const FormLaneParts& form, float* sum,
               void* scratch);

/// A multiple of kAlignment.
std::size_t sum_lanes_scratch_bytes(Index lanes, Index size);

/// As sum_lanes, for `lanes` consecutive parts that exist already. It needs less scratch.
void add_lanes(const Queue& queue, Index lanes, Index size, const float* parts, float* sum,
               void* scratch);
std::size_t add_lanes_scratch_bytes(Index lanes, Index size);

}  // namespace lockstep::device
