#include <algorithm>
#include <set>

#include <gmock/gmock.h>

#include "lockstep/data/pack.hpp"

#include "support/shapes.hpp"
#include "support/task_recipe.hpp"
#include "support/temp_dir.hpp"

namespace lockstep::tasks::detect {
namespace {

using ::testing::ElementsAre;
using Words = std::vector<std::string>;

/// Each image has one bright rectangle on a dark ground.
class DetectorFeed : public ::testing::Test {
 protected:
  DetectorFeed() : dataset_(pack(dir_)) {}

  NamedTensors sample(const Words& overrides, Index step) const {
    const config::Recipe recipe = testing::task_recipe(yaml_, overrides);
    const auto task = make_task(recipe, {3, &dataset_});
    const auto feed = task->training_feed();
    NamedTensors tensors;
    std::vector<std::span<std::byte>> out;
    for (const data::Field& field : feed->fields_at(step)) {
      out.emplace_back((tensors[field.name] = Tensor::zeros(field.dtype, field.shape)).bytes);
    }
    feed->fill(step, 1, out);
    return tensors;
  }

  std::string yaml_ =
      "{task: detect, batch: 4, model.backbone: resnet18_vd, image.size: [96, 128]}";

 private:
  static std::filesystem::path pack(const testing::TempDir& dir) {
    testing::write_coco(dir / "coco",
                        {.train = 8, .val = 1, .most_boxes = 1, .background_every = 0});
    data::pack(dir / "coco", dir / "shards");
    return dir / "shards";
  }

  testing::TempDir dir_;
  data::Dataset dataset_;
};

/// Centre and size, in pixels.
std::array<double, 4> bright_box(const Tensor& pixels) {
  std::set<Index> rows;
  std::set<Index> columns;
  const auto values = pixels.as<std::uint8_t>();
  for (Index i = 0; i < std::ssize(values); ++i) {
    if (values[i] < 140) continue;
    rows.insert(i / 3 / pixels.shape[1]);
    columns.insert(i / 3 % pixels.shape[1]);
  }
  if (rows.empty()) return {};
  const auto middle = [](const std::set<Index>& run) {
    return static_cast<double>(*run.begin() + *run.rbegin() + 1) / 2;
  };
  return {middle(columns), middle(rows), static_cast<double>(columns.size()),
          static_cast<double>(rows.size())};
}

void expect_box_around_pixels(const NamedTensors& made) {
  const auto side = static_cast<double>(made.at("pixels").shape[0]);
  const std::array<double, 4> seen = bright_box(made.at("pixels"));
  for (std::size_t i = 0; i < seen.size(); ++i) {
    EXPECT_NEAR(made.at("boxes").as<float>()[i] * side, seen.at(i), 2);
  }
}

TEST_F(DetectorFeed, RfDetrsBoxesFollowTheirPixels) {
  yaml_ =
      "{task: detect, batch: 4, image.size: [64, 64], model: {family: rfdetr, decoder.queries: 9}}";
  std::set<Index> sides;
  for (Index step = 0; step < 40; ++step) {
    SCOPED_TRACE(step);
    const NamedTensors made =
        sample({"augment.size_steps=1", "augment.crop.probability=0.8"}, step);
    sides.insert(made.at("pixels").shape[0]);
    expect_box_around_pixels(made);
  }
  // A side of 32 has too few patches for the queries.
  EXPECT_THAT(sides, ElementsAre(64, 96));
}

TEST_F(DetectorFeed, PpYolosBoxesFollowTheirPixels) {
  std::set<Index> sides;
  for (const std::string order : {"[expand, crop, flip]", "[flip, crop, expand]"}) {
    for (Index step = 0; step < 20; ++step) {
      const NamedTensors made = sample({"augment.transforms=" + order, "augment.sizes=[64, 96]",
                                        "augment.interpolations=[linear, area, cubic, lanczos]"},
                                       step);
      SCOPED_TRACE(fmt::format("{}, step {}", order, step));
      sides.insert(made.at("pixels").shape[0]);
      expect_box_around_pixels(made);
    }
  }
  EXPECT_THAT(sides, ElementsAre(64, 96));
}

TEST_F(DetectorFeed, PpYolosMixupWeighsBoxesAsItDoesPixelsUntilItsLastEpoch) {
  const Words mixing{"augment.transforms=[mixup]", "augment.mixup.epochs=3",
                     "augment.interpolations=[nearest]"};
  for (Index step = 0; step < 6; ++step) {
    const NamedTensors mixed = sample(mixing, step);
    const std::vector<float> weights = mixed.at("weights").to_floats();
    EXPECT_GT(weights[1], 0);
    EXPECT_NEAR(weights[0] + weights[1], 1, 1e-6);
    // What the first image leaves is the second's share of a dark or a bright pixel.
    const std::vector<float> first =
        sample({"augment.transforms=[]", mixing[2]}, step).at("pixels").to_floats();
    std::vector<float> rest = mixed.at("pixels").to_floats();
    for (std::size_t i = 0; i < rest.size(); ++i) rest[i] -= weights[0] * first[i];
    EXPECT_NEAR(std::ranges::max(rest), 240 * weights[1], 1.5);
  }
  EXPECT_THAT(sample(mixing, 6).at("weights").to_floats(), ElementsAre(1, 0));
}

}  // namespace
}  // namespace lockstep::tasks::detect
