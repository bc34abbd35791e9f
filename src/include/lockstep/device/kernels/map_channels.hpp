#pragma once

#include "lockstep/device/kernels/in_flight.hpp"
#include "lockstep/device/kernels/map.hpp"

namespace lockstep::device {
namespace detail {

template <class Functor>
struct ChannelMap {
  Functor functor;
  Index rows;
  Index columns;
  /// A GPU's thread takes every `step`-th row.
  unsigned step;

  template <int W>
  LOCKSTEP_HD void at(Index row, Index column) const {
    const auto constants = functor.template constants<W>(column);
#ifdef __CUDA_ARCH__
    const auto element = [&](int turn) { return (row + Index{step} * turn) * columns + column; };
    const auto operands = [&](int turn) {
      Array<Fetched<typename Functor::Element, W>, 2> both{
          {fetch<W>(functor.first() + element(turn))}};
      if (functor.second() != nullptr) both[1] = fetch<W>(functor.second() + element(turn));
      return both;
    };
    const auto finish = [&](int turn, const auto& both) {
      functor.keep(element(turn), functor.value(constants, both[0].unpack(), both[1].unpack()));
    };
    const auto turns = static_cast<unsigned>(rows - 1 - row) / step + 1;
    in_flight<Functor::kInFlight>(static_cast<int>(turns), operands, finish);
#else
    // Kept in an array, the packs would be copied in halves, and loading them whole stalls.
    const Index i = row * columns + column;
    const Pack<W> second = functor.second() == nullptr ? Pack<W>{} : load<W>(functor.second() + i);
    functor.keep(i, functor.value(constants, load<W>(functor.first() + i), second));
#endif
  }
};

}  // namespace detail

/// As `map`, for a formula of one or two matrices that has constants for each column. A GPU's
/// thread loads those once for several rows, and a convolution can apply the formula to its tiles.
///
///     using Element = ...;
///     static constexpr int kInFlight;
///     const Element* first() const;
///     const Element* second() const;  // or null
///     template <int W> Constants constants(Index column) const;
///     template <int W> Pack<W> value(const Constants&, Pack<W> first, Pack<W> second) const;
///     template <int W> void keep(Index element, Pack<W> value) const;
template <class Functor>
void map_channels(const Queue& queue, Index rows, Index columns, const Functor& functor) {
  constexpr Index kRowsOfAThread = 4;
  const Index step = queue.kind == Queue::Kind::cuda ? ceil_div(rows, kRowsOfAThread) : rows;
  map(queue, step, columns,
      detail::ChannelMap<Functor>{functor, rows, columns, static_cast<unsigned>(step)});
}

}  // namespace lockstep::device
