#pragma once

#include "simgpu/ptx/decoder.hpp"

/// The modifiers that arithmetic, comparisons and conversions of floats share.
namespace simgpu::ptx {

/// Subnormal fp32 values become zero, for `.ftz`.
Slot flushed(Decoder& d, Slot value);
/// Into [0, 1], for `.sat`.
Slot saturated(Decoder& d, Slot value);
/// Emits the instruction in the statement's rounding mode.
void emit_rounded(Decoder& d, Handler handler, std::vector<Slot> slots);

}  // namespace simgpu::ptx
