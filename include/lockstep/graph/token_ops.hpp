#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lockstep/graph/graph.hpp"

/// The ops that transformers add to those of ops.hpp. Tokens are [N, T, C]; a value of four
/// dimensions that is no image has Layout::plain.
namespace lockstep::graph {

/// Over the last dimension of a sample value. The result is of `dtype`, which must be that of `x`
/// unless `x` is fp32.
Value layer_norm(Graph& graph, Value x, Value scale, Value shift, float epsilon, DType dtype);

/// Over the last dimension.
Value softmax(Graph& graph, Value x);

/// Scaled dot-product attention among the T tokens of `qkv`, which is [N, ..., T, 3C]: queries,
/// keys and values side by side, each cut into `heads` of a multiple of 8 channels, up to 256. The
/// result is [N, ..., T, C]. The scores are never stored, so memory grows with T.
/// `scale`, which must be positive, multiplies them in place of 1 over the root of a head's
/// channels.
Value attention(Graph& graph, Value qkv, Index heads, std::optional<float> scale = {});

/// As `attention`, within each of `runs` equal runs of the tokens of `qkv`, which is [N, T, 3C].
Value attention_in_runs(Graph& graph, Value qkv, Index runs, Index heads,
                        std::optional<float> scale = {});

/// Which factors of a product have their last two dimensions exchanged first.
struct Transposed {
  bool left = false;
  bool right = false;
};

/// The products of matrices that are both samples: [N, ..., M, K] and [N, ..., K, L].
Value matmul(Graph& graph, Value left, Value right, Transposed transposed = {});

/// Stochastic depth. In training, a sample's branch is left out with `probability`, and otherwise
/// divided by 1 - `probability`. It draws as `dropout` does.
struct DropPath {
  float probability = 0;
  std::uint64_t seed = 0;
  std::string purpose;
};

/// The end of a residual branch: what its last layer gave, and what remains to be done.
struct Branch {
  Value value;
  /// For each channel. `scale` may be none.
  Value bias;
  Value scale;
  DropPath drop;
};

/// x + scale (value + bias), in one pass. `x` and the result are fp32 whatever the branch is, since
/// 16 bits would lose the small terms of a long sum.
Value add_branch(Graph& graph, Value x, const Branch& branch);

/// Exchanges two dimensions. The result has Layout::plain.
Value transpose(Graph& graph, Value x, std::size_t first, std::size_t second);

/// A replicated fp32 value whose first dimension is 1, for each sample.
Value broadcast(Graph& graph, Value x);

/// The tokens of `x`, [N, T, C], that the int32 `indices`, [N, K], name: [N, K, C]. An index that
/// is not below T, or negative, gives zeros.
Value gather_tokens(Graph& graph, Value x, Value indices);

/// A sparse matrix, row by row.
struct RowMix {
  struct Term {
    std::int32_t source;
    float weight;
  };
  std::vector<std::vector<Term>> rows;

  /// Its product with `x`, which has rows of `columns`.
  std::vector<float> of(std::span<const float> x, Index columns) const;
};

/// The product of `mix` with `x`, a replicated fp32 [1, T, C]. That is how positions are resized.
Value mix_rows(Graph& graph, Value x, const RowMix& mix);

}  // namespace lockstep::graph
