#pragma once

#include "lockstep/config/recipe.hpp"
#include "lockstep/data/pack.hpp"

namespace lockstep::tasks {

/// `options`, with what the recipe says about how raw data is read.
data::PackOptions pack_options_for(const config::Recipe& recipe, data::PackOptions options);

}  // namespace lockstep::tasks
