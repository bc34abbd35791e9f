#pragma once

#include <vector>

#include "lockstep/nn/backbone.hpp"

// As `feature_maps`, for a model that reads only some of them. The backbone's layers that do not
// lead to those are left out, as graph/unused.hpp says. `scope` is the backbone's own, at depth 0.
namespace lockstep::nn {

/// As `map_at_stride` picks them.
std::vector<Value> maps_at_strides(const Backbone& backbone, const Scope& scope, Value images,
                                   const std::vector<Index>& strides, const config::Recipe& recipe);

Value last_map(const Backbone& backbone, const Scope& scope, Value images);

}  // namespace lockstep::nn
