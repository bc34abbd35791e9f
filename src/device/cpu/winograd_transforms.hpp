#pragma once

#include <array>

#include "lockstep/device/kernels/pack.hpp"

// A tile of the output is A' [(G g G') * (B' d B)] A, for the filter g and the pixels d around the
// tile (Lavin and Gray, 2015). The filter's gradient is G' [(A dy A') * (B' d B)] G. A scheme gives
// these matrices as functions of one line of a square: `input` is B', `filter` is G, `gradient` is
// A, `output` is A' and `taps` is G'.
namespace lockstep::device::cpu {

/// Neighbouring channels.
using Vector [[gnu::vector_size(kWide * sizeof(float))]] = float;

template <int N>
using Line = std::array<Vector, N>;

enum class Axis { down, across };

/// F(2x2, 3x3), with 16 products for every 36, from the points 0, 1, -1 and infinity. It has no
/// factor but 1/2, so its error is about that of direct sums.
struct SmallTiles {
  static constexpr int kSide = 2;
  static constexpr Index kTilesInBlock = 256;

  static Line<4> input(const Line<4>& d, Axis) {
    return {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]};
  }
  static Line<4> filter(const Line<3>& g, Axis) {
    const Vector even = g[0] + g[2];
    return {g[0], 0.5F * (even + g[1]), 0.5F * (even - g[1]), g[2]};
  }
  static Line<4> gradient(const Line<2>& y, Axis) {
    return {y[0], y[0] + y[1], y[0] - y[1], -y[1]};
  }
  // The axes group these sums differently. Either way is as good, but a change alters results.
  static Line<2> output(const Line<4>& m, Axis axis) {
    if (axis == Axis::down) return {m[0] + m[1] + m[2], m[1] - m[2] - m[3]};
    return {m[0] + (m[1] + m[2]), m[1] - (m[2] + m[3])};
  }
  static Line<3> taps(const Line<4>& s, Axis axis) {
    const Vector even = 0.5F * (s[1] + s[2]);
    const Vector first = axis == Axis::down ? s[0] + 0.5F * s[1] + 0.5F * s[2] : s[0] + even;
    return {first, 0.5F * (s[1] - s[2]), even + s[3]};
  }
};

/// F(4x4, 3x3), with 36 products for every 144, from the points 0, a, -a, b, -b and infinity. Of
/// all sixteenths, these a and b amplify the products' rounding least: under half as much as the
/// usual 1 and 2. Their powers are exact in fp32.
struct LargeTiles {
  static constexpr int kSide = 4;
  static constexpr Index kTilesInBlock = 128;

  static constexpr float kA = 0.625F;
  static constexpr float kB = 1.5F;
  static constexpr float kA2 = kA * kA;
  static constexpr float kB2 = kB * kB;
  static constexpr float kA3 = kA2 * kA;
  static constexpr float kB3 = kB2 * kB;
  // One over the product of a point's distances from the others.
  static constexpr float kScale0 = 1 / (kA2 * kB2);
  static constexpr float kScaleA = 1 / (2 * kA2 * (kA2 - kB2));
  static constexpr float kScaleB = 1 / (2 * kB2 * (kB2 - kA2));

  static Line<6> input(const Line<6>& d, Axis) {
    const Vector even_a = d[4] - kB2 * d[2];
    const Vector even_b = d[4] - kA2 * d[2];
    const Vector odd_a = kA * (d[3] - kB2 * d[1]);
    const Vector odd_b = kB * (d[3] - kA2 * d[1]);
    return {kA2 * kB2 * d[0] - (kA2 + kB2) * d[2] + d[4],
            even_a + odd_a,
            even_a - odd_a,
            even_b + odd_b,
            even_b - odd_b,
            kA2 * kB2 * d[1] - (kA2 + kB2) * d[3] + d[5]};
  }
  static Line<6> filter(const Line<3>& g, Axis) {
    const Vector even_a = g[0] + kA2 * g[2];
    const Vector even_b = g[0] + kB2 * g[2];
    return {kScale0 * g[0],
            kScaleA * (even_a + kA * g[1]),
            kScaleA * (even_a - kA * g[1]),
            kScaleB * (even_b + kB * g[1]),
            kScaleB * (even_b - kB * g[1]),
            g[2]};
  }
  static Line<6> gradient(const Line<4>& y, Axis) {
    const Vector even_a = y[0] + kA2 * y[2];
    const Vector even_b = y[0] + kB2 * y[2];
    const Vector odd_a = kA * y[1] + kA3 * y[3];
    const Vector odd_b = kB * y[1] + kB3 * y[3];
    return {y[0], even_a + odd_a, even_a - odd_a, even_b + odd_b, even_b - odd_b, y[3]};
  }
  static Line<4> output(const Line<6>& m, Axis) {
    const Vector even_a = m[1] + m[2];
    const Vector even_b = m[3] + m[4];
    const Vector odd_a = m[1] - m[2];
    const Vector odd_b = m[3] - m[4];
    return {m[0] + even_a + even_b, kA * odd_a + kB * odd_b, kA2 * even_a + kB2 * even_b,
            kA3 * odd_a + kB3 * odd_b + m[5]};
  }
  static Line<3> taps(const Line<6>& s, Axis) {
    const Vector even_a = kScaleA * (s[1] + s[2]);
    const Vector even_b = kScaleB * (s[3] + s[4]);
    return {kScale0 * s[0] + even_a + even_b,
            kA * kScaleA * (s[1] - s[2]) + kB * kScaleB * (s[3] - s[4]),
            kA2 * even_a + kB2 * even_b + s[5]};
  }
};

/// Where the elements of a square lie, in reading order, each with its channels side by side.
template <class Float, int Side>
struct Square {
  std::array<Float*, std::size_t{Side} * Side> elements;

  static Square evenly(Float* first, Index apart) {
    Square square;
    for (int i = 0; i < Side * Side; ++i) square.elements[i] = first + i * apart;
    return square;
  }
};

/// Applies `step` to a square along both axes, down first unless the square shrinks.
template <auto step, int In, int Out>
[[gnu::flatten]] void transform_square(Index channels, const Square<const float, In>& source,
                                       const Square<float, Out>& target) {
  constexpr bool kGrows = In <= Out;
  constexpr Axis kFirst = kGrows ? Axis::down : Axis::across;
  constexpr Axis kSecond = kGrows ? Axis::across : Axis::down;
  for (Index c = 0; c < channels; c += kWide) {
    std::array<Line<In>, Out> half;
#pragma GCC unroll 6
    for (int j = 0; j < In; ++j) {
      Line<In> line;
#pragma GCC unroll 6
      for (int i = 0; i < In; ++i) {
        line[i] = load<kWide>(source.elements[kGrows ? i * In + j : j * In + i] + c).items;
      }
      const Line<Out> result = step(line, kFirst);
#pragma GCC unroll 6
      for (int i = 0; i < Out; ++i) half[i][j] = result[i];
    }
#pragma GCC unroll 6
    for (int i = 0; i < Out; ++i) {
      const Line<Out> result = step(half[i], kSecond);
#pragma GCC unroll 6
      for (int j = 0; j < Out; ++j) {
        store(target.elements[kGrows ? i * Out + j : j * Out + i] + c, Pack<kWide>{result[j]});
      }
    }
  }
}

}  // namespace lockstep::device::cpu
