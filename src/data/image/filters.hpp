#pragma once

#include "lockstep/data/image/warp.hpp"

#include "data/image/separable.hpp"

namespace lockstep::data {

/// The weights of OpenCV's `resize` from `from` pixels to `to`, with `cubic`, `lanczos` or, for
/// shrinking, `area`.
Taps filter_taps(Filter filter, Index from, Index to);

}  // namespace lockstep::data
