#include "lockstep/base/shape.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>

#include <fmt/ranges.h>

namespace lockstep {
namespace {

struct DTypeFacts {
  std::string_view name;
  std::size_t size;
};

// In the order of the enumerators.
constexpr std::array<DTypeFacts, 7> kDTypes{
    {{"fp32", 4}, {"bf16", 2}, {"fp16", 2}, {"fp64", 8}, {"int32", 4}, {"int64", 8}, {"uint8", 1}}};

}  // namespace

Index element_count(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), Index{1}, std::multiplies<>());
}

std::string to_string(const Shape& shape) {
  return fmt::format("[{}]", fmt::join(shape, ", "));
}

std::size_t size_of(DType dtype) {
  return kDTypes.at(static_cast<std::size_t>(dtype)).size;
}

std::string_view to_string(DType dtype) {
  return kDTypes.at(static_cast<std::size_t>(dtype)).name;
}

Range even_part(Index count, Index parts, Index part) {
  const auto start = [&](Index i) { return i * (count / parts) + std::min(i, count % parts); };
  return {start(part), start(part + 1)};
}

}  // namespace lockstep
