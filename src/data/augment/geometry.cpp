#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "data/augment/pillow.hpp"

namespace lockstep::data::pillow {
namespace {

using io::kChannels;

double interpolate(const std::array<double, 2>& v, double t) {
  return v[0] + (v[1] - v[0]) * t;
}

/// Between v[1] and v[2]. This is not the cubic that Pillow resizes with: its a is -1.
double interpolate(const std::array<double, 4>& v, double t) {
  const double square = 2 * (v[0] - v[1]) + v[2] - v[3];
  const double cube = -v[0] + v[1] - v[2] + v[3];
  return v[1] + t * (v[2] - v[0] + t * (square + t * cube));
}

/// The pixels around a coordinate, with the edge repeated.
template <int kTaps>
struct Neighbours {
  std::array<Index, kTaps> places{};
  double fraction = 0;

  Neighbours(double coordinate, Index extent) {
    const double before = std::floor(coordinate - 0.5);
    fraction = coordinate - 0.5 - before;
    const Index first = static_cast<Index>(before) + 1 - kTaps / 2;
    for (int i = 0; i < kTaps; ++i) places[i] = std::clamp<Index>(first + i, 0, extent - 1);
  }
};

template <int kTaps>
void sample(const io::Image& image, double x, double y, std::uint8_t* pixel) {
  if (x < 0 || x >= static_cast<double>(image.width)) return;
  if (y < 0 || y >= static_cast<double>(image.height)) return;
  const Neighbours<kTaps> columns(x, image.width);
  const Neighbours<kTaps> rows(y, image.height);
  for (Index c = 0; c < kChannels; ++c) {
    std::array<double, kTaps> down{};
    for (int i = 0; i < kTaps; ++i) {
      const std::uint8_t* row = &image.pixels[rows.places[i] * image.width * kChannels + c];
      std::array<double, kTaps> across{};
      for (int j = 0; j < kTaps; ++j) across[j] = row[columns.places[j] * kChannels];
      down[i] = interpolate(across, columns.fraction);
    }
    pixel[c] = static_cast<std::uint8_t>(std::clamp(interpolate(down, rows.fraction), 0.0, 255.0));
  }
}

template <int kTaps>
void transform_smoothly(const io::Image& image, const Affine& m, std::uint8_t* out) {
  for (Index row = 0; row < image.height; ++row) {
    for (Index column = 0; column < image.width; ++column, out += kChannels) {
      const double x = static_cast<double>(column) + 0.5;
      const double y = static_cast<double>(row) + 0.5;
      sample<kTaps>(image, m[0] * x + m[1] * y + m[2], m[3] * x + m[4] * y + m[5], out);
    }
  }
}

/// In fixed point, which decides the pixels near a boundary.
void transform_by_nearest(const io::Image& image, const Affine& m, std::uint8_t* out) {
  constexpr Index kOne = 65536;
  const auto fixed = [](double value) {
    return static_cast<Index>(std::floor(value * kOne + 0.5));
  };
  const std::array<Index, 6> f{fixed(m[0]), fixed(m[1]), fixed(m[2] + m[0] / 2 + m[1] / 2),
                               fixed(m[3]), fixed(m[4]), fixed(m[5] + m[3] / 2 + m[4] / 2)};
  for (Index row = 0; row < image.height; ++row) {
    for (Index column = 0; column < image.width; ++column, out += kChannels) {
      const Index x = f[0] * column + f[1] * row + f[2];
      const Index y = f[3] * column + f[4] * row + f[5];
      if (x < 0 || x / kOne >= image.width || y < 0 || y / kOne >= image.height) continue;
      std::copy_n(&image.pixels[(y / kOne * image.width + x / kOne) * kChannels], kChannels, out);
    }
  }
}

}  // namespace

Affine about_centre(Affine linear, const io::Image& image) {
  const double x = static_cast<double>(image.width) / 2;
  const double y = static_cast<double>(image.height) / 2;
  linear[2] = x - (linear[0] * x + linear[1] * y);
  linear[5] = y - (linear[3] * x + linear[4] * y);
  return linear;
}

void transform(io::Image& image, const Affine& map, Filter filter, Fill fill) {
  std::vector<std::uint8_t> out(image.pixels.size());
  for (std::size_t i = 0; i < out.size(); i += kChannels) std::ranges::copy(fill, &out[i]);
  if (filter == Filter::nearest) transform_by_nearest(image, map, out.data());
  if (filter == Filter::bilinear) transform_smoothly<2>(image, map, out.data());
  if (filter == Filter::bicubic) transform_smoothly<4>(image, map, out.data());
  image.pixels = std::move(out);
}

void rotate(io::Image& image, double degrees, Filter filter, Fill fill) {
  const double angle = (degrees - 360 * std::floor(degrees / 360)) * (std::numbers::pi / 180);
  // Pillow keeps 15 decimals, so that right angles are exact.
  const auto rounded = [](long double value) {
    return static_cast<double>(std::round(value * 1e15L)) / 1e15;
  };
  const double cosine = rounded(std::cos(angle));
  const double sine = rounded(std::sin(angle));
  transform(image, about_centre({cosine, -sine, 0, sine, cosine, 0}, image), filter, fill);
}

}  // namespace lockstep::data::pillow
