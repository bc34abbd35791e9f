#pragma once

#include <bit>
#include <cstdint>

#include "lockstep/base/half.hpp"

namespace lockstep::device::cuda {

/// Divides numbers below 2^31 by one that the host knows, in three instructions instead of twenty.
class Divisor {
 public:
  struct Split {
    int quotient;
    int remainder;
  };

  explicit Divisor(int value)
      : value_(value),
        shift_(std::bit_width(static_cast<unsigned>(value) - 1)),
        factor_((((std::uint64_t{1} << shift_) - value) << 32U) / value + 1) {}

  LOCKSTEP_HD Split split(int number) const {
    const auto high =
        static_cast<unsigned>(static_cast<unsigned>(number) * std::uint64_t{factor_} >> 32U);
    const auto quotient = static_cast<int>((high + number) >> shift_);
    return {quotient, number - quotient * value_};
  }

 private:
  int value_;
  unsigned shift_;
  unsigned factor_;
};

}  // namespace lockstep::device::cuda
