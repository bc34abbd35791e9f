#include "device/kernels/probes.hpp"

#include "lockstep/device/kernels/map.hpp"

namespace lockstep::device {
namespace {

/// The finaliser of SplitMix64.
LOCKSTEP_HD std::uint64_t scramble(std::uint64_t bits) {
  bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111ebU;
  return bits ^ (bits >> 31U);
}

template <class T>
struct FillProbe {
  ProbePattern pattern;
  T* target;

  LOCKSTEP_HD float draw(Index i) const {
    constexpr std::uint32_t kExponents = 10;
    constexpr std::uint32_t kSignAndMantissa = 0x807fffffU;
    const std::uint64_t bits = scramble(scramble(pattern.seed) + i * 0x9e3779b97f4a7c15U);
    if (pattern.density > 0) {
      const bool zero = static_cast<float>(bits >> 40U) * 0x1p-24F >= pattern.density;
      return zero ? 0.0F : 1 - 2 * static_cast<float>(bits & 1U);
    }
    const auto exponent = static_cast<std::uint32_t>(126 + pattern.top_exponent) -
                          static_cast<std::uint32_t>(bits >> 32U) % kExponents;
    return bit_cast<float>((static_cast<std::uint32_t>(bits) & kSignAndMantissa) | exponent << 23U);
  }

  LOCKSTEP_HD void operator()(Index i) const {
    const Axis& mirrored = pattern.mirrored;
    const Axis& constant = pattern.constant;
    const Index past_opposite = 2 * (i / mirrored.stride % mirrored.size) - (mirrored.size - 1);
    Index source = i - i / constant.stride % constant.size * constant.stride;
    if (past_opposite > 0) source -= past_opposite * mirrored.stride;
    float value = draw(source);
    if (pattern.negated && mirrored.size > 1 && past_opposite >= 0) {
      value = past_opposite == 0 ? 0.0F : -value;
    }
    target[i] = from_float<T>(value);
  }
};

struct FlagDifference {
  const std::uint16_t* one;
  const std::uint16_t* other;
  std::byte* flag;

  LOCKSTEP_HD void operator()(Index i) const {
    if (one[i] != other[i]) *flag = std::byte{1};
  }
};

template <class T>
struct FlagUnequal {
  const T* one;
  const T* other;
  std::byte* flag;

  LOCKSTEP_HD void operator()(Index i) const {
    if (to_float(one[i]) != to_float(other[i])) *flag = std::byte{1};
  }
};

}  // namespace

void fill_probe(const Queue& queue, const ProbePattern& pattern, DType dtype, void* target,
                std::size_t bytes) {
  with_activation_type(dtype, [&]<class T>(T) {
    for_each(queue, static_cast<Index>(bytes / sizeof(T)),
             FillProbe<T>{pattern, static_cast<T*>(target)});
  });
}

void flag_difference(const Queue& queue, const void* one, const void* other, std::size_t bytes,
                     std::byte* flag) {
  for_each(queue, static_cast<Index>(bytes / sizeof(std::uint16_t)),
           FlagDifference{static_cast<const std::uint16_t*>(one),
                          static_cast<const std::uint16_t*>(other), flag});
}

void flag_unequal(const Queue& queue, DType dtype, const void* one, const void* other,
                  std::size_t bytes, std::byte* flag) {
  with_activation_type(dtype, [&]<class T>(T) {
    for_each(queue, static_cast<Index>(bytes / sizeof(T)),
             FlagUnequal<T>{static_cast<const T*>(one), static_cast<const T*>(other), flag});
  });
}

}  // namespace lockstep::device
