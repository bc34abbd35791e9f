#include <cmath>

#include "lockstep/device/kernels/each_row.hpp"
#include "lockstep/device/kernels/math.hpp"

#include "device/cpu/scratch_matrix.hpp"
#include "device/products.hpp"

// A thread takes one head of one sequence, and makes its scores a block at a time.
namespace lockstep::device::cpu {
namespace {

/// The most queries in a block of scores, and going back the most keys.
constexpr Index kBlockTokens = 288;
/// Keys are padded with zeros to whole panels of a product.
constexpr Index kKeyMultiple = 16;

/// What both passes know of a head.
struct Head {
  Head(const AttentionShape& whole, Index index, void* scratch)
      : shape(whole),
        size(whole.head_size),
        padded(round_up(whole.tokens, kKeyMultiple)),
        blocks(ceil_div(padded, kBlockTokens)),
        first_token(index / whole.heads * whole.tokens),
        first_channel(index % whole.heads * size),
        space(scratch),
        queries(space.matrix(padded, size)),
        keys(space.matrix(padded, size)),
        values(space.matrix(padded, size)),
        panels(space.floats(kProductScratch)) {}

  std::size_t bytes() const { return space.bytes(); }

  /// The head's part of a tensor that has `parts` times the channels.
  template <class T>
  T* part_of(T* tensor, Index parts, Index part) const {
    return tensor + (first_token * parts + part) * shape.channels() + first_channel;
  }

  template <class T>
  void read(const T* tensor, Index parts, Index part, const ScratchMatrix& to,
            float factor = 1) const {
    copy_scaled(part_of(tensor, parts, part), parts * shape.channels(), to.values, to.stride,
                shape.tokens, size, factor);
    std::fill(to.row(shape.tokens), to.row(padded), 0.0F);
  }

  template <class T>
  void read_qkv(const T* qkv) const {
    read(qkv, 3, 0, queries, shape.scale());
    read(qkv, 3, 1, keys);
    read(qkv, 3, 2, values);
  }

  Range key_block(Index i) const {
    const Range run = even_part(padded / kKeyMultiple, blocks, i);
    return {run.begin * kKeyMultiple, run.end * kKeyMultiple};
  }
  Range query_block(Index i) const { return even_part(shape.tokens, blocks, i); }
  Index longest_block() const { return key_block(0).size(); }

  AttentionShape shape;
  Index size;
  Index padded;
  Index blocks;
  Index first_token;
  Index first_channel;
  ScratchSpace space;
  /// Times the scale.
  ScratchMatrix queries;
  ScratchMatrix keys;
  ScratchMatrix values;
  float* panels;
};

class ForwardHead : public Head {
 public:
  ForwardHead(const AttentionShape& whole, Index index, void* scratch)
      : Head(whole, index, scratch),
        scores_(space.matrix(longest_block(), padded)),
        mixed_(space.matrix(longest_block(), size)),
        sums_(space.floats(longest_block())) {}

  template <class T>
  void run(const T* qkv, T* result, float* log_sums) const {
    read_qkv(qkv);
    for (Index block = 0; block < blocks; ++block) {
      const Range rows = query_block(block);
      const Range own{0, rows.size()};
      multiply(queries.from(rows.begin), keys.from(0, true), size, scores_.product(own, padded),
               panels);
      for (Index i = 0; i < rows.size(); ++i) log_sums[rows.begin + i] = exponentiate(i);
      multiply(scores_.from(0), values.from(0), shape.tokens, mixed_.product(own, size), panels);
      for (Index i = 0; i < rows.size(); ++i) {
        copy_scaled(mixed_.row(i), 0, part_of(result, 1, 0) + (rows.begin + i) * shape.channels(),
                    0, 1, size, 1 / sums_[i]);
      }
    }
  }

 private:
  /// Gives the logarithm of the row's sum.
  float exponentiate(Index i) const {
    float* row = scores_.row(i);
    // Padding must not change the maximum.
    std::fill(row + shape.tokens, row + padded, row[0]);
    const Row<kWide> across(padded, 0, 1);
    const auto scores = [&](int c) { return load<kWide>(row + c); };
    const float largest = across.largest(scores);
    across.each([&](int c) { store(row + c, exp_below(scores(c), largest)); });
    std::fill(row + shape.tokens, row + padded, 0.0F);
    sums_[i] = across.sum(scores);
    return largest + device::log(sums_[i]);
  }

  ScratchMatrix scores_;
  ScratchMatrix mixed_;
  float* sums_;
};

class BackwardHead : public Head {
 public:
  BackwardHead(const AttentionShape& whole, Index index, void* scratch)
      : Head(whole, index, scratch),
        dy_(space.matrix(padded, size)),
        dqueries_(space.matrix(padded, size)),
        dkeys_(space.matrix(padded, size)),
        dvalues_(space.matrix(padded, size)),
        shares_(space.matrix(longest_block(), longest_block())),
        dscores_(space.matrix(longest_block(), longest_block())),
        means_(space.floats(padded)) {}

