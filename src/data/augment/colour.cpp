// Where float and double are mixed here, Pillow's rounding depends on it.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "data/augment/pillow.hpp"

namespace lockstep::data::pillow {
namespace {

using io::kChannels;
constexpr int kLevels = 256;

using Histogram = std::array<Index, kLevels>;
using Table = std::array<std::uint8_t, kLevels>;

template <class Number>
std::uint8_t clipped(Number value) {
  return static_cast<std::uint8_t>(std::clamp<Number>(value, 0, 255));
}

/// Calls `function` on the levels in rising order.
template <class Function>
Table tabulate(Function function) {
  Table table{};
  for (int level = 0; level < kLevels; ++level) table[level] = clipped(function(level));
  return table;
}

template <class Function>
void map_values(io::Image& image, Function function) {
  const Table table = tabulate(function);
  for (std::uint8_t& value : image.pixels) value = table[value];
}

/// `make_table` gets the histogram and its first and last levels, unless those are the same.
template <class MakeTable>
void map_each_channel(io::Image& image, MakeTable make_table) {
  const Index size = std::ssize(image.pixels);
  for (Index channel = 0; channel < kChannels; ++channel) {
    Histogram counts{};
    for (Index i = channel; i < size; i += kChannels) ++counts[image.pixels[i]];
    int low = 0;
    int high = kLevels - 1;
    while (low < high && counts[low] == 0) ++low;
    while (low < high && counts[high] == 0) --high;
    if (low == high) continue;
    const Table table = make_table(counts, low, high);
    for (Index i = channel; i < size; i += kChannels) image.pixels[i] = table[image.pixels[i]];
  }
}

int grey_of(const std::uint8_t* pixel) {
  return (pixel[0] * 19595 + pixel[1] * 38470 + pixel[2] * 7471 + 0x8000) / 0x10000;
}

std::uint8_t blend(int base, int value, double factor) {
  return clipped(static_cast<float>(base) +
                 static_cast<float>(factor) * static_cast<float>(value - base));
}

void to_hsv(std::uint8_t* pixel) {
  const int red = pixel[0];
  const int green = pixel[1];
  const int blue = pixel[2];
  const int most = std::max({red, green, blue});
  const auto range = static_cast<float>(most - std::min({red, green, blue}));
  pixel[0] = pixel[1] = 0;
  pixel[2] = static_cast<std::uint8_t>(most);
  if (range == 0) return;
  const auto lack = [&](int value) -> double { return static_cast<float>(most - value) / range; };
  double sixths = 4 + lack(green) - lack(red);
  if (green == most) sixths = 2 + lack(red) - lack(blue);
  if (red == most) sixths = lack(blue) - lack(green);
  const double turns = static_cast<float>(sixths) / 6.0 + 1;
  pixel[0] = clipped(static_cast<float>(turns - std::floor(turns)) * 255.0);
  pixel[1] = clipped(range / static_cast<float>(most) * 255.0);
}

void to_rgb(std::uint8_t* pixel) {
  const double sixths = pixel[0] * 6.0 / 255;
  const auto sector = static_cast<int>(sixths);
  const auto within = static_cast<float>(sixths - sector);
  const auto saturation = static_cast<float>(pixel[1] / 255.0);
  const std::uint8_t most = pixel[2];
  const auto less = [&](double share) { return clipped(std::round(most * (1 - share))); };
  const std::uint8_t least = less(saturation);
  const std::uint8_t falling = less(saturation * within);
  const std::uint8_t rising = less(saturation * (1.0 - within));
  // Red's course around the circle; green and blue follow it a third of a turn apart.
  const std::array course{most, falling, least, least, rising, most};
  pixel[0] = course[sector % 6];
  pixel[1] = course[(sector + 4) % 6];
  pixel[2] = course[(sector + 2) % 6];
}

}  // namespace

void invert(io::Image& image) {
  solarize(image, 0);
}

void solarize(io::Image& image, double threshold) {
  map_values(image, [=](int level) { return level < threshold ? level : 255 - level; });
}

void lift_shadows(io::Image& image, int amount) {
  map_values(image, [=](int level) { return level < kLevels / 2 ? level + amount : level; });
}

void posterize(io::Image& image, int bits) {
  const auto step = static_cast<int>(std::ldexp(kLevels, -bits));
  map_values(image, [=](int level) { return level - level % step; });
}

void equalize(io::Image& image) {
  map_each_channel(image, [&](const Histogram& counts, int /*low*/, int high) {
    const Index step = (image.height * image.width - counts[high]) / 255;
    Histogram below{};
    std::exclusive_scan(counts.begin(), counts.end(), below.begin(), step / 2);
    return tabulate([&](int level) { return step == 0 ? level : below[level] / step; });
  });
}

void autocontrast(io::Image& image) {
  map_each_channel(image, [](const Histogram& /*counts*/, int low, int high) {
    const double scale = 255.0 / (high - low);
    return tabulate([&](int level) { return level * scale - low * scale; });
  });
}

void scale_brightness(io::Image& image, double factor) {
  map_values(image, [=](int level) { return blend(0, level, factor); });
}

void scale_contrast(io::Image& image, double factor) {
  const Index count = image.height * image.width;
  Index sum = 0;
  for (Index i = 0; i < count; ++i) sum += grey_of(&image.pixels[i * kChannels]);
  const auto mean = static_cast<int>((2 * sum + count) / (2 * count));
  map_values(image, [=](int level) { return blend(mean, level, factor); });
}

void scale_saturation(io::Image& image, double factor) {
  for (Index i = 0; i < std::ssize(image.pixels); i += kChannels) {
    std::uint8_t* pixel = &image.pixels[i];
    const int grey = grey_of(pixel);
    for (Index c = 0; c < kChannels; ++c) pixel[c] = blend(grey, pixel[c], factor);
  }
}

void scale_sharpness(io::Image& image, double factor) {
  const std::vector<std::uint8_t> before = image.pixels;
  const Index line = image.width * kChannels;
  // The smoothed copy weighs a pixel 5 and its neighbours 1, and leaves the border as it is.
  for (Index y = 1; y + 1 < image.height; ++y) {
    for (Index i = y * line + kChannels; i < (y + 1) * line - kChannels; ++i) {
      int sum = 4 * before[i];
      for (const Index at : {i - line, i, i + line}) {
        sum += before[at - kChannels] + before[at] + before[at + kChannels];
      }
      image.pixels[i] = blend((sum + 6) / 13, before[i], factor);
    }
  }
}

void turn_hue(io::Image& image, double share) {
  const auto turn = static_cast<int>(share * 255);
  for (Index i = 0; i < std::ssize(image.pixels); i += kChannels) {
    std::uint8_t* pixel = &image.pixels[i];
    to_hsv(pixel);
    pixel[0] = static_cast<std::uint8_t>(pixel[0] + turn);
    to_rgb(pixel);
  }
}

}  // namespace lockstep::data::pillow
