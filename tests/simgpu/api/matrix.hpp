#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "simgpu/core/footprint.hpp"

/// The arithmetic behind the stand-ins for cuBLASLt and cuDNN.
namespace simgpu {

using Index = std::int64_t;

enum class Format { f32, f16, bf16 };

constexpr std::size_t size_of(Format format) {
  return format == Format::f32 ? 4 : 2;
}

void read_floats(const void* device, Format format, std::span<float> values, Footprint& footprint);
void write_floats(void* device, Format format, std::span<const float> values, Footprint& footprint);
/// Fills a workspace with NaNs, as a library is free to.
void scribble(void* workspace, std::size_t bytes, Footprint& footprint);

/// Row-major.
struct Matrix {
  Matrix(Index height, Index width) : rows(height), columns(width), values(height * width) {}
  float* operator[](Index row) { return values.data() + row * columns; }
  const float* operator[](Index row) const { return values.data() + row * columns; }

  Index rows;
  Index columns;
  std::vector<float> values;
};

Matrix transposed(const Matrix& matrix);

/// How a sum is taken. Each piece of `piece` terms is added up alone, and then to the total.
struct SumOrder {
  Index piece = INT32_MAX;
  /// Rows from here on use pieces of half the terms, as the last wave of a stream-K kernel does.
  Index tail = INT32_MAX;
  /// Keeps only TF32's ten bits of each operand.
  bool tf32 = false;
};

Matrix multiply(Matrix a, Matrix b, const SumOrder& order);

/// Deals out heuristic ranks: the same for the same numbers, and unrelated for any others.
std::uint64_t scramble(std::initializer_list<Index> numbers);

}  // namespace simgpu
