#pragma once

#include <cstdint>

#include "lockstep/base/half.hpp"
#include "lockstep/graph/graph.hpp"

namespace lockstep::tasks::text {

/// Rises with `logit`, and so with the loss of a background pixel. Both zeros have one key.
LOCKSTEP_HD std::uint32_t key_of(float logit) {
  const auto bits = bit_cast<std::uint32_t>(logit + 0.0F);
  return bits >> 31U != 0 ? ~bits : bits | 0x80000000U;
}

/// Parts the hardest background pixels of the global batch from the others.
struct Cut {
  /// The key of the easiest pixel taken, without its last `shift` bits.
  std::uint32_t prefix;
  std::uint32_t shift;
  /// The pixels with that prefix share this weight equally, and each gets `share`.
  std::int64_t wanted;
  float share;

  LOCKSTEP_HD float weight(float logit) const {
    const std::uint32_t own = key_of(logit) >> shift;
    const float harder = own > prefix ? 1.0F : 0.0F;
    return own == prefix ? share : harder;
  }
};

/// A replicated Cut that takes `ratio` background pixels for each pixel of text, or all there are.
/// It is exact, and made of integer sums alone.
graph::Value mine(graph::Graph& graph, graph::Value logits, graph::Value marks, double ratio);

}  // namespace lockstep::tasks::text
