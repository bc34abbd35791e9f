#pragma once

#include <cstdint>

#include "lockstep/data/augmentation.hpp"
#include "lockstep/data/dataset.hpp"
#include "lockstep/io/image.hpp"

namespace lockstep::data {

struct Augmented {
  io::Image image;
  /// What is left for the device to do.
  DeviceAugmentation augmentation;
};

/// All that `options` asks for, but the patch and the mixing.
Augmented augment(const Split& split, Index sample, const TrainingOptions& options,
                  std::uint64_t seed, Index step, Index position);

/// Pastes, with the probability of `options`, a part of any image of `split`, itself augmented.
/// That is what a large pool of earlier patches would hold.
void paste_patch(io::Image& image, const Split& split, const TrainingOptions& options,
                 std::uint64_t seed, Index step, Index position);

/// A blend is rounded to 8 bits, as in timm's loader.
void mix_in(io::Image& image, const io::Image& partner, const BatchMix& mix);

}  // namespace lockstep::data
