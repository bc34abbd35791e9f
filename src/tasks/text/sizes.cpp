#include "tasks/text/sizes.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "lockstep/base/numbers.hpp"

#include "tasks/text/network.hpp"

namespace lockstep::tasks::text {
namespace {

Index pixels(ImageSize size) {
  return size.height * size.width;
}

ImageSize uncapped(ImageSize source, const SizeRule& rule) {
  if (rule.fixed) return *rule.fixed;
  const auto [shorter, longer] = std::minmax(source.height, source.width);
  double ratio = std::max(1.0, real(rule.short_side) / real(shorter));
  if (rule.long_side) ratio = std::min(ratio, real(*rule.long_side) / real(longer));
  const auto side = [&](Index length) {
    return std::max<Index>(1, std::llrint(std::floor(real(length) * ratio) / kStride)) * kStride;
  };
  return {side(source.height), side(source.width)};
}

}  // namespace

ImageSize SizeRule::apply(ImageSize source) const {
  const ImageSize wanted = uncapped(source, *this);
  if (pixels(wanted) <= max_pixels) return wanted;
  const double ratio = std::sqrt(real(max_pixels) / real(pixels(wanted)));
  // A strip's short side cannot shrink below the stride, so its long side gives way.
  const auto side = [&](Index length) {
    const Index shrunk = std::min(static_cast<Index>(real(length) * ratio), max_pixels / kStride);
    return std::max<Index>(1, shrunk / kStride) * kStride;
  };
  return {side(wanted.height), side(wanted.width)};
}

bool SizeRule::caps(ImageSize source) const {
  return pixels(uncapped(source, *this)) > max_pixels;
}

Index SizeRule::batch_of(ImageSize size) const {
  const auto fitting = static_cast<std::uint64_t>(max_pixels / pixels(size));
  return std::clamp<Index>(static_cast<Index>(std::bit_floor(fitting)), 1, batch);
}

ImageSize SizeRule::largest() const {
  if (fixed) return *fixed;
  const Index height = static_cast<Index>(std::sqrt(real(max_pixels))) / kStride * kStride;
  return {height, round_up(ceil_div(max_pixels, height), kStride)};
}

std::vector<Batch> form_batches(const std::vector<ImageSize>& sources, const SizeRule& rule) {
  std::map<std::pair<Index, Index>, std::vector<Index>> by_size;
  for (Index sample = 0; sample < std::ssize(sources); ++sample) {
    const ImageSize size = rule.apply(sources[sample]);
    by_size[{size.height, size.width}].push_back(sample);
  }
  std::vector<Batch> batches;
  for (const auto& [sides, samples] : by_size) {
    const ImageSize size{sides.first, sides.second};
    const Index most = rule.batch_of(size);
    for (Index i = 0; i < std::ssize(samples); ++i) {
      if (i % most == 0) batches.push_back({size});
      batches.back().samples.push_back(samples[i]);
    }
  }
  return batches;
}

}  // namespace lockstep::tasks::text
