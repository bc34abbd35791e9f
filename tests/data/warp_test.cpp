#include "lockstep/data/image/warp.hpp"

#include <algorithm>

#include <gmock/gmock.h>

#include "lockstep/base/random.hpp"

#include "support/jpeg.hpp"

namespace lockstep::data {
namespace {

constexpr Colour kFill{1, 2, 3};
constexpr std::uint8_t kUntouched = 7;

bool holds(Range range, Index at) {
  return at >= range.begin && at < range.end;
}

/// Pixel by pixel, for a target that is `zoom` times the source.
std::vector<std::uint8_t> padded_and_enlarged(const io::Image& image, const Warp& how, Index zoom,
                                              Index side) {
  std::vector<std::uint8_t> pixels(3 * side * side, kUntouched);
  const auto [rows, columns] = how.target;
  for (Index i = 0; i < std::ssize(pixels); ++i) {
    const Index y = i / 3 / side;
    const Index x = i / 3 % side;
    if (!holds(rows, y) || !holds(columns, x)) continue;
    const Index row = how.source.rows.begin + (y - rows.begin) / zoom;
    const Index column =
        how.source.columns.begin + (how.flip ? columns.end - 1 - x : x - columns.begin) / zoom;
    if (holds({0, image.height}, row) && holds({0, image.width}, column)) {
      pixels[i] = image.pixels[3 * (row * image.width + column) + i % 3];
    } else if (how.fill) {
      pixels[i] = kFill.at(i % 3);
    }
  }
  return pixels;
}

TEST(Warp, EqualsPaddingCroppingFlippingAndResizingInTurn) {
  constexpr Index kSide = 32;
  for (Index trial = 0; trial < 200; ++trial) {
    Random random(0, trial, 0, "warp");
    const io::Image image = testing::noise_image(1 + random.below(9), 1 + random.below(9), random);
    const Index zoom = 1 + random.below(2);
    Warp how{.flip = random.chance(0.5), .filter = Filter::nearest};
    if (random.chance(0.5)) how.fill = kFill;
    for (const auto side : {&Rectangle::rows, &Rectangle::columns}) {
      const Index from = random.below(14) - 8;
      const Index to = random.below(4);
      const Index length = 1 + random.below(14);
      how.source.*side = {from, from + length};
      how.target.*side = {to, to + zoom * length};
    }
    std::vector<std::uint8_t> pixels(3 * kSide * kSide, kUntouched);
    warp(image, how, {pixels, {kSide, kSide}});
    ASSERT_EQ(pixels, padded_and_enlarged(image, how, zoom, kSide)) << "trial " << trial;
  }
}

TEST(Warp, NeverBuildsTheCanvas) {
  constexpr Index kFar = 1'000'000'000;
  const io::Image image{2, 2, std::vector<std::uint8_t>(12, 200)};
  for (const std::string& name : filter_names()) {
    std::vector<std::uint8_t> pixels(48);
    const Warp how{
        {{-kFar, kFar}, {-kFar, kFar}}, {{0, 4}, {0, 4}}, false, filter_named(name), kFill};
    // The image stands for one of kFar x kFar pixels, which is the bottom right quarter.
    const Rectangle covered = warp(image, {kFar, kFar}, how, {pixels, {4, 4}});
    EXPECT_EQ(covered.rows, (Range{2, 4}));
    EXPECT_EQ(std::ranges::count(pixels, 200), 12) << name;
    EXPECT_EQ(pixels.back(), 200);
  }
}

TEST(Warp, ReducesOnlyWhileEachOutputPixelKeepsOne) {
  const auto reduction = [](Index height, Index width) {
    return useful_reduction({{{0, height}, {0, width}}, {{0, 100}, {0, 100}}});
  };
  EXPECT_EQ(reduction(50, 50), 1);
  EXPECT_EQ(reduction(199, 5000), 1);
  EXPECT_EQ(reduction(400, 200), 2);
  EXPECT_EQ(reduction(5000, 5000), 8);
}

}  // namespace
}  // namespace lockstep::data
