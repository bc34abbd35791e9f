#pragma once

#include <algorithm>

#include "lockstep/device/kernels/blocks.hpp"

namespace lockstep::device {
namespace detail {

template <int W, class Functor>
struct MapKernel {
  static constexpr int kThreads = 256;
  static constexpr int kPhases = 1;
  struct Shared {};

  Functor functor;
  unsigned packs;
  unsigned packs_per_row;

  LOCKSTEP_HD void operator()(int /*phase*/, unsigned block, int thread, Shared& /*none*/) const {
    const unsigned pack = block * kThreads + thread;
    if (pack < packs) functor.template at<W>(pack / packs_per_row, Index{pack % packs_per_row} * W);
  }
};

/// The functor is a copy, so that its fields can stay in registers across the stores.
template <int W, class Functor>
void map_run(const Functor functor, Index columns, Range elements) {
  Index row = elements.begin / columns;
  Index column = elements.begin % columns;
  for (Index left = elements.size(); left > 0; ++row, column = 0) {
    const Index end = std::min(columns, column + left);
    left -= end - column;
    for (; column < end; column += W) functor.template at<W>(row, column);
  }
}

template <int W, class Functor>
void map_packs(const Queue& queue, Index rows, Index columns, const Functor& functor) {
  const Index size = rows * columns;
  if (queue.kind == Queue::Kind::trace || size == 0) return;
  if (queue.kind == Queue::Kind::cuda) {
    using Kernel = MapKernel<W, Functor>;
    return launch_blocks(
        queue, ceil_div(size / W, Kernel::kThreads),
        Kernel{functor, static_cast<unsigned>(size / W), static_cast<unsigned>(columns / W)});
  }
#pragma omp parallel for num_threads(queue.threads) if (size > kParallelWork)
  for (Index begin = 0; begin < size; begin += kParallelWork) {
    map_run<W>(functor, columns, {begin, std::min(size, begin + kParallelWork)});
  }
}

template <class Functor>
struct EachElement {
  Functor functor;

  template <int W>
  LOCKSTEP_HD void at(Index /*row*/, Index column) const {
    functor(column);
  }
};

}  // namespace detail

/// Covers a matrix, in any order, with calls for W neighbouring columns:
///
///     template <int W> LOCKSTEP_HD void at(Index row, Index column) const;
///
/// An element's result must not depend on W.
template <class Functor>
void map(const Queue& queue, Index rows, Index columns, const Functor& functor) {
  if (columns % kWide == 0) {
    detail::map_packs<kWide>(queue, rows, columns, functor);
  } else {
    detail::map_packs<1>(queue, rows, columns, functor);
  }
}

/// Calls `functor(i)` for each i below `count`, in any order. For work that packs do not suit.
template <class Functor>
void for_each(const Queue& queue, Index count, const Functor& functor) {
  detail::map_packs<1>(queue, 1, count, detail::EachElement<Functor>{functor});
}

}  // namespace lockstep::device
