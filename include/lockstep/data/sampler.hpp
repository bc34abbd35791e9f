#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "lockstep/base/shape.hpp"

namespace lockstep::data {

/// Which sample is where in each step's global batch: a pure function of (seed, step), cheap at any
/// step. Thread-safe.
class Sampler {
 public:
  virtual ~Sampler() = default;

  virtual Index sample(Index step, Index position) const = 0;
};

/// One shuffle of all samples after another; a batch may straddle two.
std::unique_ptr<Sampler> permutation_sampler(Index samples, Index batch, std::uint64_t seed);

/// Epochs as long as `weights`, which are positive. Each shuffles the samples, and has each as
/// often as its share of the weights asks, rounded up or down at random.
std::unique_ptr<Sampler> weighted_sampler(std::vector<double> weights, Index batch,
                                          std::uint64_t seed);

enum class IdentityOrder {
  /// Each step draws its identities and their images afresh.
  random,
  /// fast-reid's NaiveIdentitySampler on one GPU: images are used up until too few identities are
  /// left, then all return.
  naive,
};

/// batch / per_identity distinct identities, each with `per_identity` adjacent images, which repeat
/// only if it has too few. Throws BadInput if the batch cannot be made so.
std::unique_ptr<Sampler> identity_sampler(std::span<const std::int32_t> labels, Index batch,
                                          Index per_identity, IdentityOrder order,
                                          std::uint64_t seed);

/// fast-reid's BalancedIdentitySampler: one shuffle of the identities after another, less those
/// that fill no batch. Each gives any one image, and the rest from other cameras if it has any.
std::unique_ptr<Sampler> balanced_sampler(std::span<const std::int32_t> labels,
                                          std::span<const std::int32_t> cameras, Index batch,
                                          Index per_identity, std::uint64_t seed);

}  // namespace lockstep::data
