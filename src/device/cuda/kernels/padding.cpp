#include "device/cuda/kernels/padding.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include "lockstep/device/device.hpp"
#include "lockstep/device/kernels/map.hpp"

namespace lockstep::device::cuda {
namespace {

/// Every padded tensor's last axis is a multiple of this.
constexpr int kQuad = 4;

Index count_of(const Array<int, 5>& axes) {
  return Index{axes[0]} * axes[1] * axes[2] * axes[3] * axes[4];
}

/// Moves four elements to or from the padded tensor.
template <class Word, bool Pads>
struct MoveQuad {
  using Quad = detail::Stored<Word, kQuad>;

  Padding axes;
  const Word* source;
  Word* target;

  LOCKSTEP_HD void operator()(Index quad) const {
    const auto quads_across = static_cast<unsigned>(axes.padded[4] / kQuad);
    auto rest = static_cast<unsigned>(quad) / quads_across;
    const auto first = static_cast<int>(static_cast<unsigned>(quad) - rest * quads_across) * kQuad;
    int present = axes.plain[4] - first;
    Index place = first;
    Index stride = axes.plain[4];
    LOCKSTEP_UNROLL
    for (int axis = 3; axis > 0; --axis) {
      const auto size = static_cast<unsigned>(axes.padded[axis]);
      const int at = static_cast<int>(rest % size) - (axis == 3 ? axes.shift : 0);
      if (at < 0 || at >= axes.plain[axis]) present = 0;
      place += at * stride;
      stride *= axes.plain[axis];
      rest /= size;
    }
    place += rest * stride;

    Quad words{};
    if (!Pads) words = reinterpret_cast<const Quad*>(source)[quad];
    LOCKSTEP_UNROLL
    for (int i = 0; i < kQuad; ++i) {
      if (Pads && i < present) words[i] = source[place + i];
      if (!Pads && i < present) target[place + i] = words[i];
    }
    if (Pads) reinterpret_cast<Quad*>(target)[quad] = words;
  }
};

template <class Word, bool Pads>
void move_quads(const Queue& queue, const Padding& axes, const void* source, void* target) {
  for_each(
      queue, count_of(axes.padded) / kQuad,
      MoveQuad<Word, Pads>{axes, static_cast<const Word*>(source), static_cast<Word*>(target)});
}

class Padded final : public ConvKernel {
 public:
  Padded(const ConvProblem& problem, const PaddedConvolution& padded, Index results,
         SharedKernel kernel)
      : padded_(padded),
        kernel_(std::move(kernel)),
        of_weight_(problem.pass == ConvPass::weight_gradient) {
    if (of_weight_) padded_.result.plain[0] = padded_.result.padded[0] *= static_cast<int>(results);
    const auto bytes = [](const Padding& axes, Index element) -> std::size_t {
      return axes.needed() ? round_up(count_of(axes.padded) * element, kAlignment) : 0;
    };
    first_bytes_ = bytes(padded_.first, 2);
    second_bytes_ = bytes(padded_.second, 2);
    result_bytes_ = bytes(padded_.result, of_weight_ ? 4 : 2);
  }

  std::size_t workspace_bytes() const override {
    return first_bytes_ + second_bytes_ + result_bytes_ + kernel_->workspace_bytes();
  }
  std::string describe() const override { return kernel_->describe() + ", padded"; }

  void run(const Queue& queue, const ConvOperands& operands) const override {
    ConvOperands inner = operands;
    const auto take = [&](std::size_t bytes) {
      return std::exchange(inner.workspace, static_cast<std::byte*>(inner.workspace) + bytes);
    };
    const auto pad = [&](const Padding& axes, const void*& operand, std::size_t bytes) {
      if (bytes == 0) return;
      void* copy = take(bytes);
      move_quads<std::uint16_t, true>(queue, axes, std::exchange(operand, copy), copy);
    };
    pad(padded_.first, inner.first, first_bytes_);
    pad(padded_.second, inner.second, second_bytes_);
    if (result_bytes_ > 0) inner.result = take(result_bytes_);
    kernel_->run(queue, inner);
    if (result_bytes_ == 0) return;
    const auto strip =
        of_weight_ ? move_quads<std::uint32_t, false> : move_quads<std::uint16_t, false>;
    strip(queue, padded_.result, inner.result, operands.result);
  }

 private:
  PaddedConvolution padded_;
  SharedKernel kernel_;
  bool of_weight_;
  std::size_t first_bytes_ = 0;
  std::size_t second_bytes_ = 0;
  std::size_t result_bytes_ = 0;
};

}  // namespace

bool Padding::needed() const {
  return shift > 0 || !std::ranges::equal(plain.items, padded.items);
}

PaddedConvolution::PaddedConvolution(const ConvProblem& problem) {
  const ConvShape& from = problem.shape;
  const auto whole = [](Index count) { return static_cast<int>(count); };
  const auto axis = [&](Index input, Index output, Index taps) {
    return ImplicitAxis{whole(input), whole(output), whole(taps), whole(from.stride),
                        whole(from.padding)};
  };
  const int groups = whole(from.groups);
  const int in = whole(from.in_channels) / groups;
  const int out = whole(from.out_channels) / groups;
  shape = {whole(from.samples),
           axis(from.height, from.out_height(), from.kernel_height),
           axis(from.width, from.out_width(), from.kernel_width),
           groups,
           whole(round_up(in, kWide)),
           whole(round_up(out, kWide))};

  const auto by_group = [&](Index pixels, int plain, int padded) {
    const int all = whole(problem.lanes * pixels);
    return Padding{{{all, 1, 1, groups, plain}}, {{all, 1, 1, groups, padded}}};
  };
  Padding input = by_group(from.input_pixels(), in, shape.in_channels);
  const Padding output = by_group(from.output_pixels(), out, shape.out_channels);
  Padding weight{
      {{groups, out, shape.down.taps, shape.across.taps, in}},
      {{groups, shape.out_channels, shape.down.taps, shape.across.taps, shape.in_channels}}};

  if (groups == 1 && in <= kQuad && from.stride % 2 == 0 &&
      problem.pass != ConvPass::data_gradient) {
    ImplicitAxis& pairs = shape.across;
    const int lines = whole(problem.lanes * from.samples * from.height);
    pairs = {.output = pairs.output, .taps = (pairs.taps + 1) / 2, .stride = pairs.stride / 2};
    pairs.input = (pairs.output - 1) * pairs.stride + pairs.taps;
    input = {{{lines, 1, 1, whole(from.width), in}},
             {{lines, 1, 1, 2 * pairs.input, kQuad}},
             whole(from.padding)};
    weight.padded[3] = 2 * pairs.taps;
    weight.padded[4] = kQuad;
  }

  std::tie(first, second, result) = std::tuple(input, weight, output);
  if (problem.pass == ConvPass::data_gradient) std::swap(first, result);
  if (problem.pass == ConvPass::weight_gradient) std::swap(second, result);
}

SharedKernel with_padding(const ConvProblem& problem, const PaddedConvolution& padded,
                          Index results, SharedKernel kernel) {
  if (!padded.first.needed() && !padded.second.needed() && !padded.result.needed()) return kernel;
  return std::make_shared<Padded>(problem, padded, results, std::move(kernel));
}

}  // namespace lockstep::device::cuda
