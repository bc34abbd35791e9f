#include "graph/lane_tree.hpp"

#include <algorithm>

#include "lockstep/base/tree.hpp"

namespace lockstep::graph {
namespace {

void walk_node(Range node, const std::vector<Range>& leaves, const std::vector<Index>& slots,
               std::vector<TreeLeaf>& walk) {
  const std::size_t next = walk.size();
  if (leaves.at(next) == node) {
    return walk.push_back({.slot = static_cast<std::int32_t>(slots[next]),
                           .lanes = static_cast<std::int32_t>(node.size())});
  }
  if (node.size() == 1) throw Failure("lanes from {} are not a subtree", leaves[next].begin);
  const Index middle = node.begin + left_lanes(node.size());
  walk_node({node.begin, middle}, leaves, slots, walk);
  walk_node({middle, node.end}, leaves, slots, walk);
  ++walk.back().merges;
}

}  // namespace

std::vector<TreeLeaf> walk_of(const std::vector<Range>& leaves, const std::vector<Index>& slots) {
  constexpr Index kMostLanes = Index{1} << (kTreeDepth - 1);
  const Range root{leaves.front().begin, leaves.back().end};
  if (root.size() > kMostLanes) throw BadInput("lanes must be at most {}", kMostLanes);
  std::vector<TreeLeaf> walk;
  walk_node(root, leaves, slots, walk);
  return walk;
}

Tree tree_of_lanes(Lowering& lower, const Operand& parts) {
  std::vector<Range> leaves;
  std::vector<Index> slots;
  for (Index lane = 0; lane < parts.shape[0]; ++lane) {
    leaves.push_back({lane, lane + 1});
    slots.push_back(lane);
  }
  return {lower.table(walk_of(leaves, slots)), parts, 1};
}

Tree tree_of_subtrees(Lowering& lower, const Operand& slots) {
  const comm::Lanes& lanes = lower.lanes();
  const Index per_rank = slots.shape[0] / lanes.ranks();
  std::vector<Range> leaves;
  std::vector<Index> places;
  for (int rank = 0; rank < lanes.ranks(); ++rank) {
    Index place = rank * per_rank;
    for (const Range& subtree : lanes.subtrees_of(rank)) {
      leaves.push_back(subtree);
      places.push_back(place++);
    }
  }
  const Index size = leaves[0].size();
  const bool even = std::ssize(leaves) == slots.shape[0] &&
                    std::ranges::all_of(leaves, [&](Range leaf) { return leaf.size() == size; });
  return {lower.table(walk_of(leaves, places)), slots, even ? static_cast<int>(size) : 0};
}

Index most_subtrees(const comm::Lanes& lanes) {
  Index most = 0;
  for (int rank = 0; rank < lanes.ranks(); ++rank) {
    most = std::max<Index>(most, std::ssize(lanes.subtrees_of(rank)));
  }
  return most;
}

}  // namespace lockstep::graph
