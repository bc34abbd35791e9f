#pragma once

#include "lockstep/base/tensor.hpp"
#include "lockstep/data/feed.hpp"
#include "lockstep/data/prepare_images.hpp"
#include "lockstep/io/image.hpp"

namespace lockstep::tasks::pictures {

/// The longer side of an Illustrator's pictures.
inline constexpr Index kReportSide = 512;

/// One sample of a feed.
struct Sample {
  NamedTensors fields;
  /// "pixels" as data::prepare_images leaves them, but not normalised.
  io::Image image;
};

Sample sample_of(const data::Feed& feed, Index step, Index position,
                 const data::PixelStatistics& statistics);

}  // namespace lockstep::tasks::pictures
