// Which images are held out, trained on and scored.

#include <set>

#include <gmock/gmock.h>

#include "lockstep/base/error.hpp"
#include "lockstep/base/hash.hpp"
#include "lockstep/data/dataset.hpp"
#include "lockstep/data/pack.hpp"
#include "lockstep/io/files.hpp"

#include "support/shapes.hpp"
#include "support/temp_dir.hpp"
#include "support/throws.hpp"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;
using ::testing::Contains;
using ::testing::HasSubstr;
using testing::throws_with;
using ::testing::UnorderedElementsAreArray;

using Checksums = std::vector<std::uint64_t>;

constexpr testing::ShapesOptions kTinyScenes{.height = 12, .width = 12, .background_every = 0};

class Splits : public ::testing::Test {
 protected:
  Dataset packed(const DatasetChoice& choice = {}) const {
    return Dataset(find_or_pack(raw_, folder_ / "cache", {.datasets = choice}));
  }

  /// Returns the checksum of the image, which its `number` alone decides.
  std::uint64_t add_image(const std::string& name, int number) const {
    testing::write_bytes(raw_ / name, testing::make_scene(kTinyScenes, number).image);
    const std::string bytes = io::read_file(raw_ / name);
    return checksum(std::as_bytes(std::span(bytes)));
  }

  testing::TempDir folder_;
  fs::path raw_ = folder_ / "raw";
};

/// Datasets without splits, of each task that holds out single images.
class AutomaticSplit : public Splits, public ::testing::WithParamInterface<std::string> {
 protected:
  std::uint64_t add_sample(int name, int number) const {
    if (GetParam() == "classify")
      return add_image(fmt::format("{}/{}.png", name % 2, name), number);
    if (GetParam() == "detect") {
      testing::write_bytes(raw_ / fmt::format("{}.txt", name), "0 0.5 0.5 0.5 0.5\n");
    } else {
      testing::write_bytes(raw_ / fmt::format("gt_{}.txt", name), "1,1,9,1,9,9,1,9,word\n");
    }
    return add_image(fmt::format("{}.png", name), number);
  }
};

// Runs that exist rely on this very rule.
TEST_P(AutomaticSplit, FollowsFromEachImageAlone) {
  std::vector<int> fewer_and_renamed;
  std::vector<int> with_copies;
  for (int i = 0; i < 60; ++i) {
    if (i % 3 != 0) fewer_and_renamed.insert(fewer_and_renamed.begin(), i);
    with_copies.insert(with_copies.end(), {i, i});
  }
  for (const std::vector<int>& numbers : {fewer_and_renamed, with_copies}) {
    fs::remove_all(raw_);
    std::map<bool, Checksums> held_out;
    for (int name = 0; const int number : numbers) {
      const std::uint64_t image = add_sample(name++, number);
      held_out[image % 10 == 0].push_back(image);
    }
    const Dataset dataset = packed();
    ASSERT_EQ(dataset.kind(), GetParam());
    EXPECT_THAT(dataset.split("val").checksums(), UnorderedElementsAreArray(held_out[true]));
    EXPECT_THAT(dataset.split("train").checksums(), UnorderedElementsAreArray(held_out[false]));
  }
}

