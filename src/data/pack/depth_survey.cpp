#include "data/pack/depth_survey.hpp"

#include <algorithm>
#include <bit>

#include "lockstep/base/format.hpp"
#include "lockstep/io/image.hpp"

#include "data/layouts/survey/names.hpp"

namespace lockstep::data {
namespace {

/// With more bits to spare than this, an image is nearly black.
constexpr Index kMostSpareBits = 2;

/// The fewest bits of the usual sensors that hold this sample.
Index bits_for(Index sample) {
  return std::max<Index>(8, round_up(std::bit_width(static_cast<std::uint64_t>(sample)), 2));
}

}  // namespace

void DepthSurvey::add(const ShardIndex& shard) {
  for (std::size_t i = 0; i < shard.largest_wide.size(); ++i) {
    if (shard.largest_wide[i] == 0) continue;
    Images& images = images_[{bits_for(shard.largest_wide[i]), bits_for(shard.bulk_wide.at(i))}];
    if (images.count++ == 0)
      images.first = names_files_ ? spelt_out(shard.origins.at(i)) : "one image";
    ++count_;
  }
}

Depth DepthSurvey::choose() const {
  if (images_.empty()) return {};
  Index median = 0;
  for (Index below = 0; const auto& [bits, images] : images_) {
    if (2 * below <= count_) median = bits.first;
    below += images.count;
  }
  // Of an image that would darken most others, only the bulk counts: the rest are hot pixels.
  Index needed = 0;
  std::string cause;
  Index outliers = 0;
  for (const auto& [bits, images] : images_) {
    const bool is_outlier = bits.first > median + kMostSpareBits;
    if (is_outlier) outliers += images.count;
    if (const Index own = is_outlier ? bits.second : bits.first; own > needed) {
      needed = own;
      cause = images.first;
    }
  }
  const std::uint64_t white = (std::uint64_t{1} << static_cast<unsigned>(needed)) - 1;
  Depth depth{needed,
              fmt::format("The 16-bit images use {} {} bits, as {} does, so {} is taken as white.",
                          needed < io::kWideBits ? "only" : "all", needed, cause, white)};
  if (needed > median + kMostSpareBits) {
    depth.doubt = fmt::format(
        "{} uses {} bits, which leaves most images nearly black, since they use at most {}", cause,
        needed, median);
  } else if (outliers > 0) {
    depth.note += fmt::format(" So are a few brighter pixels in {}, such as {}.",
                              counted(outliers, "image"), images_.rbegin()->second.first);
  }
  return depth;
}

}  // namespace lockstep::data
