#include <cmath>
#include <utility>

#include "lockstep/device/device.hpp"
#include "lockstep/device/kernels/map.hpp"
#include "lockstep/device/kernels/sum_columns.hpp"

#include "device/kernels/depthwise.hpp"

namespace lockstep::device {
namespace {

/// A lane's output, cut into bands of whole lines by a rule of its shape alone.
struct Bands {
  static constexpr Index kPixelsWanted = 128;

  explicit Bands(const ConvShape& shape)
      : out_height(static_cast<int>(shape.out_height())),
        out_width(static_cast<int>(shape.out_width())),
        lane_lines(static_cast<int>(shape.samples * out_height)),
        lines(static_cast<int>(ceil_div(kPixelsWanted, out_width))),
        per_lane(static_cast<int>(ceil_div(lane_lines, lines))) {}

  int out_height;
  int out_width;
  int lane_lines;
  int lines;
  int per_lane;
};

/// Writes [lane, band, tap, channel]. A call takes one row of the kernel, which is `Width` taps.
template <class T, int Width>
struct BandSums {
  ConvShape shape;
  Bands bands;
  const T* input;
  const T* gradient;
  float* partials;

  template <int W>
  LOCKSTEP_HD void at(Index row, Index c) const {
    sum_band<W>(static_cast<unsigned>(row), c, std::make_integer_sequence<int, Width>());
  }

  template <int W>
  LOCKSTEP_HD void add_tap(Pack<W>& sum, const Pack<W>& dy, const T* line, Index x) const {
    if (x < 0 || x >= shape.width) return;
    const auto value = load<W>(line + x * shape.in_channels);
    sum = generate<W>([&](int k) { return fmaf(value[k], dy[k], sum[k]); });
  }

  /// Unrolled over the taps, so that their sums stay in registers.
  template <int W, int... Tap>
  LOCKSTEP_HD void sum_band(unsigned row, Index c,
                            std::integer_sequence<int, Tap...> /*each*/) const {
    const Index channels = shape.in_channels;
    const auto kernel_height = static_cast<unsigned>(shape.kernel_height);
    const Index lane = row / kernel_height / bands.per_lane;
    const auto first = static_cast<int>(row / kernel_height % bands.per_lane) * bands.lines;
    Array<Pack<W>, Width> sums{};
    for (int line = first; line < first + bands.lines && line < bands.lane_lines; ++line) {
      const Index y = line % bands.out_height * shape.stride - shape.padding + row % kernel_height;
      if (y < 0 || y >= shape.height) continue;
      const Index sample = lane * shape.samples + line / bands.out_height;
      const T* in = input + (sample * shape.height + y) * shape.width * channels + c;
      const T* out = gradient + (lane * bands.lane_lines + line) * bands.out_width * channels + c;
      for (int x = 0; x < bands.out_width; ++x) {
        const auto dy = load<W>(out + x * channels);
        (add_tap<W>(sums[Tap], dy, in, x * shape.stride - shape.padding + Tap), ...);
      }
    }
    (store(partials + (Index{row} * Width + Tap) * channels + c, sums[Tap]), ...);
  }
};

/// Adds a lane's bands, into [lane, channel, tap].
struct LaneSums {
  static constexpr int kSums = 1;
  const float* partials;
  Index taps;
  Index channels;
  float* result;

  template <int W>
  LOCKSTEP_HD Array<Pack<W>, 1> terms(Index /*lane*/, Index band, Index column) const {
    return {{load<W>(partials + band * taps * channels + column)}};
  }
  LOCKSTEP_HD void finish(Index lane, Index column, const Pack<1>& sum) const {
    result[(lane * channels + column % channels) * taps + column / channels] = sum[0];
  }
};

class DepthwiseWeightGradient final : public ConvKernel {
 public:
  explicit DepthwiseWeightGradient(const ConvProblem& problem)
      : problem_(problem),
        bands_(problem.shape),
        extent_{problem.lanes, bands_.per_lane, problem.shape.weight_size()} {}

  std::size_t workspace_bytes() const override {
    return partial_bytes() + sum_columns_scratch_bytes(extent_, LaneSums::kSums);
  }
  std::string describe() const override { return "depthwise sums"; }

  void run(const Queue& queue, const ConvOperands& operands) const override {
    const ConvShape& shape = problem_.shape;
    auto* partials = static_cast<float*>(operands.workspace);
    with_activation_type(problem_.dtype, [&]<class T>(T) {
      const auto* input = static_cast<const T*>(operands.first);
      const auto* gradient = static_cast<const T*>(operands.second);
      const Index rows = extent_.groups * extent_.rows * shape.kernel_height;
      if (shape.kernel_width == 3) {
        map(queue, rows, shape.groups, BandSums<T, 3>{shape, bands_, input, gradient, partials});
      } else if (shape.kernel_width == 5) {
        map(queue, rows, shape.groups, BandSums<T, 5>{shape, bands_, input, gradient, partials});
      } else {
        map(queue, rows, shape.groups, BandSums<T, 7>{shape, bands_, input, gradient, partials});
      }
    });
    sum_columns(queue, extent_,
                LaneSums{partials, extent_.columns / shape.groups, shape.groups,
                         static_cast<float*>(operands.result)},
                static_cast<std::byte*>(operands.workspace) + partial_bytes());
  }

 private:
  std::size_t partial_bytes() const {
    return round_up(extent_.groups * extent_.rows * extent_.columns * Index{sizeof(float)},
                    kAlignment);
  }

  ConvProblem problem_;
  Bands bands_;
  ColumnExtent extent_;
};

}  // namespace

std::unique_ptr<ConvKernel> depthwise_weight_gradient(const ConvProblem& problem) {
  return std::make_unique<DepthwiseWeightGradient>(problem);
}

}  // namespace lockstep::device
