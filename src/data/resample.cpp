// Separable resampling in fixed point. Equality with Pillow fixes the arithmetic: where each window
// starts, the order of operations in the kernels, the order of the passes, and 8 bits between them.

#include "lockstep/data/resample.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "lockstep/base/error.hpp"

namespace lockstep::data {
namespace {

constexpr Index kChannels = io::Image::kChannels;

/// Leaves 8 bits for the pixel and 2 for sign and overshoot.
constexpr std::int32_t kUnit = 1U << 22U;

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
      const double scaled = weight / total * kUnit;
      taps.weights.push_back(static_cast<std::int32_t>(scaled + std::copysign(0.5, scaled)));
    }
    taps.inputs.push_back(inputs);
  }
  return taps;
}

void round_to_bytes(const std::int32_t* sums, Index count, std::uint8_t* out) {
  for (Index i = 0; i < count; ++i) {
    out[i] = static_cast<std::uint8_t>(std::clamp((sums[i] + kUnit / 2) / kUnit, 0, 255));
  }
}

/// Part of an image: `count` rows of `length` bytes, `stride` apart. It begins at the first input
/// of the taps that are applied to it.
struct Rows {
  const std::uint8_t* first = nullptr;
  Index count = 0;
  Index length = 0;
  Index stride = 0;
};

void resample_across(const Rows& rows, const Taps& taps, std::uint8_t* out) {
  const Index left = taps.all_inputs().begin;
  const Index length = std::ssize(taps.inputs) * kChannels;
  std::vector<std::int32_t> row(rows.length + 1);
  std::vector<std::int32_t> sums(length + 1);
  for (Index y = 0; y < rows.count; ++y) {
    std::copy_n(rows.first + y * rows.stride, rows.length, row.data());
    const std::int32_t* weight = taps.weights.data();
    std::int32_t* target = sums.data();
    for (const Range& inputs : taps.inputs) {
      Pixel sum{};
      for (Index x = inputs.begin; x < inputs.end; ++x) {
        Pixel pixel;
        std::memcpy(&pixel, &row[(x - left) * kChannels], sizeof(pixel));
        sum += pixel * *weight++;
      }
      std::memcpy(target, &sum, sizeof(sum));
      target += kChannels;
    }
    round_to_bytes(sums.data(), length, out + y * length);
  }
}

void resample_down(const Rows& rows, const Taps& taps, std::uint8_t* out) {
  const Index top = taps.all_inputs().begin;
  const Index length = rows.length;
  std::vector<std::int32_t> sums(length);
  const std::int32_t* next_weight = taps.weights.data();
  for (const Range& inputs : taps.inputs) {
    std::ranges::fill(sums, 0);
    for (Index y = inputs.begin; y < inputs.end; ++y) {
      const std::uint8_t* row = rows.first + (y - top) * rows.stride;
      const std::int32_t weight = *next_weight++;
      for (Index i = 0; i < length; ++i) sums[i] += row[i] * weight;
    }
    round_to_bytes(sums.data(), length, out);
    out += length;
  }
}

Rows rows_of(const io::Image& image, const Rectangle& part) {
  return {&image.pixels[(part.rows.begin * image.width + part.columns.begin) * kChannels],
          part.rows.size(), part.columns.size() * kChannels, image.width * kChannels};
}

/// Pillow 13 begins with the vertical pass if that removes far more than the other does.
bool goes_down_first(const io::Image& image, ImageSize size) {
  return image.height - size.height > std::max<Index>(2 * (image.width - size.width), 0);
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
  const Index length = window.columns.size() * kChannels;
  if (std::ssize(out) != window.rows.size() * length) {
    throw Failure("{} bytes do not fit a resampled image of {} x {} pixels", out.size(),
                  window.columns.size(), window.rows.size());
  }

  if (source.rows.size() == how.size.height && source.columns.size() == how.size.width) {
    const Rows rows = rows_of(image, source);
    const std::uint8_t* row =
        rows.first + window.rows.begin * rows.stride + window.columns.begin * kChannels;
    for (Index y = 0; y < window.rows.size(); ++y) {
      std::copy_n(row + y * rows.stride, length, &out[y * length]);
    }
    return;
  }

  const Taps across =
      make_taps(image.width, source.columns, how.size.width, window.columns, how.interpolation);
  const Taps down =
      make_taps(image.height, source.rows, how.size.height, window.rows, how.interpolation);
  const Rows needed = rows_of(image, {down.all_inputs(), across.all_inputs()});
  if (goes_down_first(image, how.size)) {
    std::vector<std::uint8_t> between(window.rows.size() * needed.length);
    resample_down(needed, down, between.data());
    resample_across({between.data(), window.rows.size(), needed.length, needed.length}, across,
                    out.data());
  } else {
    std::vector<std::uint8_t> between(needed.count * length);
    resample_across(needed, across, between.data());
    resample_down({between.data(), needed.count, length, length}, down, out.data());
  }
}

}  // namespace lockstep::data
