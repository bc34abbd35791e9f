#pragma once

#include "lockstep/base/tensor.hpp"
#include "lockstep/data/feed.hpp"
#include "lockstep/io/image.hpp"
#include "lockstep/nn/prepare_images.hpp"

namespace lockstep::tasks::pictures {

/// The longer side of an Illustrator's pictures.
inline constexpr Index kReportSide = 512;

/// One sample of a feed.
struct Sample {
  NamedTensors fields;
  /// "pixels" as nn::prepare_images leaves them, but not normalised.
  io::Image image;
};

Sample sample_of(const data::Feed& feed, Index step, Index position,
                 const nn::PixelStatistics& statistics);

}  // namespace lockstep::tasks::pictures
