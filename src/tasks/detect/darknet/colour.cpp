#include "tasks/detect/darknet/colour.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace lockstep::tasks::darknet {
namespace {

constexpr Index kRun = 64;
constexpr float kWhite = 255;

using Plane = std::array<float, kRun>;

/// Hue is counted in sixths of a turn. No branches, so that it vectorises.
void change_run(Plane& red, Plane& green, Plane& blue, const HsvChange& change) {
  const auto turn = static_cast<float>(6 * (change.hue - std::floor(change.hue)));
  const auto saturate = static_cast<float>(change.saturation);
  const auto expose = static_cast<float>(change.value);
#pragma omp simd
  for (Index i = 0; i < kRun; ++i) {
    const auto least = [](float a, float b) { return a < b ? a : b; };
    const auto most = [](float a, float b) { return a > b ? a : b; };
    const float r = red[i];
    const float g = green[i];
    const float b = blue[i];
    const float top = most(r, most(g, b));
    const float spread = top - least(r, least(g, b));
    const float unless_red = top == g ? b - r + 2 * spread : r - g + 4 * spread;
    const float hue = (top == r ? g - b : unless_red) / most(spread, 1) + turn;
    const float value = top * expose;
    const float chroma = value * (spread / most(top, 1) * saturate);
    const auto channel = [&](float sixth) {
      const float around = hue + sixth - 6 * std::floor((hue + sixth) / 6);
      const float level = value - chroma * most(least(least(around, 4 - around), 1), 0);
      // Darknet clips only here, not the saturation or the value.
      return least(most(level, 0), kWhite) + 0.5F;
    };
    red[i] = channel(5);
    green[i] = channel(3);
    blue[i] = channel(1);
  }
}

}  // namespace

void change_colours(const data::Canvas& canvas, const data::Rectangle& part,
                    const HsvChange& change) {
  if (change.hue == 0 && change.saturation == 1 && change.value == 1) return;
  Plane red{};
  Plane green{};
  Plane blue{};
  for (Index row = part.rows.begin; row < part.rows.end; ++row) {
    for (Index column = part.columns.begin; column < part.columns.end; column += kRun) {
      std::uint8_t* pixels = &canvas.pixels[3 * (row * canvas.size.width + column)];
      const Index count = std::min(kRun, part.columns.end - column);
      for (Index i = 0; i < count; ++i) {
        red[i] = pixels[3 * i];
        green[i] = pixels[3 * i + 1];
        blue[i] = pixels[3 * i + 2];
      }
      change_run(red, green, blue, change);
      for (Index i = 0; i < count; ++i) {
        pixels[3 * i] = static_cast<std::uint8_t>(red[i]);
        pixels[3 * i + 1] = static_cast<std::uint8_t>(green[i]);
        pixels[3 * i + 2] = static_cast<std::uint8_t>(blue[i]);
      }
    }
  }
}

}  // namespace lockstep::tasks::darknet
