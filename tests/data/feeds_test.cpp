#include <array>
#include <bit>
#include <set>

#include <gmock/gmock.h>

#include "lockstep/base/error.hpp"
#include "lockstep/data/image_feeds.hpp"
#include "lockstep/data/loader/loader.hpp"
#include "lockstep/data/pack.hpp"

#include "support/datasets.hpp"
#include "support/temp_dir.hpp"
#include "support/throws.hpp"

namespace lockstep::data {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using testing::throws_with;

std::vector<std::uint8_t> resampled(const io::Image& image, const Resampling& how, Index pixels) {
  std::vector<std::uint8_t> out(pixels * io::kChannels);
  resample(image, how, out);
  return out;
}

TEST(Resample, ShrinkingAveragesAndEnlargingInterpolates) {
  const io::Image ramp{1, 2, {0, 0, 0, 100, 200, 40}};
  EXPECT_THAT(resampled(ramp, {{1, 1}}, 1), ElementsAre(50, 100, 20));
  EXPECT_THAT(resampled(ramp, {{1, 4}, Interpolation::bilinear}, 4),
              ElementsAre(0, 0, 0, 25, 50, 10, 75, 150, 30, 100, 200, 40));
  EXPECT_THAT(resampled(ramp, {{1, 4}, Interpolation::bilinear, {}, {{{0, 1}, {2, 3}}}}, 1),
              ElementsAre(75, 150, 30));
  EXPECT_THAT(resampled(ramp, {{1, 1}, Interpolation::bicubic, {{{0, 1}, {1, 2}}}}, 1),
              ElementsAre(100, 200, 40));
  EXPECT_THROW(resampled(ramp, {{1, 1}, Interpolation::bicubic, {{{0, 1}, {1, 3}}}}, 1), Failure);
  EXPECT_THROW(resampled(ramp, {{2, 2}}, 3), Failure);
}

TEST(Augmentation, NothingIsDrawnUnlessAskedFor) {
  const DeviceAugmentation augmentation = draw_device_augmentation({.size = {8, 8}}, 1, 2, 3);
  EXPECT_THAT((std::bit_cast<std::array<std::int32_t, kAugmentationLength>>(augmentation)),
              Each(0));
}

TEST(Augmentation, ViewsHaveTheirRatesAndStayInBounds) {
  const TrainingOptions options{.size = {64, 32},
                                .pad = 2,
                                .flip_probability = 0.25,
                                .erase_probability = 0.5,
                                .erase_aspect = {2, 4}};
  std::set<std::pair<int, int>> shifts;
  int flipped = 0;
  int erased = 0;
  for (int i = 0; i < 4000; ++i) {
    const DeviceAugmentation augmentation = draw_device_augmentation(options, 0, i / 64, i % 64);
    shifts.emplace(augmentation.shift_y, augmentation.shift_x);
    flipped += augmentation.flip;
    erased += augmentation.erase_height > 0 ? 1 : 0;
    ASSERT_LE(augmentation.erase_top + augmentation.erase_height, 64);
    ASSERT_LE(augmentation.erase_left + augmentation.erase_width, 32);
    ASSERT_GE(augmentation.erase_height, 1.7 * augmentation.erase_width);
    ASSERT_LE(augmentation.erase_height * augmentation.erase_width, 0.36 * 64 * 32);
  }
  EXPECT_EQ(shifts.size(), 25);
  EXPECT_EQ(*shifts.begin(), std::pair(-2, -2));
  EXPECT_NEAR(flipped, 1000, 100);
  EXPECT_NEAR(erased, 2000, 120);
}

TEST(Augmentation, ACropThatNeverFitsFallsBackToTheCentre) {
  const Rectangle wide = draw_crop({.crop_scale = {0.9, 1}}, {30, 400}, 0, 0, 0);
  EXPECT_EQ(wide.rows, (Range{0, 30}));
  EXPECT_EQ(wide.columns, (Range{180, 220}));
  const Rectangle tall = draw_crop({.crop_scale = {0.9, 1}}, {400, 30}, 0, 0, 0);
  EXPECT_EQ(tall.rows, wide.columns);
  EXPECT_EQ(tall.columns, wide.rows);
}

TEST(Augmentation, SenselessOptionsAreRefused) {
  const auto checking = [](const TrainingOptions& options) { return [=] { check(options); }; };
  EXPECT_THAT(checking({.size = {0, 8}}), throws_with<BadInput>("[0, 8]"));
  EXPECT_THAT(checking({.size = {8, 8}, .pad = -1}), throws_with<BadInput>("padding"));
  EXPECT_THAT(checking({.size = {8, 8}, .flip_probability = 50}),
              throws_with<BadInput>("flipping"));
  EXPECT_THAT(checking({.size = {8, 8}, .crop_scale = {1, 0.5}}),
              throws_with<BadInput>("[1, 0.5]"));
}

class Feeds : public ::testing::Test {
 public:
  testing::TempDir folder;
  Dataset dataset{find_or_pack(testing::write_market(folder / "market"), folder / "cache")};
  const Split& train = dataset.split("train");
};

std::vector<std::uint8_t> pixels_at(const NamedTensors& batch, Index row) {
  const Tensor& tensor = batch.at("pixels");
  const Index size = std::ssize(tensor.bytes) / tensor.shape[0];
  const auto pixels = tensor.as<std::uint8_t>().subspan(row * size, size);
  return {pixels.begin(), pixels.end()};
}

TEST_F(Feeds, TrainingGivesTheSamplersImagesWithTheirLabels) {
  const TrainingFeed feed(train, permutation_sampler(48, 6, 9), {.size = {32, 16}}, 9);
  const NamedTensors batch = Loader(feed, {0, 6}, {11, 12}, 2).next();
  EXPECT_EQ(batch.at("pixels").shape, (Shape{6, 32, 16, 3}));
  EXPECT_EQ(batch.at("augmentations").shape, (Shape{6, 8}));
  for (Index position = 0; position < 6; ++position) {
    const Index sample = permutation_sampler(48, 6, 9)->sample(11, position);
    EXPECT_EQ(pixels_at(batch, position), train.image(sample).pixels);
    EXPECT_EQ(batch.at("labels").as<std::int32_t>()[position], train.column("label")[sample]);
  }
}

TEST_F(Feeds, RanksThreadsAndResumingChangeNoByte) {
  const auto make_feed = [&](std::uint64_t seed) {
    return TrainingFeed(train,
                        identity_sampler(train.column("label"), 12, 4, IdentityOrder::naive, 1),
                        {.size = {19, 11},
                         .auto_probability = 0.5,
                         .resized_crop = true,
                         .pad = 2,
                         .flip_probability = 0.5,
                         .jitter_probability = 0.5,
                         .jitter = {0.1, 0.1, 0.1, 0.1},
                         .affine = true,
                         .mix_probability = 0.5,
                         .erase_probability = 0.5,
                         .patch_probability = 0.5},
                        seed);
  };
  const TrainingFeed feed = make_feed(1);
  Loader alone(feed, {0, 12}, {0, 40}, 1);
  for (Index step = 0; step < 40; ++step) {
    const Index ranks = 2 + step % 4;
    std::map<std::string, std::vector<std::byte>> joined;
    for (Index rank = 0; rank < ranks; ++rank) {
      const TrainingFeed fresh = make_feed(1);
      Loader loader(fresh, even_part(12, ranks, rank), {step, 40}, 3);
      for (const auto& [name, tensor] : loader.next()) {
        joined[name].insert(joined[name].end(), tensor.bytes.begin(), tensor.bytes.end());
      }
    }
    for (const auto& [name, tensor] : alone.next()) ASSERT_EQ(tensor.bytes, joined[name]) << name;
  }

  const NamedTensors first = Loader(feed, {0, 12}, {0, 1}, 1).next();
  const NamedTensors reseeded = Loader(make_feed(2), {0, 12}, {0, 1}, 1).next();
  EXPECT_NE(first.at("pixels"), reseeded.at("pixels"));
  EXPECT_NE(first.at("augmentations"), reseeded.at("augmentations"));
}

TEST_F(Feeds, ACropMayBeDrawnFromAStretchedImage) {
  const TrainingOptions options{.size = {8, 8}, .resized_crop = true, .crop_from = {{20, 30}}};
  const TrainingFeed feed(train, permutation_sampler(1, 1, 0), options, 5);
  const io::Image stretched{20, 30, resampled(train.image(0), {{20, 30}}, 600)};
  const Resampling crop{.size = {8, 8}, .source = draw_crop(options, {20, 30}, 5, 0, 0)};
  EXPECT_EQ(pixels_at(Loader(feed, {0, 1}, {0, 1}, 1).next(), 0), resampled(stretched, crop, 64));
  EXPECT_THROW(EvaluationFeed(train, 1, {.size = {8, 8}, .crop_from = {{7, 9}}}), BadInput);
}

TEST_F(Feeds, EvaluationGoesInOrderAndRepeatsTheLastSample) {
  const EvaluationFeed feed(train, 5, {.size = {32, 16}});
  const NamedTensors batch = Loader(feed, {1, 5}, {9, 10}, 1).next();
  for (Index row = 0; row < 4; ++row) {
    EXPECT_EQ(pixels_at(batch, row), train.image(row == 0 ? 46 : 47).pixels);
  }
  EXPECT_THAT(batch.at("augmentations").to_floats(), Each(0));
}

TEST_F(Feeds, ACropFractionTakesTheCentre) {
  const EvaluationFeed feed(train, 1, {.size = {8, 8}, .crop_fraction = 0.5});
  const Resampling centre{.size = {32, 16}, .window = {{{12, 20}, {4, 12}}}};
  EXPECT_EQ(pixels_at(Loader(feed, {0, 1}, {3, 4}, 1).next(), 0),
            resampled(train.image(3), centre, 64));
  EXPECT_THROW(EvaluationFeed(train, 1, {.size = {8, 8}, .crop_fraction = 1.5}), BadInput);
}

TEST(Noise, GroupsLabelsAndVariesPixels) {
  const NoiseFeed feed({5, 3}, 3, 2, 0);
  const NamedTensors batch = Loader(feed, {0, 6}, {0, 1}, 1).next();
  const std::vector<float> labels = batch.at("labels").to_floats();
  EXPECT_THAT(labels, ::testing::UnorderedElementsAre(0, 0, 1, 1, 2, 2));
  EXPECT_EQ(labels[2], labels[3]);
  EXPECT_NE(pixels_at(batch, 0), pixels_at(batch, 1));
}

}  // namespace
}  // namespace lockstep::data
