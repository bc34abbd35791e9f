#include "lockstep/base/random.hpp"

#include <cmath>
#include <numbers>
#include <numeric>
#include <utility>

#include "lockstep/base/hash.hpp"
#include "lockstep/base/philox.hpp"

namespace lockstep {

Random::Random(std::uint64_t seed, Index step, Index position, std::string_view purpose)
    : key_{seed, checksum(std::as_bytes(std::span(purpose)))},
      counter_{0, static_cast<std::uint64_t>(step), static_cast<std::uint64_t>(position), 0} {}

std::uint64_t Random::bits() {
  if (used_ == block_.size()) {
    block_ = philox(counter_, key_);
    ++counter_[0];
    used_ = 0;
  }
  return block_[used_++];
}

double Random::uniform() {
  return static_cast<double>(bits() >> 11U) * 0x1p-53;
}

Index Random::below(Index count) {
  // The bias is below count / 2^64.
  return static_cast<Index>(bits() % static_cast<std::uint64_t>(count));
}

double Random::normal() {
  const double radius = std::sqrt(-2 * std::log(1 - uniform()));
  return radius * std::cos(2 * std::numbers::pi * uniform());
}

std::vector<Index> Random::permutation(Index count) {
  // Written out, since std::shuffle's order differs between standard libraries.
  std::vector<Index> order(count);
  std::iota(order.begin(), order.end(), Index{0});
  for (Index i = count - 1; i > 0; --i) std::swap(order[i], order[below(i + 1)]);
  return order;
}

}  // namespace lockstep
