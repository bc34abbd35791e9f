#include "tasks/detect/darknet/colour.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

namespace lockstep::tasks::darknet {
namespace {

constexpr Index kRun = 64;
constexpr float kWhite = 255;

/// A pixel in each, red lowest.
using Run = std::array<std::int32_t, kRun>;

/// Hue is counted in sixths of a turn. No branches, so that it vectorises.
void change_run(Run& run, const HsvChange& change) {
  const auto turn = static_cast<float>(6 * (change.hue - std::floor(change.hue)));
  const auto saturate = static_cast<float>(change.saturation);
  const auto expose = static_cast<float>(change.value);
#pragma omp simd
  for (Index i = 0; i < kRun; ++i) {
    const auto least = [](float a, float b) { return a < b ? a : b; };
    const auto most = [](float a, float b) { return a > b ? a : b; };
    const auto byte = [word = static_cast<std::uint32_t>(run[i])](unsigned shift) {
      return static_cast<float>(static_cast<std::int32_t>(word >> shift & 0xFFU));
    };
    const float r = byte(0);
    const float g = byte(8);
    const float b = byte(16);
    const float top = most(r, most(g, b));
    const float spread = top - least(r, least(g, b));
    const float unless_red = top == g ? b - r + 2 * spread : r - g + 4 * spread;
    const float hue = (top == r ? g - b : unless_red) / most(spread, 1) + turn;
    const float value = top * expose;
    const float chroma = value * (spread / most(top, 1) * saturate);
    const auto channel = [&](float sixth) {
      const float turned = hue + sixth;
      const float once = turned < 6 ? turned : turned - 6;
      const float around = once < 6 ? once : once - 6;
      const float level = value - chroma * most(least(least(around, 4 - around), 1), 0);
      // Darknet clips only here, not the saturation or the value.
      return static_cast<std::int32_t>(least(most(level + 0.5F, 0), kWhite));
    };
    run[i] = channel(5) + 0x100 * channel(3) + 0x10000 * channel(1);
  }
}

}  // namespace

void change_colours(const data::Canvas& canvas, const data::Rectangle& part,
                    const HsvChange& change) {
  if (change.hue == 0 && change.saturation == 1 && change.value == 1) return;
  Run run{};
  for (Index row = part.rows.begin; row < part.rows.end; ++row) {
    for (Index column = part.columns.begin; column < part.columns.end; column += kRun) {
      std::uint8_t* pixels = &canvas.pixels[3 * (row * canvas.size.width + column)];
      // Pixels move as four bytes, but for the last, which must leave its neighbour alone.
      const Index last = std::min(kRun, part.columns.end - column) - 1;
      for (Index i = 0; i < last; ++i) std::memcpy(&run[i], pixels + 3 * i, 4);
      std::memcpy(&run[last], pixels + 3 * last, 3);
      change_run(run, change);
      for (Index i = 0; i < last; ++i) std::memcpy(pixels + 3 * i, &run[i], 4);
      std::memcpy(pixels + 3 * last, &run[last], 3);
    }
  }
}

}  // namespace lockstep::tasks::darknet
