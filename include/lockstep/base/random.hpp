#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "lockstep/base/shape.hpp"

namespace lockstep {

/// The draws for one (seed, step, position, purpose): a pure function of the four (Philox 4x64).
/// Make one where the draws are needed; there is no state to save or to pass between ranks.
class Random {
 public:
  Random(std::uint64_t seed, Index step, Index position, std::string_view purpose);

  std::uint64_t bits();
  /// Uniform in [0, 1).
  double uniform();
  double uniform(double low, double high) { return low + (high - low) * uniform(); }
  /// Uniform in [0, count).
  Index below(Index count);
  bool chance(double probability) { return uniform() < probability; }
  /// Mean 0, deviation 1.
  double normal();
  /// 0 to count - 1, shuffled.
  std::vector<Index> permutation(Index count);

 private:
  std::array<std::uint64_t, 2> key_;
  std::array<std::uint64_t, 4> counter_;
  std::array<std::uint64_t, 4> block_{};
  std::size_t used_ = block_.size();
};

}  // namespace lockstep
