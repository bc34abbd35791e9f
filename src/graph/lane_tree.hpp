#pragma once

#include <cstdint>
#include <vector>

#include "lockstep/device/kernels/map.hpp"
#include "lockstep/device/kernels/merge_chunks.hpp"
#include "lockstep/graph/lowering.hpp"

/// For ops that merge something over all lanes of all ranks. A Merger says what is merged:
///
///     using Part = ...;
///     LOCKSTEP_HD Part load(const float* slot, Index item, int lanes) const;
///     LOCKSTEP_HD void store(float* slot, Index item, const Part& part) const;
///     LOCKSTEP_HD Part merge(const Part& left, const Part& right) const;
///
/// and, for `lanes: ranks`, how a part becomes kSums numbers that an all-reduce can add:
///
///     LOCKSTEP_HD Array<double, kSums> to_sums(const Part& part) const;
///     LOCKSTEP_HD Part from_sums(const Array<double, kSums>& sums, int lanes) const;
namespace lockstep::graph {

/// One step of a depth-first walk: take a leaf, then merge `merges` times with what waits.
struct TreeLeaf {
  std::int32_t slot = 0;
  /// How many lanes the slot sums.
  std::int32_t lanes = 1;
  std::int32_t merges = 0;
};

inline constexpr int kTreeDepth = 16;

/// The walk over `leaves`, which tile one subtree from left to right; leaf i is in `slots[i]`.
std::vector<TreeLeaf> walk_of(const std::vector<Range>& leaves, const std::vector<Index>& slots);

/// A walk and its slots, on the device.
struct BoundTree {
  const TreeLeaf* walk;
  Index leaves;
  const float* slots;
  Index slot_size;
  /// The lanes of each leaf, if all have equally many and lie in the slots' order; else 0.
  int even_lanes;

  /// A walk waits for memory twice at each leaf. The usual trees are unrolled, to wait once.
  template <class Merger>
  LOCKSTEP_HD typename Merger::Part fold(const Merger& merger, Index item) const {
    if (even_lanes > 0 && leaves == 8) return fold_even<8>(merger, slots, item);
    if (even_lanes > 0 && leaves == 4) return fold_even<4>(merger, slots, item);
    if (even_lanes > 0 && leaves == 2) return fold_even<2>(merger, slots, item);
    return fold_by_walk(merger, item);
  }

  template <int Leaves, class Merger>
  LOCKSTEP_HD typename Merger::Part fold_even(const Merger& merger, const float* first,
                                              Index item) const {
    if constexpr (Leaves == 1) {
      return merger.load(first, item, even_lanes);
    } else {
      return merger.merge(fold_even<Leaves / 2>(merger, first, item),
                          fold_even<Leaves / 2>(merger, first + Leaves / 2 * slot_size, item));
    }
  }

  template <class Merger>
  LOCKSTEP_HD typename Merger::Part fold_by_walk(const Merger& merger, Index item) const {
    device::Array<typename Merger::Part, kTreeDepth> waiting;
    typename Merger::Part part{};
    int depth = 0;
    for (Index i = 0; i < leaves; ++i) {
      const TreeLeaf leaf = walk[i];
      part = merger.load(slots + leaf.slot * slot_size, item, leaf.lanes);
      for (int merge = 0; merge < leaf.merges; ++merge) part = merger.merge(waiting[--depth], part);
      waiting[depth++] = part;
    }
    return part;
  }
};

struct Tree {
  Operand walk;
  /// [slot, ...].
  Operand slots;
  int even_lanes = 0;

  BoundTree bind(Binder& on) const {
    return {on.read<TreeLeaf>(walk), static_cast<Index>(walk.bytes() / sizeof(TreeLeaf)),
            on.read<float>(slots), slots.size() / slots.shape[0], even_lanes};
  }
};

/// The tree over `parts`, one for each lane.
Tree tree_of_lanes(Lowering& lower, const Operand& parts);
/// The tree over every rank's subtrees; `slots` has room for equally many from each.
Tree tree_of_subtrees(Lowering& lower, const Operand& slots);
Index most_subtrees(const comm::Lanes& lanes);

/// The Merger for plain sums.
struct Adder {
  using Part = float;
  static constexpr int kSums = 1;
  using Sums = device::Array<double, kSums>;

  LOCKSTEP_HD static float load(const float* slot, Index i, int /*lanes*/) { return slot[i]; }
  LOCKSTEP_HD static void store(float* slot, Index i, float part) { slot[i] = part; }
  LOCKSTEP_HD static float merge(float left, float right) { return left + right; }
  LOCKSTEP_HD static Sums to_sums(float part) { return {{part}}; }
  LOCKSTEP_HD static float from_sums(const Sums& sums, int /*lanes*/) {
    return static_cast<float>(sums[0]);
  }
};

/// Folds `tree` into one slot.
template <class Merger>
struct FoldInto {
  BoundTree tree;
  Merger merger;
  float* slot;

