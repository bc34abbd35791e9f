#pragma once

#include <array>
#include <cstdint>

#include "lockstep/base/half.hpp"

namespace lockstep {

template <class Word>
struct PhiloxConstants;

template <>
struct PhiloxConstants<std::uint32_t> {
  using Product = std::uint64_t;
  static constexpr std::uint32_t kMultiplier0 = 0xD2511F53;
  static constexpr std::uint32_t kMultiplier1 = 0xCD9E8D57;
  static constexpr std::uint32_t kKeyStep0 = 0x9E3779B9;
  static constexpr std::uint32_t kKeyStep1 = 0xBB67AE85;
};

template <>
struct PhiloxConstants<std::uint64_t> {
  using Product = __uint128_t;
  static constexpr std::uint64_t kMultiplier0 = 0xD2E7470EE14C6C93;
  static constexpr std::uint64_t kMultiplier1 = 0xCA5A826395121157;
  static constexpr std::uint64_t kKeyStep0 = 0x9E3779B97F4A7C15;
  static constexpr std::uint64_t kKeyStep1 = 0xBB67AE8584CAA73B;
};

/// Philox4x32-10 or Philox4x64-10 (Salmon et al., SC 2011): four random words for each counter.
template <class Word>
LOCKSTEP_HD std::array<Word, 4> philox(std::array<Word, 4> counter, std::array<Word, 2> key) {
  using Constants = PhiloxConstants<Word>;
  using Product = typename Constants::Product;
  constexpr unsigned kBits = 8 * sizeof(Word);
  for (int round = 0; round < 10; ++round) {
    const Product first = Product{Constants::kMultiplier0} * counter[0];
    const Product second = Product{Constants::kMultiplier1} * counter[2];
    counter = {static_cast<Word>(second >> kBits) ^ counter[1] ^ key[0], static_cast<Word>(second),
               static_cast<Word>(first >> kBits) ^ counter[3] ^ key[1], static_cast<Word>(first)};
    key = {key[0] + Constants::kKeyStep0, key[1] + Constants::kKeyStep1};
  }
  return counter;
}

}  // namespace lockstep
