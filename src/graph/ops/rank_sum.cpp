#include "lockstep/graph/rank_sum.hpp"

#include <utility>

#include "lockstep/device/kernels/copy.hpp"
#include "lockstep/device/kernels/map.hpp"

namespace lockstep::graph {
namespace {

using device::Stream;

template <class T>
struct AddRanks {
  /// [rank, length].
  const T* terms;
  Index ranks;
  Index length;
  T* sum;

  template <int W>
  LOCKSTEP_HD void at(Index /*row*/, Index i) const {
    auto total = device::load<W>(terms + i);
    for (Index rank = 1; rank < ranks; ++rank) {
      total = total + device::load<W>(terms + rank * length + i);
    }
    device::store(sum + i, total);
  }
};

void convert(Lowering& lower, const Operand& from, const Operand& to) {
  lower.launch(
      "gradient.convert",
      [=](Binder& on) {
        device::convert(on.queue(), on.read(from), from.dtype, on.write(to), to.dtype, to.size());
      },
      Stream::exchange);
}

/// All-to-all, the sum of this rank's slice, then all-gather.
void sum_in_place(Lowering& lower, const Operand& data) {
  constexpr auto kChannel = comm::Channel::gradients;
  const int ranks = lower.lanes().ranks();
  const Index length = data.size() / ranks;
  const auto slice = [&](const Operand& whole, Index rank) {
    return whole.elements({rank * length, (rank + 1) * length});
  };
  const Operand terms = lower.temporary(data.dtype, {data.size()});
  std::vector<Lowering::Transfer> sends;
  std::vector<Lowering::Transfer> receives;
  for (int peer = 0; peer < ranks; ++peer) {
    sends.push_back({peer, slice(data, peer)});
    receives.push_back({peer, slice(terms, peer)});
  }
  lower.exchange(kChannel, std::move(sends), std::move(receives));

  const Operand mine = slice(data, lower.lanes().rank());
  lower.launch(
      "gradient.add_ranks", data.dtype,
      [=]<class T>(T, Binder& on) {
        device::map(on.queue(), 1, length,
                    AddRanks<T>{on.read<T>(terms), ranks, length, on.write<T>(mine)});
      },
      Stream::exchange);
  lower.all_gather(kChannel, mine, data);
}

}  // namespace

void sum_over_ranks(Lowering& lower, const Operand& data, DType wire) {
  if (data.size() % rank_sum_granule(lower.lanes()) != 0) {
    throw Failure("{} elements do not divide among {} ranks", data.size(), lower.lanes().ranks());
  }
  if (lower.lanes().ranks() == 1) return;
  if (wire == data.dtype) return sum_in_place(lower, data);
  const Operand narrow = lower.temporary(wire, {data.size()});
  convert(lower, data, narrow);
  sum_in_place(lower, narrow);
  convert(lower, narrow, data);
}

}  // namespace lockstep::graph
