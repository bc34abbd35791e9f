// A lane of a vector holds four bytes of the image, which shifts and masks take apart. Nothing then
// crosses lanes, so the compiler's own vectors do on any processor, to the same result.

#include "data/image/separable.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <memory>
#include <numeric>

// NOLINTBEGIN(bugprone-signed-bitwise): sums are signed, and their shift must keep the sign.

namespace lockstep::data {
namespace {

using io::kChannels;

/// Leaves 8 bits for the pixel and 2 for sign and overshoot.
constexpr int kFractionBits = 22;
constexpr std::int32_t kUnit = 1 << kFractionBits;

#ifdef __AVX2__
constexpr Index kLanes = 8;
#else
constexpr Index kLanes = 4;
#endif
using Lanes = std::int32_t __attribute__((vector_size(4 * kLanes)));
using Words = std::uint32_t __attribute__((vector_size(4 * kLanes)));

/// Byte `kPlace` of each lane.
template <int kPlace>
Lanes byte_of(Words words) {
  return reinterpret_cast<Lanes>(words >> (8 * kPlace) & 0xFF);
}

/// A sum that began at kUnit / 2, as byte `kPlace` of each lane.
template <int kPlace>
Words as_byte(Lanes sums) {
  const Lanes black{};
  const Lanes white = black + 255;
  Lanes levels = sums >> kFractionBits;
  levels = levels < black ? black : levels;
  levels = levels > white ? white : levels;
  return reinterpret_cast<Words>(levels) << (8 * kPlace);
}

/// A channel or a byte in each.
struct Planes {
  Lanes first;
  Lanes second;
  Lanes third;
};

constexpr Lanes kHalf = Lanes{} + kUnit / 2;

/// `size` bytes of an output row, at most a vector's, from `count` rows at `source`.
[[gnu::always_inline]] inline void filter_run(const std::uint8_t* source, Index stride,
                                              std::span<const std::int32_t> weights,
                                              std::size_t size, std::uint8_t* out) {
  Planes sums{kHalf, kHalf, kHalf};
  Lanes fourth = kHalf;
  for (const std::int32_t weight : weights) {
    Words words{};
    std::memcpy(&words, source, size);
    sums.first += byte_of<0>(words) * weight;
    sums.second += byte_of<1>(words) * weight;
    sums.third += byte_of<2>(words) * weight;
    fourth += byte_of<3>(words) * weight;
    source += stride;
  }
  const Words words = as_byte<0>(sums.first) | as_byte<1>(sums.second) | as_byte<2>(sums.third) |
                      as_byte<3>(fourth);
  std::memcpy(out, &words, size);
}

void filter_down(const Rows rows, const Taps& taps, const OutputRows out) {
  constexpr Index kRun = sizeof(Words);
  const Index top = taps.all_inputs().begin;
  const std::int32_t* next_weight = taps.weights.data();
  std::uint8_t* target = out.first;
  for (const Range inputs : taps.inputs) {
    const std::uint8_t* source = rows.first + (inputs.begin - top) * rows.stride;
    const std::span weights(next_weight, inputs.size());
    if (rows.length < kRun) {
      filter_run(source, rows.stride, weights, rows.length, target);
    } else {
      for (Index at = 0; at < rows.length; at += kRun) {
        const Index run = std::min(at, rows.length - kRun);  // The last overlaps the one before.
        filter_run(source + run, rows.stride, weights, kRun, target + run);
      }
    }
    next_weight += inputs.size();
    target += out.stride;
  }
}

/// One for each lane. The last row stands in for any beyond it.
template <class Byte>
std::array<Byte*, kLanes> strip_at(const RowsOf<Byte>& rows, Index top) {
  std::array<Byte*, kLanes> strip{};
  for (Index i = 0; i < kLanes; ++i) {
    strip[i] = rows.first + std::min(top + i, rows.count - 1) * rows.stride;
  }
  return strip;
}

/// Pixels move as four bytes, but for a row's last, which has no neighbour to spill into.
template <std::size_t kBytes>
Planes load_column(const std::array<const std::uint8_t*, kLanes>& strip, Index x) {
  Words words{};
#pragma GCC unroll 8
  for (Index i = 0; i < kLanes; ++i) {
    std::uint32_t word = 0;
    std::memcpy(&word, strip[i] + x * kChannels, kBytes);
    words[i] = word;
  }
  return {byte_of<0>(words), byte_of<1>(words), byte_of<2>(words)};
}

template <std::size_t kBytes>
void store_column(const Words& words, const std::array<std::uint8_t*, kLanes>& strip, Index x) {
#pragma GCC unroll 8
  for (Index i = 0; i < kLanes; ++i) {
    std::memcpy(strip[i] + x * kChannels, reinterpret_cast<const std::uint8_t*>(&words) + 4 * i,
                kBytes);
  }
}

/// Takes a strip of rows at a time, a row in each lane.
void filter_across(const Rows rows, const Taps& taps, bool mirrored, const OutputRows out) {
  const Index left = taps.all_inputs().begin;
  const Index width = rows.length / kChannels;
  const Index last = std::ssize(taps.inputs) - 1;
  const auto columns = std::make_unique_for_overwrite<Planes[]>(width);
  const auto results = std::make_unique_for_overwrite<Words[]>(last + 1);
  for (Index top = 0; top < rows.count; top += kLanes) {
    const auto sources = strip_at(rows, top);
    for (Index x = 0; x < width - 1; ++x) columns[x] = load_column<4>(sources, x);
    columns[width - 1] = load_column<kChannels>(sources, width - 1);

    const std::int32_t* weight = taps.weights.data();
    Index place = mirrored ? last : 0;
    for (const Range inputs : taps.inputs) {
      Planes sums{kHalf, kHalf, kHalf};
      for (Index x = inputs.begin - left; x < inputs.end - left; ++x, ++weight) {
        sums.first += columns[x].first * *weight;
        sums.second += columns[x].second * *weight;
        sums.third += columns[x].third * *weight;
      }
      results[place] = as_byte<0>(sums.first) | as_byte<1>(sums.second) | as_byte<2>(sums.third);
      place += mirrored ? -1 : 1;
    }

    const auto targets = strip_at(out, top);
    for (Index x = 0; x < last; ++x) store_column<4>(results[x], targets, x);
    store_column<kChannels>(results[last], targets, last);
  }
}

}  // namespace

void Taps::add(Index first_input, std::span<const double> exact) {
  const double total = std::accumulate(exact.begin(), exact.end(), 0.0);
  for (const double weight : exact) {
    const double scaled = weight / total * kUnit;
    weights.push_back(static_cast<std::int32_t>(scaled + std::copysign(0.5, scaled)));
  }
  inputs.push_back({first_input, first_input + std::ssize(exact)});
}

Rows rows_of(const io::Image& image, const Rectangle& part) {
  return {&image.pixels[(part.rows.begin * image.width + part.columns.begin) * kChannels],
          part.rows.size(), part.columns.size() * kChannels, image.width * kChannels};
}

Rows rows_of(const io::ImagePart& image, const Rectangle& part) {
  return rows_of(image.held, {{part.rows.begin - image.top, part.rows.end - image.top},
                              {part.columns.begin - image.left, part.columns.end - image.left}});
}

void Separable::apply(const Rows& rows, const OutputRows& out) const {
  const Index count = down_first ? out.count : rows.count;
  const Index length = down_first ? rows.length : out.length;
  const auto between = std::make_unique_for_overwrite<std::uint8_t[]>(count * length);
  if (down_first) {
    filter_down(rows, down, {between.get(), count, length, length});
    filter_across({between.get(), count, length, length}, across, mirrored, out);
  } else {
    filter_across(rows, across, mirrored, {between.get(), count, length, length});
    filter_down({between.get(), count, length, length}, down, out);
  }
}

}  // namespace lockstep::data

// NOLINTEND(bugprone-signed-bitwise)
