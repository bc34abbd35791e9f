#include "lockstep/tasks/tiles.hpp"

#include <algorithm>
#include <random>

#include <gmock/gmock.h>

namespace lockstep::tasks {
namespace {

using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::Pointwise;
using ::testing::SizeIs;
using InViews = std::vector<std::vector<PredictedItem>>;

/// What a detector finds in each view if it sees whatever shows there, with edges that are up to
/// `error` off. In the whole image it sees only objects with a side from `least_in_whole`.
InViews seen_in_views(data::ImageSize image, const Tiling& tiling,
                      const std::vector<PredictedItem>& objects, float least_in_whole,
                      float error = 0) {
  std::mt19937 random(objects.size());
  std::uniform_real_distribution<float> off(-error, error);
  InViews found;
  for (const auto& [rows, columns] : views_of(image, tiling)) {
    const bool is_whole = rows.size() == image.height && columns.size() == image.width;
    std::vector<PredictedItem>& items = found.emplace_back();
    for (PredictedItem item : objects) {
      auto& box = item.box;
      if (is_whole && std::max(box[2] - box[0], box[3] - box[1]) < least_in_whole) continue;
      for (std::size_t i = 0; i < box.size(); ++i) {
        const Range span = i % 2 == 0 ? columns : rows;
        box[i] = std::clamp<float>(box[i] + off(random) - span.begin, 0, span.size());
      }
      if (box[2] > box[0] && box[3] > box[1]) items.push_back(item);
    }
  }
  return found;
}

TEST(Tiles, CoverAnImageWithTheOverlapThatIsAsked) {
  for (Index length = 101; length < 700; ++length) {
    std::vector<data::Rectangle> views = views_of({40, length}, {100, 0.3});
    EXPECT_EQ(views.back().columns, (Range{0, length}));
    views.pop_back();
    EXPECT_EQ(views.front().columns.begin, 0);
    EXPECT_EQ(views.back().columns.end, length);
    EXPECT_LT(100 + 70 * (std::ssize(views) - 2), length) << "a tile could be spared";
    for (std::size_t i = 1; i < views.size(); ++i) {
      ASSERT_EQ(views[i].rows, (Range{0, 40}));
      ASSERT_EQ(views[i].columns.size(), 100);
      ASSERT_GE(views[i - 1].columns.end - views[i].columns.begin, 30);
    }
  }
  EXPECT_THAT(views_of({100, 60}, {100}), SizeIs(1));
}

TEST(Tiles, CountEachObjectOnceWhereverTheSeamsFall) {
  constexpr data::ImageSize kImage{900, 1100};
  constexpr float kError = 1;
  for (unsigned seed = 0; seed < 60; ++seed) {
    std::mt19937 random(seed);
    const auto between = [&](float least, float most) {
      return std::uniform_real_distribution<float>(least, most)(random);
    };
    // One in each cell of a grid, from much less than the overlap to more than two tiles.
    const float cell = between(40, 440);
    std::vector<PredictedItem> objects;
    for (int row = 0; (row + 1) * cell < kImage.height; ++row) {
      for (int column = 0; (column + 1) * cell < kImage.width; ++column) {
        const float top = row * cell;
        const float left = column * cell;
        const float x = left + between(3, cell / 3);
        const float y = top + between(3, cell / 3);
        objects.push_back({0,
                           between(0.3F, 1),
                           {x, y, between(x + 20, left + cell), between(y + 20, top + cell)}});
      }
    }
    const Tiling tiling{160 + seed};
    const float least_in_whole = seed % 2 == 0 ? 100 : 1e9F;
    const auto merged =
        merge_views(kImage, tiling, seen_in_views(kImage, tiling, objects, least_in_whole, kError));
    ASSERT_EQ(merged.size(), objects.size()) << seed;
    for (const PredictedItem& object : objects) {
      const auto found = std::ranges::find(merged, object.score, &PredictedItem::score);
      ASSERT_NE(found, merged.end()) << seed;
      EXPECT_THAT(found->box, Pointwise(FloatNear(kError + 1e-3F), object.box)) << seed;
    }
  }
}

TEST(Tiles, KeepApartWhatOneTileTellsApart) {
  // All lie where the two tiles overlap. The first two would suppress each other.
  const std::vector<PredictedItem> objects{
      {0, 0.9F, {160, 50, 190, 80}}, {0, 0.8F, {162, 52, 192, 82}}, {1, 0.7F, {160, 50, 190, 80}}};
  const auto merged = merge_views({200, 350}, {200}, seen_in_views({200, 350}, {200}, objects, 0));
  ASSERT_THAT(merged, SizeIs(3));
  for (std::size_t i = 0; i < merged.size(); ++i) EXPECT_EQ(merged[i].box, objects[i].box);
}

TEST(Tiles, BelieveTheBetterPlacedOneOnHowManyThereAre) {
  const PredictedItem first{0, 0.9F, {175, 50, 195, 80}};
  const PredictedItem second{0, 0.5F, {175, 56, 195, 86}};
  InViews found = seen_in_views({200, 350}, {200}, {first, second}, 1e9F);
  InViews near_seam_sees_one = found;
  near_seam_sees_one[0].pop_back();
  EXPECT_THAT(merge_views({200, 350}, {200}, near_seam_sees_one), SizeIs(2));
  found[1].pop_back();
  EXPECT_THAT(merge_views({200, 350}, {200}, found), SizeIs(1));
}

TEST(Tiles, DropASliverThatIsTakenForAnotherClass) {
  const InViews found{{{1, 0.9F, {190, 50, 200, 80}}}, {{0, 0.6F, {40, 50, 80, 80}}}, {}};
  const auto merged = merge_views({200, 350}, {200}, found);
  ASSERT_THAT(merged, SizeIs(1));
  EXPECT_EQ(merged[0].label, 0);
  EXPECT_THAT(merged[0].box, ElementsAre(190, 50, 230, 80));
}

TEST(Tiles, JoinASlantedLineOfTextButNotItsNeighbour) {
  // Lines that fall by a fifth, from x = 50 to x = 300. The tiles share 150 to 200.
  const auto piece = [](double top, double left, double right, double origin) {
    const auto at = [&](double x, double down) {
      return data::Point{x - origin, top + x / 5 + down};
    };
    return PredictedItem{.score = 0.9F,
                         .polygon = {at(left, 0), at(right, 0), at(right, 12), at(left, 12)}};
  };
  const InViews found{{piece(20, 50, 200, 0), piece(36, 50, 200, 0)},
                      {piece(36, 150, 300, 150), piece(20, 150, 300, 150)},
                      {}};
  const auto merged = merge_views({200, 350}, {200}, found);
  ASSERT_THAT(merged, SizeIs(2));
  for (std::size_t line = 0; line < merged.size(); ++line) {
    const PredictedItem expected = piece(line == 0 ? 20 : 36, 50, 300, 0);
    ASSERT_THAT(merged[line].polygon, SizeIs(4));
    for (std::size_t i = 0; i < 4; ++i) {
      EXPECT_NEAR(merged[line].polygon[i].x, expected.polygon[i].x, 3);
      EXPECT_NEAR(merged[line].polygon[i].y, expected.polygon[i].y, 1);
    }
  }
}

}  // namespace
}  // namespace lockstep::tasks
