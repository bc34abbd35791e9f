#include "lockstep/device/kernels/span_clock.hpp"

#include <chrono>

#include "lockstep/device/kernels/map.hpp"

namespace lockstep::device {
namespace {

LOCKSTEP_HD std::uint64_t now() {
#ifdef __CUDA_ARCH__
  std::uint64_t time = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
#else
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
#endif
}

struct Stamp {
  std::uint64_t* time;

  LOCKSTEP_HD void operator()(Index /*only*/) const { *time = now(); }
};

struct Close {
  SpanClock* clock;
  std::uint64_t amount;
  const SpanClock* other;

  LOCKSTEP_HD void operator()(Index /*only*/) const {
    // Another stream may be writing this one word; its old and its new value both serve.
    const std::uint64_t other_closed =
        other == nullptr ? 0 : *static_cast<const volatile std::uint64_t*>(&other->closed);
    const std::uint64_t from = other_closed > clock->opened ? other_closed : clock->opened;
    const std::uint64_t time = now();
    clock->closed = time;
    clock->total += time > from ? time - from : 0;
    clock->spans += 1;
    clock->amount += amount;
  }
};

}  // namespace

// NOLINTNEXTLINE(readability-non-const-parameter): it is written.
void stamp_time(const Queue& queue, std::uint64_t* time) {
  for_each(queue, 1, Stamp{time});
}

void open_span(const Queue& queue, SpanClock* clock) {
  stamp_time(queue, &clock->opened);
}

void close_span(const Queue& queue, SpanClock* clock, std::uint64_t amount,
                const SpanClock* other) {
  for_each(queue, 1, Close{clock, amount, other});
}

}  // namespace lockstep::device
