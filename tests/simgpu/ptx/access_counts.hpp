#pragma once

#include "simgpu/ptx/decoder.hpp"

/// Counts a kernel's accesses to memory for SIMGPU_COUNTS, by instructions that are there only
/// then.
namespace simgpu::ptx {

/// Call it before emitting the access. `bytes` is 0 in the lanes that touch nothing.
void emit_access_count(Decoder& d, const Place& place, Slot bytes);
/// Marks the instructions that share a loop with an mma. `always` is the guard of unguarded ones.
void mark_main_loops(std::vector<Instruction>& code, Slot always);

}  // namespace simgpu::ptx
