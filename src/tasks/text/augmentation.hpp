#pragma once

#include <vector>

#include "lockstep/base/random.hpp"
#include "lockstep/data/affine.hpp"
#include "lockstep/data/augmentation.hpp"

#include "tasks/text/geometry.hpp"

namespace lockstep::tasks::text {

enum class Crop {
  /// EAST's: a part of any size that cuts no word, scaled to fit.
  between_words,
  /// A part of the input's own size.
  window,
};

struct AugmentOptions {
  ImageSize size;
  double flip = 0;
  data::Interval degrees;
  data::Interval scale{1, 1};
  Crop crop = Crop::between_words;
  /// For `between_words`: the tries, and each side's least share of the image's.
  Index tries = 50;
  double least_side = 0.1;
  /// For `window`: the probability that it is put on a word.
  double on_text = 0.75;
};

/// Flip, rotation, scale and crop as one map from the source image to the input.
struct Framing {
  data::Affine to_input;
  /// The top left part of the input that is drawn. The rest is black.
  ImageSize drawn;
  /// In the input, without those that miss it.
  std::vector<Region> regions;
};

Framing draw_framing(ImageSize image, std::vector<Region> regions, const AugmentOptions& options,
                     Random& random);

}  // namespace lockstep::tasks::text
