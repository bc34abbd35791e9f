#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

using Index = std::int64_t;

/// Dimensions, outermost first. Empty for a scalar.
using Shape = std::vector<Index>;

Index element_count(const Shape& shape);
std::string to_string(const Shape& shape);

enum class DType { f32, bf16, f16, f64, i32, i64, u8 };

std::size_t size_of(DType dtype);
std::string_view to_string(DType dtype);

constexpr Index ceil_div(Index value, Index divisor) {
  return (value + divisor - 1) / divisor;
}

constexpr Index round_up(Index value, Index multiple) {
  return ceil_div(value, multiple) * multiple;
}

/// The half-open run [begin, end).
struct Range {
  Index begin = 0;
  Index end = 0;

  constexpr Index size() const { return end - begin; }
  friend bool operator==(const Range&, const Range&) = default;
};

/// Part `part` of [0, count) cut into `parts` contiguous runs, the longer ones first.
Range even_part(Index count, Index parts, Index part);

}  // namespace lockstep
