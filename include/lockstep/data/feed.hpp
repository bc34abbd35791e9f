#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "lockstep/base/shape.hpp"

namespace lockstep::data {

/// One input of a model. `shape` is that of one sample.
struct Field {
  std::string name;
  DType dtype = DType::f32;
  Shape shape;
};

/// One sample's bytes of each field, in the order of `fields()`.
using SampleBytes = std::span<const std::span<std::byte>>;

/// A model's input as a pure function of the step and the position in the global batch.
class Feed {
 public:
  virtual ~Feed() = default;

  virtual std::vector<Field> fields() const = 0;
  /// For a feed whose shapes change from step to step; its names and types may not. Thread-safe.
  virtual std::vector<Field> fields_at(Index /*step*/) const { return fields(); }
  /// Writes every byte of `out`. Thread-safe.
  virtual void fill(Index step, Index position, SampleBytes out) const = 0;
  /// Says that `fill` will soon want this sample, so that a slow disk can start on it. Thread-safe.
  virtual void read_ahead(Index /*step*/, Index /*position*/) const {}
};

}  // namespace lockstep::data
