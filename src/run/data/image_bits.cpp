#include "lockstep/run/data/image_bits.hpp"

namespace lockstep::run {

int image_bits_of(const config::Recipe& recipe) {
  return recipe.has(kImageBitsKey) ? static_cast<int>(recipe.integer(kImageBitsKey))
                                   : io::kWideBits;
}

void adopt_image_bits(config::Recipe& recipe, int bits) {
  if (bits == 0 || recipe.has(kImageBitsKey)) return;
  recipe.set({kImageBitsKey, {.items = {std::to_string(bits)}}, "the training images"});
}

void follow_image_bits(const data::Dataset& dataset, const config::Recipe& recipe, Log& log) {
  const int bits = image_bits_of(recipe);
  dataset.decode_with(bits);
  if (dataset.image_bits() == 0 || dataset.image_bits() == bits) return;
  log.warn(
      "The 16-bit images use {0} bits, and the model takes {1}. If they are of another sensor, add "
      "--set {2}={0}.",
      dataset.image_bits(), bits, kImageBitsKey);
}

}  // namespace lockstep::run
