// Separable resampling in fixed point, rows first. Equality with Pillow fixes the arithmetic: where
// each window starts, the order of operations in the kernels, and 8 bits between the two passes.

#include "lockstep/data/resample.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "lockstep/base/error.hpp"

namespace lockstep::data {
namespace {

constexpr Index channels = io::Image::channels;

/// Leaves 8 bits for the pixel and 2 for sign and overshoot.
constexpr std::int32_t unit = 1U << 22U;

/// One pixel's channels, and a fourth lane that is ignored.
using Pixel = std::int32_t __attribute__((vector_size(16)));

double triangle(double distance) {
  return std::max(1 - distance, 0.0);
}

/// Keys' cubic with a = -1/2.
double cubic(double distance) {
  if (distance < 1) return (1.5 * distance - 2.5) * distance * distance + 1;
  if (distance < 2) return (((distance - 5) * distance + 8) * distance - 4) * -0.5;
  return 0;
}

/// Along one axis: the input pixels behind each output pixel, and their weights one after another.
struct Taps {
  std::vector<Range> inputs;
  std::vector<std::int32_t> weights;

  Range all_inputs() const { return {inputs.front().begin, inputs.back().end}; }
};

Taps make_taps(Index extent, Range source, Index size, Range window, Interpolation interpolation) {
  const bool is_cubic = interpolation == Interpolation::bicubic;
  const double scale = static_cast<double>(source.size()) / static_cast<double>(size);
  const double stretch = std::max(scale, 1.0);  // Shrinking widens the kernel: the antialiasing.
  const double radius = (is_cubic ? 2 : 1) * stretch;
  const double squeeze = 1 / stretch;

  Taps taps;
  std::vector<double> exact;
  for (Index out = window.begin; out < window.end; ++out) {
    const double centre =
        static_cast<double>(source.begin) + (static_cast<double>(out) + 0.5) * scale;
    const Range inputs{std::max<Index>(std::lround(centre - radius), 0),
                       std::min<Index>(std::lround(centre + radius), extent)};
    exact.clear();
    double total = 0;
    for (Index in = inputs.begin; in < inputs.end; ++in) {
      const double distance = std::abs((static_cast<double>(in) - centre + 0.5) * squeeze);
      total += exact.emplace_back(is_cubic ? cubic(distance) : triangle(distance));
    }
    for (const double weight : exact) {
      const double scaled = weight / total * unit;
      taps.weights.push_back(static_cast<std::int32_t>(scaled + std::copysign(0.5, scaled)));
    }
    taps.inputs.push_back(inputs);
  }
  return taps;
}

void round_to_bytes(const std::int32_t* sums, Index count, std::uint8_t* out) {
  for (Index i = 0; i < count; ++i) {
    out[i] = static_cast<std::uint8_t>(std::clamp((sums[i] + unit / 2) / unit, 0, 255));
  }
}

/// `rows` of `image`, each resampled along its length.
std::vector<std::uint8_t> resample_rows(const io::Image& image, Range rows, const Taps& taps) {
  const Range columns = taps.all_inputs();
  const Index length = std::ssize(taps.inputs) * channels;
  std::vector<std::uint8_t> out(rows.size() * length);
  std::vector<std::int32_t> row(columns.size() * channels + 1);
  std::vector<std::int32_t> sums(length + 1);
  for (Index y = rows.begin; y < rows.end; ++y) {
    std::copy_n(&image.pixels[(y * image.width + columns.begin) * channels],
                columns.size() * channels, row.data());
    const std::int32_t* weight = taps.weights.data();
    std::int32_t* target = sums.data();
    for (const Range& inputs : taps.inputs) {
      Pixel sum{};
      for (Index x = inputs.begin; x < inputs.end; ++x) {
        Pixel pixel;
        std::memcpy(&pixel, &row[(x - columns.begin) * channels], sizeof(pixel));
        sum += pixel * *weight++;
      }
      std::memcpy(target, &sum, sizeof(sum));
      target += channels;
    }
    round_to_bytes(sums.data(), length, &out[(y - rows.begin) * length]);
  }
  return out;
}

/// `rows` holds taps.all_inputs(), `length` bytes each.
void resample_columns(const std::uint8_t* rows, Index length, const Taps& taps, std::uint8_t* out) {
  std::vector<std::int32_t> sums(length);
  const std::int32_t* next_weight = taps.weights.data();
  for (const Range& inputs : taps.inputs) {
    std::ranges::fill(sums, 0);
    for (Index y = inputs.begin; y < inputs.end; ++y) {
      const std::uint8_t* row = rows + (y - taps.all_inputs().begin) * length;
      const std::int32_t weight = *next_weight++;
      for (Index i = 0; i < length; ++i) sums[i] += row[i] * weight;
    }
    round_to_bytes(sums.data(), length, out);
    out += length;
  }
}

Rectangle part_of(ImageSize whole, const std::optional<Rectangle>& part) {
  const Rectangle rectangle = part.value_or(Rectangle{{0, whole.height}, {0, whole.width}});
  const auto fits = [](Range range, Index extent) {
    return range.begin >= 0 && range.size() > 0 && range.end <= extent;
  };
  if (!fits(rectangle.rows, whole.height) || !fits(rectangle.columns, whole.width)) {
    throw Failure("a rectangle to resample is empty or outside its image");
  }
  return rectangle;
}

}  // namespace

void resample(const io::Image& image, const Resampling& how, std::span<std::uint8_t> out) {
  const Rectangle source = part_of({image.height, image.width}, how.source);
  const Rectangle window = part_of(how.size, how.window);
  const Index length = window.columns.size() * channels;
  if (std::ssize(out) != window.rows.size() * length) {
    throw Failure("{} bytes do not fit a resampled image of {} x {} pixels", out.size(),
                  window.columns.size(), window.rows.size());
  }

  if (source.rows.size() == how.size.height && source.columns.size() == how.size.width) {
    const Index left = source.columns.begin + window.columns.begin;
    for (Index y = 0; y < window.rows.size(); ++y) {
      const Index row = source.rows.begin + window.rows.begin + y;
      std::copy_n(&image.pixels[(row * image.width + left) * channels], length, &out[y * length]);
    }
    return;
  }
  const Taps across =
      make_taps(image.width, source.columns, how.size.width, window.columns, how.interpolation);
  const Taps down =
      make_taps(image.height, source.rows, how.size.height, window.rows, how.interpolation);
  resample_columns(resample_rows(image, down.all_inputs(), across).data(), length, down,
                   out.data());
}

}  // namespace lockstep::data
