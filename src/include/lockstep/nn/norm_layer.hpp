#pragma once

#include <string>
#include <vector>

#include "lockstep/config/dependence.hpp"
#include "lockstep/nn/backbone.hpp"

namespace lockstep::nn {

/// A key whose values are the kinds of NormLayer.
config::Key norm_kind_key(std::string name, std::string help);
/// `model.norm` and `model.norm_groups`, for a backbone.
std::vector<config::Key> norm_keys();
config::Dependence norm_dependence(const config::Conditions& when);

/// What a convolutional network has where a batch norm usually is.
class NormLayer {
 public:
  static constexpr Index kUsualGroups = 32;

  /// Of the kind that `key` names.
  NormLayer(const config::Recipe& recipe, std::string key, Index groups);
  /// From `norm_keys`.
  explicit NormLayer(const config::Recipe& recipe);

  /// Only a batch norm heeds `shift`, as in fast-reid. Throws BadInput if groups do not fit.
  Value operator()(const Scope& scope, Value x, Shift shift = Shift::trained) const;
  /// With a scale that starts at 0.
  Value silent(const Scope& scope, Value x) const;

  bool is_frozen() const { return kind_ == "frozen"; }
  /// Group norms keep a file's scales and shifts, and have no use for its statistics.
  void fit(BackboneWeights& weights) const;

 private:
  Value grouped(const Scope& scope, Value x) const;

  std::string key_;
  std::string kind_;
  Index groups_;
};

/// Normalises each channel of each image by itself. Its variables are "weight" and "bias".
Value instance_norm(const Scope& scope, Value x);

}  // namespace lockstep::nn
