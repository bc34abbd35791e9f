#pragma once

#include "lockstep/config/recipe.hpp"
#include "lockstep/data/dataset.hpp"
#include "lockstep/run/log.hpp"

// How many bits of a 16-bit image span black to white. A model keeps the number that it was trained
// with, in its recipe.

namespace lockstep::run {

inline constexpr const char* kImageBitsKey = "image.bits";

/// The recipe's, or else all 16.
int image_bits_of(const config::Recipe& recipe);

/// Gives a recipe that states none these `bits`, unless they are 0.
void adopt_image_bits(config::Recipe& recipe, int bits);

/// Makes `dataset` decode as the recipe says, and warns if its images use other bits.
void follow_image_bits(const data::Dataset& dataset, const config::Recipe& recipe, Log& log);

}  // namespace lockstep::run
