#pragma once

#include <vector>

#include "lockstep/config/dependence.hpp"
#include "lockstep/config/recipe.hpp"

/// Keys that several backbones have, with one meaning.
namespace lockstep::nn {

config::Key last_stride_key();
/// `model.width`, `model.last_stride`, `model.deformable` and `model.identity_start`.
std::vector<config::Key> residual_keys();
config::Key blocks_key();
/// A frozen norm would keep a scale of 0 for good.
config::Dependence identity_start_dependence(const config::Conditions& when);

inline Index integer_or(const config::Recipe& recipe, const std::string& key, Index published) {
  return recipe.has(key) ? recipe.integer(key) : published;
}

}  // namespace lockstep::nn