TEST_P(AutomaticSplit, CanBeScoredWhole) {
  std::map<std::uint64_t, int> numbers;
  for (int i = 0; i < 40; ++i) numbers[add_sample(i, i)] = i;
  const Dataset dataset = packed();
  ASSERT_LT(dataset.split("val").size(), 20);
  const Dataset whole = dataset.scoring("all");
  const Split& all = whole.split("val");
  EXPECT_EQ(whole.scored_name(), "all");
  ASSERT_EQ(all.size(), 40);
  for (Index i = 0; i < all.size(); ++i) {
    const int number = numbers.extract(all.checksums()[i]).mapped();
    const std::string file = testing::make_scene(kTinyScenes, number).image;
    const std::vector<std::uint8_t> pixels = all.image(i).pixels;
    EXPECT_TRUE(file.ends_with(std::string(pixels.begin(), pixels.end())));
    if (GetParam() == "classify") {
      EXPECT_EQ(all.column("label")[i], number % 2);
    } else {
      EXPECT_EQ(all.annotation(i).file, fmt::format("{}.png", number));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Tasks, AutomaticSplit, ::testing::Values("classify", "detect", "text"),
                         [](const auto& task) { return task.param; });

TEST_F(Splits, AnIdentitysSideFollowsFromItsNameAlone) {
  const auto trained_of = [&](int first, int last) {
    std::string table = "path,identity,camera\n";
    for (int image = 2 * first; image < 2 * last; ++image) {
      add_image(fmt::format("{}.png", image), image);
      table += fmt::format("{}.png,{},{}\n", image, image / 2, image % 2);
    }
    testing::write_bytes(raw_ / "all.csv", table);
    const Dataset dataset = packed();
    std::set<int> trained;
    for (const std::string& name : dataset.class_names()) trained.insert(std::stoi(name));
    EXPECT_EQ(dataset.scoring("test").split("query").checksums(),
              dataset.split("query").checksums());
    const Dataset whole = dataset.scoring("all");
    EXPECT_EQ(whole.split("query").size(), last - first);
    EXPECT_EQ(whole.split("gallery").size(), last - first);
    return trained;
  };
  std::set<int> of_parts = trained_of(0, 23);
  of_parts.merge(trained_of(23, 60));
  EXPECT_EQ(of_parts, trained_of(0, 60));
  EXPECT_NEAR(of_parts.size(), 48, 8);
}

TEST_F(Splits, CopiesOfHeldOutImagesLeaveTraining) {
  const Checksums own{add_image("train/a/0.png", 0), add_image("train/b/3.png", 3)};
  add_image("train/a/1.png", 1);
  add_image("train/a/2.png", 2);
  add_image("val/a/renamed.png", 1);
  add_image("test/a/2.png", 2);
  const Dataset dataset = packed();
  EXPECT_THAT(dataset.notes(), Contains("Images of val that are in train too: 1."));
  const Dataset clean = dataset.without_overlap();
  EXPECT_EQ(clean.split("train").checksums(), own);
  EXPECT_EQ(clean.split("train").column("label")[1], 1);
  EXPECT_EQ(clean.split("train").image(1), dataset.split("train").image(3));
  EXPECT_NE(clean.hash(), dataset.hash());
}

TEST_F(Splits, AnIndependentTestLacksTheImagesOfVal) {
  add_image("train/a/0.png", 0);
  add_image("train/b/1.png", 1);
  add_image("val/a/2.png", 2);
  add_image("test/a/renamed.png", 2);
  EXPECT_FALSE(packed().with_independent_test().has("test"));
  const Checksums own{add_image("test/b/3.png", 3)};
  const Dataset test = packed().with_independent_test().scoring("test");
  EXPECT_EQ(test.split("val").checksums(), own);
  EXPECT_EQ(test.split("val").column("label")[0], 1);
  EXPECT_EQ(packed().scoring("test").split("val").size(), 2);
}

TEST_F(Splits, VocsTrainvalTrainsWithoutVal) {
  testing::write_voc(raw_, {.train = 6, .val = 3});
  const Checksums train = packed().split("train").checksums();
  const fs::path lists = raw_ / "ImageSets/Main";
  testing::write_bytes(lists / "trainval.txt", testing::contents_of(lists / "val.txt") +
                                                   testing::contents_of(lists / "train.txt"));
  fs::remove(lists / "train.txt");
  ASSERT_EQ(packed().split("train").size(), 9);
  EXPECT_EQ(packed().without_overlap().split("train").checksums(), train);
}

TEST_F(Splits, OnlyADatasetWithoutSplitsIsScoredWhole) {
  testing::write_class_folders(raw_, {.classes = 2});
  const Dataset dataset = packed();
  EXPECT_EQ(dataset.without_overlap().hash(), dataset.hash());
  EXPECT_THAT([&] { dataset.scoring("all"); }, throws_with<BadInput>("has its own"));
  EXPECT_THAT([&] { dataset.scoring("test"); }, throws_with<BadInput>("no split 'test'"));
}

TEST_F(Splits, TestImagesThatStandInForValKeepTheirName) {
  testing::write_idx(raw_, {.classes = 2});
  EXPECT_EQ(packed().scoring("val").scored_name(), "test");
  EXPECT_EQ(packed().scoring("test").split("val").size(), 6);
}

TEST_F(Splits, TooFewImagesToHoldOutAreScoredAsTrainingImages) {
  ASSERT_NE(add_image("a/0.png", 0) % 10, 0);
  ASSERT_NE(add_image("b/1.png", 2) % 10, 0);
  EXPECT_THAT(packed().notes(), Contains(HasSubstr("too few")));
  EXPECT_EQ(packed().scoring("val").scored_name(), "train");
}

}  // namespace
}  // namespace lockstep::data
