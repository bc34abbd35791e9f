#include "device/cuda/tensor_cores.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <tuple>
#include <utility>

#include "lockstep/device/cuda/runtime.hpp"

#include "device/cuda/kernels/padding.hpp"
#include "device/planning/compositions.hpp"
#include "device/planning/norm_fusion.hpp"

namespace lockstep::device::cuda {
namespace {

/// A kernel, with what ranks it before any has been timed: of those that fill the GPU, the one that
/// moves the fewest bytes comes first.
struct Ranked {
  SharedKernel kernel;
  /// Whether its tile is far from the shape that suits the layer.
  bool misfit = false;
  Index blocks = 0;
  /// Larger for fewer bytes.
  Index thrift = 0;
};

/// Whether at least half of a tile's channels would be empty, and a narrower tile exists.
bool too_wide(int channels, int needed) {
  return channels > kTileChannels.back() && channels >= 2 * needed;
}

/// The kernels count pixels and weights in 31 bits.
constexpr Index kMostCounted = std::numeric_limits<int>::max() / 2;

/// They also put groups and phases in a grid's short axes.
bool suits_tensor_cores(const ConvShape& shape) {
  constexpr Index kMostAcrossGrid = 65535;
  const Index padded_weights = shape.groups * round_up(shape.out_channels / shape.groups, kWide) *
                               round_up(shape.in_channels / shape.groups, kWide) *
                               shape.kernel_height * shape.kernel_width;
  return std::max(shape.kernel_height, shape.kernel_width) <= kMostTaps &&
         padded_weights < kMostCounted &&
         std::max(shape.groups, shape.stride * shape.stride) <= kMostAcrossGrid;
}

void add_window_products(const ConvProblem& problem, int channels, std::vector<Ranked>& kernels) {
  const PaddedConvolution padded(problem);
  const bool forward = problem.pass == ConvPass::forward;
  ConvProblem inner = problem;
  if (padded.first.needed()) inner.fusion.before = NormUse::none;
  // The tiles of a strided data gradient are not chunks.
  if (padded.result.needed() || (!forward && problem.shape.stride > 1))
    inner.fusion.after = NormUse::none;
  const auto add = [&](Index thrift) {
    const SharedKernel kernel =
        with_padding(inner, padded, 1, window_product(inner, padded.shape, channels));
    const int needed = forward ? padded.shape.out_channels : padded.shape.in_channels;
    kernels.push_back({with_norm_passes(problem, inner.fusion, kernel), too_wide(channels, needed),
                       window_product_blocks(inner, padded.shape, channels), thrift});
  };
  add(channels);
  // Every tile of a row repeats the pass before, which a wide layer may not repay.
  if (std::exchange(inner.fusion.before, NormUse::none) != NormUse::none) add(channels - 1);
}

void add_weight_products(const ConvProblem& problem, int channels, std::vector<Ranked>& kernels) {
  const ImplicitShape shape = PaddedConvolution(problem).shape;
  const bool one_tree = std::has_single_bit(static_cast<unsigned>(problem.lanes)) &&
                        problem.lanes <= kMostLanesSummed;
  WeightGradientSplit split{channels, one_tree ? static_cast<int>(problem.lanes) : 1, 1};
  const Algorithm for_lanes = [&](Index lanes) {
    const ConvProblem some = with_lanes(problem, lanes);
    return with_padding(some, PaddedConvolution(some), lanes / split.lanes_summed,
                        weight_product(some, shape, split));
  };
  for (; split.slices_walked <= split.lanes_summed * slices_of_lane(shape) &&
         weight_product_shared_bytes(split) <= most_shared_bytes();
       split.slices_walked *= 2) {
    // The narrowest tile loads too much for each product.
    const bool too_narrow = channels == kTileChannels.back() && shape.out_channels > channels;
    kernels.push_back({one_tree ? for_lanes(problem.lanes) : summed(problem, for_lanes),
                       too_narrow || too_wide(channels, shape.out_channels),
                       weight_product_blocks(problem, shape, split),
                       Index{kTileLength} * split.slices_walked + channels});
  }
}

}  // namespace

std::vector<SharedKernel> tensor_core_kernels(const ConvProblem& problem, int channels) {
  const ConvShape& shape = problem.shape;
  if (!suits_tensor_cores(shape) || !has_tensor_core_code(problem.dtype)) return {};
  // Leaving these to a library would let the number of lanes on a rank change the bits.
  if (problem.lanes * std::max(shape.input_pixels(), shape.output_pixels()) >= kMostCounted) {
    throw Failure("the {} is too large for one kernel; use a smaller batch or more ranks",
                  to_string(problem));
  }
  std::vector<Ranked> all;
  for (const int tile : kTileChannels) {
    if (channels != 0 && tile != channels) continue;
    (problem.pass == ConvPass::weight_gradient ? add_weight_products : add_window_products)(
        problem, tile, all);
  }
  // A weight gradient runs beside the data gradients, and so has about half of the GPU to fill.
  const Index enough = multiprocessors() * 7 / (problem.pass == ConvPass::weight_gradient ? 16 : 8);
  std::ranges::stable_sort(all, {}, [&](const Ranked& one) {
    return std::tuple(one.misfit, -std::min(one.blocks, enough), -one.thrift);
  });
  std::vector<SharedKernel> kernels(all.size());
  std::ranges::transform(all, kernels.begin(), &Ranked::kernel);
  return kernels;
}

}  // namespace lockstep::device::cuda