  template <class T>
  void run(const AttentionGradientOperands& operands, const float* log_sums) const {
    read_qkv(static_cast<const T*>(operands.qkv));
    read(static_cast<const T*>(operands.result_gradient), 1, 0, dy_);
    const T* y = part_of(static_cast<const T*>(operands.result), 1, 0);
    for (Index i = 0; i < shape.tokens; ++i, y += shape.channels()) {
      means_[i] = Row<kWide>(size, 0, 1).sum([&](int c) {
        return load<kWide>(y + c) * load<kWide>(dy_.row(i) + c);
      });
    }
    for (Index across = 0; across < blocks; ++across) {
      for (Index down = 0; down < blocks; ++down) {
        add_block(query_block(down), key_block(across), log_sums);
      }
    }
    for (Index part = 0; const ScratchMatrix& from : {dqueries_, dkeys_, dvalues_}) {
      copy_scaled(from.values, from.stride,
                  part_of(static_cast<T*>(operands.qkv_gradient), 3, part), 3 * shape.channels(),
                  shape.tokens, size, part == 0 ? shape.scale() : 1);
      ++part;
    }
  }

 private:
  void add_block(Range rows, Range columns, const float* log_sums) const {
    const Range own{0, rows.size()};
    multiply(queries.from(rows.begin), keys.from(columns.begin, true), size,
             shares_.product(own, columns.size()), panels);
    multiply(dy_.from(rows.begin), values.from(columns.begin, true), size,
             dscores_.product(own, columns.size()), panels);
    for (Index i = 0; i < rows.size(); ++i) {
      through_softmax(shares_.row(i), dscores_.row(i), columns.size(), log_sums[rows.begin + i],
                      means_[rows.begin + i]);
    }
    // What the padding holds reaches no sum.
    const Range real{columns.begin, std::min(columns.end, shape.tokens)};
    multiply(shares_.from(0, true), dy_.from(rows.begin), rows.size(),
             dvalues_.product(real, size, rows.begin > 0), panels);
    multiply(dscores_.from(0, true), queries.from(rows.begin), rows.size(),
             dkeys_.product(real, size, rows.begin > 0), panels);
    multiply(dscores_.from(0), keys.from(real.begin), real.size(),
             dqueries_.product(rows, size, columns.begin > 0), panels);
  }

  /// Turns scores into shares, and the shares' gradients into the scores'.
  static void through_softmax(float* scores, float* gradients, Index count, float log_sum,
                              float mean) {
    for (Index c = 0; c < count; c += kWide) {
      const auto share = exp_below(load<kWide>(scores + c), log_sum);
      const auto gradient = load<kWide>(gradients + c);
      store(scores + c, share);
      store(gradients + c, generate<kWide>([&](int k) { return share[k] * (gradient[k] - mean); }));
    }
  }

  ScratchMatrix dy_;
  ScratchMatrix dqueries_;
  ScratchMatrix dkeys_;
  ScratchMatrix dvalues_;
  ScratchMatrix shares_;
  ScratchMatrix dscores_;
  /// For each query, the mean of its shares' gradients.
  float* means_;
};

}  // namespace

std::size_t attention_scratch_bytes(const AttentionShape& shape, bool backward) {
  return backward ? BackwardHead(shape, 0, nullptr).bytes()
                  : ForwardHead(shape, 0, nullptr).bytes();
}

void attend(const Queue& queue, const AttentionShape& shape, const AttentionOperands& operands) {
  with_activation_type(shape.dtype, [&]<class T>(T) {
    share_pieces(queue, shape.sequences * shape.heads, operands.scratch,
                 attention_scratch_bytes(shape, false), [&](Index head, void* scratch) {
                   ForwardHead(shape, head, scratch)
                       .run(static_cast<const T*>(operands.qkv), static_cast<T*>(operands.result),
                            operands.log_sums + head * shape.tokens);
                 });
  });
}

void attend_backward(const Queue& queue, const AttentionShape& shape,
                     const AttentionGradientOperands& operands) {
  with_activation_type(shape.dtype, [&]<class T>(T) {
    share_pieces(queue, shape.sequences * shape.heads, operands.scratch,
                 attention_scratch_bytes(shape, true), [&](Index head, void* scratch) {
                   BackwardHead(shape, head, scratch)
                       .run<T>(operands, operands.log_sums + head * shape.tokens);
                 });
  });
}

}  // namespace lockstep::device::cpu
