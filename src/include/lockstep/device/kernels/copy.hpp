#pragma once

#include <cstddef>

#include "lockstep/base/shape.hpp"
#include "lockstep/device/queue.hpp"

namespace lockstep::device {

/// Copies `count` elements between activation types, rounding to nearest. One of the two types
/// must be fp32 unless they are equal.
void convert(const Queue& queue, const void* source, DType from, void* target, DType to,
             Index count);

void copy_bytes(const Queue& queue, const void* source, void* target, std::size_t bytes);
void fill_bytes(const Queue& queue, void* target, std::byte value, std::size_t bytes);

}  // namespace lockstep::device