  LOCKSTEP_HD void operator()(Index item) const {
    merger.store(slot, item, tree.fold(merger, item));
  }
};

namespace detail {

template <class Merger>
struct ToSums {
  Merger merger;
  const float* slot;
  device::Array<double, Merger::kSums>* sums;

  LOCKSTEP_HD void operator()(Index item) const {
    sums[item] = merger.to_sums(merger.load(slot, item, 1));
  }
};

template <class Merger>
struct FromSums {
  Merger merger;
  const device::Array<double, Merger::kSums>* sums;
  int lanes;
  float* slot;

  LOCKSTEP_HD void operator()(Index item) const {
    merger.store(slot, item, merger.from_sums(sums[item], lanes));
  }
};

template <class Merger>
Tree all_reduced(Lowering& lower, const Operand& parts, Index items, const Merger& merger) {
  using Sums = device::Array<double, Merger::kSums>;
  const Operand sums = lower.temporary(DType::f64, {items, Merger::kSums});
  const Operand total = lower.temporary(DType::f32, parts.shape);
  const int lanes = lower.lanes().ranks();
  lower.launch("to_sums", [=](Binder& on) {
    device::for_each(on.queue(), items,
                     ToSums<Merger>{merger, on.read<float>(parts), on.write<Sums>(sums)});
  });
  lower.all_reduce(comm::Channel::statistics, sums);
  lower.launch("from_sums", [=](Binder& on) {
    device::for_each(on.queue(), items,
                     FromSums<Merger>{merger, on.read<Sums>(sums), lanes, on.write<float>(total)});
  });
  return {lower.table(std::vector<TreeLeaf>{{.lanes = lanes}}), total};
}

}  // namespace detail

/// Emits what brings every rank's share of `parts`, [local lane, ...], to every rank: each merges
/// the subtrees that it holds, and they are gathered. Folding the result finishes the merge.
template <class Merger>
Tree gather_tree(Lowering& lower, const Operand& parts, Index items, const Merger& merger) {
  const comm::Lanes& lanes = lower.lanes();
  if (lanes.ranks() == 1) return tree_of_lanes(lower, parts);
  if (!lanes.ordered()) return detail::all_reduced(lower, parts, items, merger);

  const Index per_rank = most_subtrees(lanes);
  const Operand slots =
      lower.temporary(DType::f32, {lanes.ranks() * per_rank, parts.size() / parts.shape[0]});
  if (lanes.count() == lanes.ranks()) {
    lower.all_gather(comm::Channel::statistics, parts, slots);
    return tree_of_subtrees(lower, slots);
  }
  const Operand mine = slots.slice({lanes.rank() * per_rank, (lanes.rank() + 1) * per_rank});
  const Index first = lanes.local_lanes().begin;
  Index held = 0;
  for (const Range& subtree : lanes.subtrees_of(lanes.rank())) {
    const Tree tree =
        tree_of_lanes(lower, parts.slice({subtree.begin - first, subtree.end - first}));
    const Operand slot = mine.slice({held, held + 1});
    lower.launch("merge_subtree", [=](Binder& on) {
      device::for_each(on.queue(), items,
                       FoldInto<Merger>{tree.bind(on), merger, on.write<float>(slot)});
    });
    ++held;
  }
  lower.all_gather(comm::Channel::statistics, mine, slots);
  return tree_of_subtrees(lower, slots);
}

/// Emits the way from the sums of chunks to what follows from those of all lanes. `of_lanes(on)` is
/// the functor for device::merge_chunks, which writes `parts`, and `then(on, tree)` gives a functor
/// of one column. A rank that has all lanes does both in one launch.
template <class OfLanes, class Merger, class Then>
void merge_all_lanes(Lowering& lower, const std::string& name, const device::ColumnExtent& chunks,
                     const OfLanes& of_lanes, const Operand& parts, Index items,
                     const Merger& merger, const Then& then) {
  if (lower.lanes().ranks() == 1) {
    return lower.launch(name, [=, tree = tree_of_lanes(lower, parts)](Binder& on) {
      const auto each_lane = of_lanes(on);
      device::merge_chunks(on.queue(), chunks, each_lane, then(on, tree.bind(on)));
    });
  }
  lower.launch("merge_chunks", [=](Binder& on) {
    device::merge_chunks(on.queue(), chunks, of_lanes(on), device::NothingMore{});
  });
  lower.launch(name, [=, tree = gather_tree(lower, parts, items, merger)](Binder& on) {
    device::for_each(on.queue(), chunks.columns, then(on, tree.bind(on)));
  });
}

}  // namespace lockstep::graph
