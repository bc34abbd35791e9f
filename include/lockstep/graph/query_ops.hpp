#pragma once

#include "lockstep/graph/graph.hpp"

/// The ops of detectors that predict with queries: choosing them, letting them read a feature map,
/// and matching them to objects.
namespace lockstep::graph {

/// Some of T tokens, each taken once. Both values are int32.
struct Ranking {
  /// [N, K]: the tokens, best first.
  Value indices;
  /// [N, T]: each token's place in the order of all, which is K or more if it is not taken.
  Value places;
};

/// The `count` tokens of `scores`, [N, T, C], whose largest channel is largest. Of equal tokens the
/// first comes first. No gradient flows back.
Ranking top_tokens(Graph& graph, Value scores, Index count);

/// As gather_tokens of the ranking's indices, with a gradient that needs no search.
Value gather_tokens(Graph& graph, Value x, const Ranking& ranking);

/// Where Q queries read, with P points in each of H heads.
struct QueryPoints {
  /// fp32 [N, Q, 4]: centre x and y, width and height, in fractions of the map.
  Value boxes;
  /// [N, Q, H P 2]: right and down from the box's centre. P reaches the box's edge.
  Value offsets;
  /// [N, Q, H P], whose softmax over a head's points weighs them.
  Value logits;
};

/// Deformable attention to one map, [N, height, width, C], which gives [N, Q, C]. Each head reads
/// its own C / H channels bilinearly, with zeros outside the map.
Value deformable_attention(Graph& graph, Value map, const QueryPoints& points, Index heads);

/// Solves S assignment problems in each sample. `costs` is plain fp32 [N, S, R, Q], and of its R
/// rows those before the first negative in the int32 `labels`, [N, R], take part. The result, int32
/// [N, S, Q], has each column's row or -1: as many pairs as can be, at the least total cost. Ties
/// break by index, and a cost that is not finite counts as very high.
Value assign_rows(Graph& graph, Value costs, Value labels);

}  // namespace lockstep::graph
