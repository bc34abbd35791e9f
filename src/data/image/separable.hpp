#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "lockstep/data/resample.hpp"
#include "lockstep/io/image_part.hpp"

// Filtering along one axis and then the other, in fixed point, with 8 bits between the passes.

namespace lockstep::data {

/// Along one axis: the input pixels behind each output pixel, and their weights one after another.
struct Taps {
  std::vector<Range> inputs;
  std::vector<std::int32_t> weights;

  /// Appends an output pixel, whose inputs may not lie before the last one's. `exact` need not add
  /// up to 1.
  void add(Index first_input, std::span<const double> exact);
  Range all_inputs() const { return {inputs.front().begin, inputs.back().end}; }
};

/// Part of an image: `count` rows of `length` bytes, `stride` apart.
template <class Byte>
struct RowsOf {
  Byte* first = nullptr;
  Index count = 0;
  Index length = 0;
  Index stride = 0;
};
using Rows = RowsOf<const std::uint8_t>;
using OutputRows = RowsOf<std::uint8_t>;

/// `part` counts the pixels of the whole image, and must be held.
Rows rows_of(const io::ImagePart& image, const Rectangle& part);
Rows rows_of(const io::Image& image, const Rectangle& part);

struct Separable {
  Taps down;
  Taps across;
  bool down_first = true;
  /// Whether the result is flipped left to right.
  bool mirrored = false;

  Rectangle inputs() const { return {down.all_inputs(), across.all_inputs()}; }
  /// `rows` are the pixels of `inputs()`.
  void apply(const Rows& rows, const OutputRows& out) const;
};

}  // namespace lockstep::data
