#include "device/cuda/kernels/attention.hpp"

#include <bit>
#include <cmath>

#include "lockstep/device/kernels/each_row.hpp"
#include "lockstep/device/kernels/math.hpp"

// Attention for every type and head size. The threads of a token each hold 8 of its channels.
namespace lockstep::device::cuda {
namespace {

using Channels = Pack<kWide>;

template <class T>
class OwnedToken {
 public:
  /// A thread with no channels of its own still takes part in its warp's sums.
  LOCKSTEP_HD OwnedToken(const AttentionArguments& in, unsigned head, int token, int thread,
                         int threads, bool inside)
      : in_(in),
        head_(head),
        token_(token),
        channel_(thread * kWide),
        active_(inside && channel_ < in.head_size),
        across_(active_ ? in.head_size : 0, thread, threads) {}

  LOCKSTEP_HD void forward() const {
    const Channels query = read(in_.qkv, 3, 0, token_) * in_.scale;
    float largest = -INFINITY;
    float sum = 0;
    Channels mixed{};
    for (int key = 0; key < in_.tokens; ++key) {
      const float score = dot(query, read(in_.qkv, 3, 1, key));
      const float top = fmaxf(largest, score);
      const float shrink = device::exp(largest - top);
      const float weight = device::exp(score - top);
      sum = sum * shrink + weight;
      mixed = mixed * shrink + read(in_.qkv, 3, 2, key) * weight;
      largest = top;
    }
    write(in_.result, 1, 0, mixed * (1 / sum));
    if (across_.leads()) log_sum() = largest + device::log(sum);
  }

  LOCKSTEP_HD void query_gradient() const {
    const Channels query = read(in_.qkv, 3, 0, token_) * in_.scale;
    const Channels dy = read(in_.result_gradient, 1, 0, token_);
    const QueryNote own{log_sum(), dot(dy, read(in_.result, 1, 0, token_))};
    if (across_.leads()) note(token_) = own;
    Channels dquery{};
    for (int other = 0; other < in_.tokens; ++other) {
      const Channels key = read(in_.qkv, 3, 1, other);
      const float share = device::exp(dot(query, key) - own.log_sum);
      dquery = dquery + key * (share * (dot(dy, read(in_.qkv, 3, 2, other)) - own.mean));
    }
    write(in_.qkv_gradient, 3, 0, dquery * in_.scale);
  }

  LOCKSTEP_HD void key_gradients() const {
    const Channels key = read(in_.qkv, 3, 1, token_);
    const Channels value = read(in_.qkv, 3, 2, token_);
    Channels dkey{};
    Channels dvalue{};
    for (int other = 0; other < in_.tokens; ++other) {
      const Channels query = read(in_.qkv, 3, 0, other) * in_.scale;
      const Channels dy = read(in_.result_gradient, 1, 0, other);
      const QueryNote theirs = note(other);
      const float share = device::exp(dot(query, key) - theirs.log_sum);
      dvalue = dvalue + dy * share;
      dkey = dkey + query * (share * (dot(dy, value) - theirs.mean));
    }
    write(in_.qkv_gradient, 3, 1, dkey);
    write(in_.qkv_gradient, 3, 2, dvalue);
  }

 private:
  LOCKSTEP_HD Index place(int parts, int part, int token) const {
    return in_.start(head_, parts) + (Index{token} * parts + part) * in_.channels + channel_;
  }
  LOCKSTEP_HD Channels read(const void* tensor, int parts, int part, int token) const {
    if (!active_) return Channels{};
    return load<kWide>(static_cast<const T*>(tensor) + place(parts, part, token));
  }
  LOCKSTEP_HD void write(void* tensor, int parts, int part, const Channels& values) const {
    if (active_) store(static_cast<T*>(tensor) + place(parts, part, token_), values);
  }
  LOCKSTEP_HD float dot(const Channels& a, const Channels& b) const {
    return across_.sum([&](int /*channel*/) { return a * b; });
  }
  LOCKSTEP_HD float& log_sum() const { return in_.log_sums[Index{head_} * in_.tokens + token_]; }
  LOCKSTEP_HD QueryNote& note(int token) const {
    return in_.notes[Index{head_} * in_.padded_tokens + token];
  }

  const AttentionArguments& in_;
  unsigned head_;
  int token_;
  int channel_;
  bool active_;
  Row<kWide> across_;
};

template <class T>
struct PlainAttention {
  static constexpr int kThreads = 128;
  static constexpr int kPhases = 1;
  struct Shared {};

  AttentionArguments in;
  AttentionPass pass;
  unsigned rows;
  int threads_a_row;

  LOCKSTEP_HD void operator()(int /*phase*/, unsigned block, int thread, Shared& /*none*/) const {
    const unsigned wanted = (block * kThreads + thread) / threads_a_row;
    const unsigned row = wanted < rows ? wanted : rows - 1;
    const OwnedToken<T> token(in, row / in.tokens, static_cast<int>(row % in.tokens),
                              thread % threads_a_row, threads_a_row, wanted < rows);
    if (pass == AttentionPass::forward) token.forward();
    if (pass == AttentionPass::queries) token.query_gradient();
    if (pass == AttentionPass::keys) token.key_gradients();
  }
};

void run_attention(const Queue& queue, const AttentionShape& shape, AttentionPass pass,
                   AttentionArguments in) {
  in.tokens = static_cast<int>(shape.tokens);
  in.padded_tokens = static_cast<int>(round_up(shape.tokens, kAttentionRows));
  in.heads = static_cast<unsigned>(shape.heads);
  in.head_size = static_cast<int>(shape.head_size);
  in.channels = static_cast<int>(shape.channels());
  in.scale = shape.scale();
  if (attend_on_tensor_cores(queue, shape, pass, in)) return;
  const Index rows = shape.sequences * shape.heads * shape.tokens;
  const auto threads = static_cast<int>(std::bit_ceil(static_cast<unsigned>(in.head_size / kWide)));
  with_activation_type(shape.dtype, [&]<class T>(T) {
    launch_blocks(queue, ceil_div(rows * threads, PlainAttention<T>::kThreads),
                  PlainAttention<T>{in, pass, static_cast<unsigned>(rows), threads});
  });
}

}  // namespace

void attend(const Queue& queue, const AttentionShape& shape, const AttentionOperands& operands) {
  run_attention(queue, shape, AttentionPass::forward,
                {.qkv = operands.qkv, .result = operands.result, .log_sums = operands.log_sums});
}

void attend_backward(const Queue& queue, const AttentionShape& shape,
                     const AttentionGradientOperands& operands) {
  const AttentionArguments in{.qkv = operands.qkv,
                              .result = const_cast<void*>(operands.result),
                              .log_sums = const_cast<float*>(operands.log_sums),
                              .result_gradient = operands.result_gradient,
                              .qkv_gradient = operands.qkv_gradient,
                              .notes = static_cast<QueryNote*>(operands.scratch)};
  run_attention(queue, shape, AttentionPass::queries, in);
  run_attention(queue, shape, AttentionPass::keys, in);
}

}  // namespace lockstep::device::cuda
