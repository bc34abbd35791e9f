#pragma once

#include "lockstep/base/random.hpp"
#include "lockstep/data/augmentation.hpp"
#include "lockstep/io/image.hpp"

// Random choices among Pillow's operations. Each changes its image in place.

namespace lockstep::data {

/// One of the 25 pairs of operations that Cubuk et al. (2019) found for ImageNet.
void auto_augment(io::Image& image, Form form, Random& random);

/// torchvision's ColorJitter.
void jitter_colours(io::Image& image, const Jitter& jitter, Random& random);

/// torchvision's RandomAffine with fast-reid's ranges.
void turn_and_scale(io::Image& image, Random& random);

/// AugMix (Hendrycks et al., 2020) with fast-reid's settings.
void aug_mix(io::Image& image, Form form, Random& random);

}  // namespace lockstep::data
