#include "device/kernels/depthwise.hpp"

#include <cmath>

#include "lockstep/device/kernels/map.hpp"

namespace lockstep::device {
namespace {

/// From [channel, tap] to [tap, channel], so that a tap's weights load as the pixels do.
template <class T>
struct WeightsByTap {
  const T* weight;
  unsigned taps;
  unsigned channels;
  T* by_tap;

  LOCKSTEP_HD void operator()(Index i) const {
    const auto at = static_cast<unsigned>(i);
    by_tap[at] = weight[at % channels * taps + at / channels];
  }
};

/// One axis of the window. Positions are 32-bit, since a GPU divides those far faster.
struct WindowAxis {
  int taps;
  int stride;
  int padding;
  int source_size;
  int result_size;

  /// The source's position that `tap` joins to the result's, or -1.
  template <bool Backward>
  LOCKSTEP_HD int source(int position, int tap) const {
    int found = position * stride - padding + tap;
    if constexpr (Backward) {
      found = position + padding - tap;
      if (stride > 1) found = found % stride == 0 ? found / stride : -1;
    }
    return found < source_size ? found : -1;
  }
};

/// A pixel of the output from the input, or of the input's gradient from the output's. Taps add
/// in their order, so a sample's bits depend on nothing else.
template <class T, bool Backward>
struct WindowSum {
  WindowAxis down;
  WindowAxis across;
  Index channels;
  const T* source;
  const T* by_tap;
  T* result;

  template <int W>
  LOCKSTEP_HD void at(Index pixel, Index c) const {
    const unsigned line = static_cast<unsigned>(pixel) / across.result_size;
    const auto x = static_cast<int>(static_cast<unsigned>(pixel) % across.result_size);
    const auto y = static_cast<int>(line % down.result_size);
    const Index first_line = Index{line / down.result_size} * down.source_size;
    Pack<W> sum{};
    for (int row = 0; row < down.taps; ++row) {
      const int from_y = down.source<Backward>(y, row);
      if (from_y < 0) continue;
      const T* values = source + (first_line + from_y) * across.source_size * channels + c;
      for (int column = 0; column < across.taps; ++column) {
        const int from_x = across.source<Backward>(x, column);
        if (from_x < 0) continue;
        const auto value = load<W>(values + from_x * channels);
        const auto weight = load<W>(by_tap + (row * across.taps + column) * channels + c);
        sum = generate<W>([&](int k) { return fmaf(value[k], weight[k], sum[k]); });
      }
    }
    store(result + pixel * channels + c, sum);
  }
};

class DepthwiseWindows final : public ConvKernel {
 public:
  explicit DepthwiseWindows(const ConvProblem& problem) : problem_(problem) {}

  std::size_t workspace_bytes() const override {
    return problem_.shape.weight_size() * size_of(problem_.dtype);
  }
  std::string describe() const override { return "depthwise windows"; }

  void run(const Queue& queue, const ConvOperands& operands) const override {
    with_activation_type(problem_.dtype, [&]<class T>(T) {
      if (problem_.pass == ConvPass::forward) return this->run_as<T, false>(queue, operands);
      this->run_as<T, true>(queue, operands);
    });
  }

 private:
  template <class T, bool Backward>
  void run_as(const Queue& queue, const ConvOperands& operands) const {
    const ConvShape& shape = problem_.shape;
    const auto axis = [&](Index taps, Index input, Index output) {
      return WindowAxis{
          static_cast<int>(taps), static_cast<int>(shape.stride), static_cast<int>(shape.padding),
          static_cast<int>(Backward ? output : input), static_cast<int>(Backward ? input : output)};
    };
    const WindowAxis down = axis(shape.kernel_height, shape.height, shape.out_height());
    const WindowAxis across = axis(shape.kernel_width, shape.width, shape.out_width());
    auto* by_tap = static_cast<T*>(operands.workspace);
    for_each(queue, shape.weight_size(),
             WeightsByTap<T>{static_cast<const T*>(operands.second),
                             static_cast<unsigned>(down.taps * across.taps),
                             static_cast<unsigned>(shape.groups), by_tap});
    map(queue, problem_.lanes * shape.samples * down.result_size * across.result_size, shape.groups,
        WindowSum<T, Backward>{down, across, shape.groups, static_cast<const T*>(operands.first),
                               by_tap, static_cast<T*>(operands.result)});
  }

  ConvProblem problem_;
};

}  // namespace

bool suits_depthwise_kernel(const ConvProblem& problem) {
  const ConvShape& shape = problem.shape;
  return shape.groups > 1 && shape.groups == shape.in_channels &&
         shape.groups == shape.out_channels &&
         (problem.pass != ConvPass::weight_gradient || shape.kernel_width == 3 ||
          shape.kernel_width == 5 || shape.kernel_width == 7);
}

std::unique_ptr<ConvKernel> depthwise_convolution(const ConvProblem& problem) {
  if (problem.pass == ConvPass::weight_gradient) return depthwise_weight_gradient(problem);
  return std::make_unique<DepthwiseWindows>(problem);
}

}  // namespace lockstep::device
