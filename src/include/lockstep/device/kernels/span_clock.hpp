#pragma once

#include <cstdint>

#include "lockstep/device/queue.hpp"

// Times spans of work on a queue. It is done by kernels, since a replayed CUDA graph runs no host
// code.

namespace lockstep::device {

/// In device memory, and zero at first. Times are in nanoseconds.
struct SpanClock {
  std::uint64_t opened = 0;
  std::uint64_t closed = 0;
  /// Over all spans so far.
  std::uint64_t total = 0;
  std::uint64_t spans = 0;
  std::uint64_t amount = 0;
};

/// Writes the time, in nanoseconds, at which the queue gets here.
void stamp_time(const Queue& queue, std::uint64_t* time);

void open_span(const Queue& queue, SpanClock* clock);

/// Adds the span, and `amount`. If `other` closed a span meanwhile, only the time since then
/// counts.
void close_span(const Queue& queue, SpanClock* clock, std::uint64_t amount, const SpanClock* other);

}  // namespace lockstep::device
