#include "lockstep/base/tensor.hpp"

#include <algorithm>
#include <type_traits>
#include <utility>

#include "lockstep/base/error.hpp"
#include "lockstep/base/half.hpp"

namespace lockstep {
namespace {

template <class Visitor>
void with_element_type(DType dtype, const Visitor& visit) {
  switch (dtype) {
    case DType::f32:
      return visit(float{});
    case DType::bf16:
      return visit(BFloat16{});
    case DType::f16:
      return visit(Float16{});
    case DType::f64:
      return visit(double{});
    case DType::i32:
      return visit(std::int32_t{});
    case DType::i64:
      return visit(std::int64_t{});
    case DType::u8:
      return visit(std::uint8_t{});
  }
}

}  // namespace

Tensor Tensor::zeros(DType dtype, Shape shape) {
  std::vector<std::byte> bytes(element_count(shape) * size_of(dtype));
  return {dtype, std::move(shape), std::move(bytes)};
}

Tensor Tensor::from_floats(Shape shape, std::span<const float> values, DType dtype) {
  if (element_count(shape) != std::ssize(values)) {
    throw Failure("{} values do not fill a tensor of shape {}", values.size(), to_string(shape));
  }
  Tensor tensor = zeros(dtype, std::move(shape));
  with_element_type(dtype, [&]<class T>(T) {
    std::ranges::transform(values, tensor.as<T>().begin(), [](float value) {
      if constexpr (std::is_arithmetic_v<T>) {
        return static_cast<T>(value);
      } else {
        return from_float<T>(value);
      }
    });
  });
  return tensor;
}

std::vector<float> Tensor::to_floats() const {
  std::vector<float> values(element_count(shape));
  with_element_type(dtype, [&]<class T>(T) {
    std::ranges::transform(as<T>(), values.begin(), [](T value) {
      if constexpr (std::is_arithmetic_v<T>) {
        return static_cast<float>(value);
      } else {
        return to_float(value);
      }
    });
  });
  return values;
}

}  // namespace lockstep
