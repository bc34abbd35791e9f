#include <algorithm>
#include <set>

#include <gmock/gmock.h>

#include "lockstep/base/random.hpp"
#include "lockstep/data/noise.hpp"
#include "lockstep/io/image_encoding.hpp"
#include "lockstep/io/lettering.hpp"
#include "lockstep/tasks/examples.hpp"
#include "lockstep/tasks/pictures/drawings.hpp"

#include "tasks/images.hpp"
#include "tasks/pictures/samples.hpp"

namespace lockstep::tasks::pictures {
namespace {

io::Image noise(Index height, Index width) {
  io::Image image{height, width, std::vector<std::uint8_t>(height * width * io::kChannels)};
  Random random(0, height, width, "picture");
  data::fill_with_noise(image.pixels, random);
  return image;
}

struct OneImage final : Images {
  Index size() const override { return 1; }
  io::Image image(Index /*index*/, Index /*reduction*/) const override { return noise(9, 7); }
  data::ImageSize size_of(Index /*index*/) const override { return {9, 7}; }
};

std::vector<float> prepared_on_device(const NamedTensors& fields,
                                      const nn::PixelStatistics& statistics) {
  const auto device = device::open_cpu({});
  graph::Variables variables;
  graph::Graph graph(variables, {1, 1}, graph::Phase::evaluation);
  NamedTensors batch = fields;
  std::map<std::string, graph::Value> inputs;
  for (auto& [name, tensor] : batch) {
    tensor.shape.insert(tensor.shape.begin(), 1);
    inputs[name] = graph.input(name, {tensor.dtype, tensor.shape});
  }
  graph.output("images",
               prepare_images(graph, inputs["pixels"], inputs["augmentations"], statistics));
  graph::Arena arena(*device);
  graph::State state(*device, variables, 0);
  graph::Plan plan(std::move(graph), state, arena, nullptr);
  set_inputs(plan, batch);
  plan.run();
  return plan.get("images").to_floats();
}

TEST(Pictures, ShowASampleAsTheDeviceLeavesIt) {
  const nn::PixelStatistics statistics{{0.5F, 0.4F, 0.3F}, {0.2F, 0.3F, 0.4F}};
  const OneImage images;
  const auto copy = [](const io::Image& image, std::span<std::uint8_t> pixels) {
    std::ranges::copy(image.pixels, pixels.begin());
  };
  for (const data::DeviceAugmentation& augmentation :
       {data::DeviceAugmentation{}, data::DeviceAugmentation{1, -2, 1, 1, 2, 3, 4},
        data::DeviceAugmentation{0, 3, -2, 7, 5, 9, 9}}) {
    const Sample sample =
        sample_of(ImagesFeed(images, 1, {9, 7}, copy, augmentation), 0, 0, statistics);
    const std::vector<float> expected = prepared_on_device(sample.fields, statistics);
    ASSERT_EQ(sample.image.pixels.size(), expected.size());
    for (std::size_t i = 0; i < expected.size(); ++i) {
      const float plain = expected[i] * statistics.deviation.at(i % 3) + statistics.mean.at(i % 3);
      ASSERT_NEAR(sample.image.pixels[i], 255 * plain, 0.51) << i;
    }
  }
}

TEST(Pictures, AreDrawnOfAnyShapeWithAnyNames) {
  const std::vector<std::string> names{std::string(5000, 'x'), "", "猫"};
  const std::vector<PredictedItem> items{{0, 1, {-1e9F, -5, 1e9F, 5}, {{0, 0}, {1e9, 2}, {1, 1}}},
                                         {1, 0.5F, {1, 1, 1, 1}, {{0, 0}}},
                                         {2, 1e-9F, {0, 0, 1, 1}, {{0, 0}, {1, 1}}}};
  for (const io::Image& image : {noise(1, 1), noise(1, 3000), noise(3000, 2)}) {
    const Scene scene = scene_of(image, 600);
    for (const io::Image& picture :
         {with_boxes(scene, items, names), with_polygons(scene, items)}) {
      EXPECT_EQ(std::max(picture.height, picture.width),
                image.height * image.width == 1 ? 512 : 600);
      EXPECT_NE(picture, with_polygons(scene, {}));
    }
    EXPECT_GT(with_classes(scene, items, names).height, plain(scene).height);
    EXPECT_GT(side_by_side({{image}, {noise(5, 4)}}).width, side_by_side({{image}}).width);
  }
}

TEST(Pictures, SpellNamesInAnyScript) {
  if (!io::has_glyphs("猫고कแ")) GTEST_SKIP() << "needs fonts-noto-core and fonts-noto-cjk";
  const Scene scene = scene_of(noise(64, 64), 512);
  const auto tagged = [&](const std::string& name) {
    return with_boxes(scene, {{0, 0.5F, {9, 9, 40, 40}}}, {name}).pixels;
  };
  // A name that could not be spelt would give the picture of the empty one.
  std::set<std::vector<std::uint8_t>> pictures;
  const std::vector<std::string> names{"",       "Käfer", "Kafer", "жук",   "猫",  "犬",
                                       "고양이", "قطة",   "כלב",   "बिल्ली", "แมว", "a\nb"};
  for (const std::string& name : names) pictures.insert(tagged(name));
  EXPECT_EQ(pictures.size(), names.size());
  // No font has this private character.
  EXPECT_EQ(name_of(0, {"\U0010FFFD"}), "class 0");
  EXPECT_NE(tagged("not UTF-8: \xe9"), tagged("not UTF-8: "));
}

TEST(Pictures, JoinArabicLetters) {
  if (!io::has_glyphs("س")) GTEST_SKIP() << "needs a font with Arabic, as in fonts-noto-core";
  const Sheet sheet({1, 1});
  // The joined word is narrower than its letters with U+200C, which keeps them apart, between them.
  EXPECT_LT(sheet.width_of("سسسس") + 5, sheet.width_of("س\u200cس\u200cس\u200cس"));
}

TEST(Pictures, ReadBackFromTheirFiles) {
  const io::Image image = noise(17, 23);
  const auto decoded = [](const std::string& file) {
    return io::decode_image(std::as_bytes(std::span(file)), "picture");
  };
  const auto floats = [](const io::Image& of) {
    return std::vector<float>(of.pixels.begin(), of.pixels.end());
  };
  EXPECT_THAT(floats(decoded(io::encode_jpeg(image, 100))),
              ::testing::Pointwise(::testing::FloatNear(4), floats(image)));
  EXPECT_THROW(io::encode_jpeg(noise(1, 70000)), Failure);
}

TEST(Examples, AreAFewOfAnyNumberOfImages) {
  for (const Index count : {1, 7, 8, 15, 1000}) {
    Index kept = 0;
    for (Index sample = 0; sample < count; ++sample) kept += is_example(sample, count) ? 1 : 0;
    EXPECT_EQ(kept, std::min<Index>(count, 8));
  }
}

}  // namespace
}  // namespace lockstep::tasks::pictures
