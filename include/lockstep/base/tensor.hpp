#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "lockstep/base/shape.hpp"

namespace lockstep {

/// A dense, row-major array in host memory.
struct Tensor {
  DType dtype = DType::f32;
  Shape shape;
  std::vector<std::byte> bytes;

  static Tensor zeros(DType dtype, Shape shape);
  /// `values` rounded to `dtype`.
  static Tensor from_floats(Shape shape, std::span<const float> values, DType dtype = DType::f32);

  /// The elements, converted from any type.
  std::vector<float> to_floats() const;

  /// The elements in place; T must be the type that `dtype` names.
  template <class T>
  std::span<T> as() {
    return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
  }
  template <class T>
  std::span<const T> as() const {
    return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
  }

  friend bool operator==(const Tensor&, const Tensor&) = default;
};

using NamedTensors = std::map<std::string, Tensor>;

}  // namespace lockstep
