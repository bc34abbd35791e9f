#include "lockstep/device/kernels/lane_sum.hpp"

#include <algorithm>

#include "lockstep/base/tree.hpp"
#include "lockstep/device/device.hpp"
#include "lockstep/device/kernels/map.hpp"

namespace lockstep::device {
namespace {

template <int W, Index Lanes>
LOCKSTEP_HD Pack<W> tree_sum(const float* parts, Index size) {
  if constexpr (Lanes == 1) {
    return load<W>(parts);
  } else {
    constexpr Index kLeft = left_lanes(Lanes);
    return tree_sum<W, kLeft>(parts, size) + tree_sum<W, Lanes - kLeft>(parts + kLeft * size, size);
  }
}

/// A subtree of up to kLanesAtOnce lanes, in one pass and in registers.
struct SumSubtree {
  const float* parts;
  Index lanes;
  Index size;
  float* sum;

  template <int W, Index Lanes = kLanesAtOnce>
  LOCKSTEP_HD void at(Index row, Index i) const {
    if (lanes == Lanes) {
      store(sum + i, tree_sum<W, Lanes>(parts + i, size));
    } else if constexpr (Lanes > 1) {
      at<W, Lanes - 1>(row, i);
    }
  }
};

struct Accumulate {
  const float* right;
  float* sum;

  template <int W>
  LOCKSTEP_HD void at(Index /*row*/, Index i) const {
    store(sum + i, load<W>(sum + i) + load<W>(right + i));
  }
};

Index aligned_floats(Index count) {
  return round_up(count, kAlignment / sizeof(float));
}

/// Left subtrees go straight to `sum`; each right one waits in `spare` until it is added.
void walk(const Queue& queue, Range lanes, Index size, float* sum, float* spare,
          const std::function<void(Range, float*)>& sum_subtree) {
  if (lanes.size() <= kLanesAtOnce) return sum_subtree(lanes, sum);
  const Index middle = lanes.begin + left_lanes(lanes.size());
  walk(queue, {lanes.begin, middle}, size, sum, spare, sum_subtree);
  walk(queue, {middle, lanes.end}, size, spare, spare + aligned_floats(size), sum_subtree);
  map(queue, 1, size, Accumulate{spare, sum});
}

Index floats_for_parts(Index lanes, Index size) {
  return lanes == 1 ? 0 : aligned_floats(std::min(lanes, kLanesAtOnce) * size);
}

}  // namespace

std::size_t add_lanes_scratch_bytes(Index lanes, Index size) {
  Index depth = 0;
  for (; lanes > kLanesAtOnce; lanes = left_lanes(lanes)) ++depth;
  return depth * aligned_floats(size) * sizeof(float);
}

void add_lanes(const Queue& queue, Index lanes, Index size, const float* parts, float* sum,
               void* scratch) {
  if (queue.kind == Queue::Kind::trace) return;
  walk(queue, {0, lanes}, size, sum, static_cast<float*>(scratch), [&](Range run, float* total) {
    map(queue, 1, size, SumSubtree{parts + run.begin * size, run.size(), size, total});
  });
}

std::size_t sum_lanes_scratch_bytes(Index lanes, Index size) {
  return floats_for_parts(lanes, size) * sizeof(float) + add_lanes_scratch_bytes(lanes, size);
}

void sum_lanes(const Queue& queue, Index lanes, Index size, const FormLaneParts& form, float* sum,
               void* scratch) {
  if (queue.kind == Queue::Kind::trace) return;
  if (lanes == 1) return form({0, 1}, sum);
  auto* parts = static_cast<float*>(scratch);
  walk(queue, {0, lanes}, size, sum, parts + floats_for_parts(lanes, size),
       [&](Range run, float* total) {
         form(run, parts);
         map(queue, 1, size, SumSubtree{parts, run.size(), size, total});
       });
}

}  // namespace lockstep::device
