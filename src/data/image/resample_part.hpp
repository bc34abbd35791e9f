#pragma once

#include "lockstep/data/resample.hpp"
#include "lockstep/io/image_part.hpp"

namespace lockstep::data {

/// The pixels, of an image of that size, that `resample` may read.
io::Wanted resampled_from(ImageSize image, const Resampling& how);

/// As `resample` of the whole image, from a part that holds those pixels.
void resample(const io::ImagePart& image, const Resampling& how, std::span<std::uint8_t> out);

}  // namespace lockstep::data
