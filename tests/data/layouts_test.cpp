#include <gmock/gmock.h>
#include <zlib.h>

#include "lockstep/base/error.hpp"
#include "lockstep/data/dataset.hpp"
#include "lockstep/data/pack.hpp"

#include "support/datasets.hpp"
#include "support/temp_dir.hpp"
#include "support/throws.hpp"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using testing::throws_with;

constexpr testing::DatasetShape kSmall{.classes = 3, .images = 2, .test_images = 1};

class Layouts : public ::testing::Test {
 public:
  PackReport packed(const PackOptions& options = {}) const { return pack(source, out, options); }
  auto packing(const PackOptions& options = {}) const {
    return [this, options] { packed(options); };
  }
  void add_image(const fs::path& name) { testing::write_image(source / name, kSmall, 0, images++); }

  std::vector<int> column(const char* split, const char* name = "label") const {
    const Dataset dataset(out);
    const auto values = dataset.split(split).column(name);
    return {values.begin(), values.end()};
  }

  testing::TempDir folder;
  fs::path source = folder / "my données";
  fs::path out = folder / "shards";
  int images = 0;
};

TEST_F(Layouts, MarketLabelsIndexSortedStrings) {
  for (const char* name :
       {"bounding_box_train/0002_c1s1_0.jpg", "bounding_box_train/0010_c3s1_0.jpg.jpg",
        "bounding_box_train/2_c12_f9.jpg", "bounding_box_train/mary_cole_C2.JPG",
        "query/0007_c1s1_0.jpg", "bounding_box_test/-1_c1s1_0.jpg",
        "bounding_box_test/0000_c4s1_0.jpg", "bounding_box_test/0007_c2s1_0.jpg"}) {
    add_image(name);
  }
  const PackReport report = packed();
  EXPECT_EQ(report.format, "market");
  EXPECT_THAT(report.notes, ElementsAre(HasSubstr("identity -1: 1")));
  EXPECT_EQ(Dataset(out).kind(), "reid");
  EXPECT_THAT(Dataset(out).class_names(), ElementsAre("10", "2", "mary_cole"));
  EXPECT_THAT(column("train"), ElementsAre(1, 0, 1, 2));
  EXPECT_THAT(column("train", "camera"), ElementsAre(1, 3, 12, 2));
  EXPECT_THAT(column("query"), ElementsAre(1));
  EXPECT_THAT(column("gallery"), ElementsAre(0, 1));
}

TEST_F(Layouts, AnUntidyMarketEqualsACleanOne) {
  const std::string clean = pack(testing::write_market(folder / "clean", kSmall), out).hash;
  const fs::path root = testing::write_market(source / "Market-1501-v15.09.15", kSmall);
  for (const char* stray : {"query/Thumbs.db", "query/._0004_c1s1_000000_00.jpg", "readme.txt",
                            "query/.ipynb_checkpoints/0004_c1.jpg", "../__MACOSX/query/a.jpg"}) {
    testing::write_bytes(root / stray, "not an image");
  }
  fs::rename(root / "query/0004_c1s1_000000_00.jpg", root / "query/0004_C1S1_000000_00.JPEG");
  fs::rename(root / "query", root / "Query");
  fs::rename(root / "bounding_box_test", folder / "elsewhere");
  fs::create_directory_symlink(folder / "elsewhere", root / "bounding_box_test");
  const PackReport report = packed();
  EXPECT_EQ(report.hash, clean);
  EXPECT_THAT(report.notes, ElementsAre("Stray files ignored: 2."));
}

TEST_F(Layouts, AMarketNameWithoutACameraIsRefusedOrSkipped) {
  testing::write_market(source, kSmall);
  add_image("query/holiday.jpg");
  EXPECT_THAT(packing(), throws_with<BadInput>("holiday.jpg", "identity and camera", "--skip-bad"));
  EXPECT_THAT(packed({.skip_bad = true}).skipped, ElementsAre(HasSubstr("holiday.jpg")));
}

TEST_F(Layouts, AnyNameForValidationGivesTheSameDataset) {
  testing::write_class_folders(source, kSmall);
  const std::string hash = packed().hash;
  EXPECT_THAT(Dataset(out).class_names(), ElementsAre("class00", "class01", "class02"));
  EXPECT_THAT(column("train"), ElementsAre(0, 0, 1, 1, 2, 2));
  std::string current = "val";
  for (const char* name : {"Valid", "validation", "TEST"}) {
    fs::rename(source / current, source / name);
    current = name;
    EXPECT_EQ(packed().hash, hash);
  }
  add_image("val/class01/a.png");
  packed();
  EXPECT_THAT(column("val"), ElementsAre(1));
  EXPECT_THAT(column("test"), ElementsAre(0, 1, 2));
}

TEST_F(Layouts, AValidationClassThatIsNeverTrainedIsRefused) {
  testing::write_class_folders(source, kSmall);
  add_image("val/Class01/a.png");
  EXPECT_THAT(packing(), throws_with<BadInput>("val/Class01/a.png", "'Class01'", "rename"));
}

TEST_F(Layouts, ATestFolderIsDroppedOnlyIfNoClassOfItIsKnown) {
  testing::write_class_folders(source, kSmall);
  add_image("test/unknown/a.png");
  packed();
  EXPECT_FALSE(Dataset(out).has("test"));
  add_image("test/class01/b.png");
  EXPECT_THAT(packing(), throws_with<BadInput>("test/unknown/a.png", "'unknown'", "rename"));
}

TEST_F(Layouts, BareClassFoldersGiveATenthToValidation) {
  for (int i = 0; i < 30; ++i) add_image(fmt::format("bus/{}/{}.png", i % 2, i));
  for (int i = 0; i < 2; ++i) add_image(fmt::format("train/{}.png", i));
  add_image("van/0.png");
  fs::create_directory(source / "empty");
  const PackReport report = packed();
  EXPECT_THAT(report.notes, ElementsAre(HasSubstr("empty holds no images"), HasSubstr("1 in 10")));
  EXPECT_EQ(packed().hash, report.hash);
  EXPECT_THAT(column("val"), ElementsAre(0, 0));

  const Dataset dataset(out);
  EXPECT_THAT(dataset.class_names(), ElementsAre("bus", "train", "van"));
  ASSERT_EQ(dataset.split("train").size(), 31);
  for (Index i = 0; i < Index{31} * 2; ++i) {
    ASSERT_NE(dataset.split("train").image(i / 2), dataset.split("val").image(i % 2));
  }
}

TEST_F(Layouts, AFolderAboveTheClassesIsNotTakenForOne) {
  add_image("images/cat/a.png");
  add_image("images/dog/a.png");
  testing::write_bytes(source / "docs/licence.txt", "");
  packed();
  EXPECT_THAT(Dataset(out).class_names(), ElementsAre("cat", "dog"));
}

TEST_F(Layouts, OneClassIsNamedAsTheCause) {
  add_image("red/a.png");
  EXPECT_THAT(packing(), throws_with<BadInput>("'red' is a class, it is the only one"));
}

TEST_F(Layouts, ALinkInACircleIsRefused) {
  testing::write_class_folders(source, kSmall);
  fs::create_directory_symlink(".", source / "train/class00/again");
  EXPECT_THAT(packing(), throws_with<BadInput>("symbolic link"));
}

void gzip(const fs::path& file) {
  const std::string bytes = testing::contents_of(file);
  gzFile stream = gzopen((file.string() + ".gz").c_str(), "wb");
  gzwrite(stream, bytes.data(), bytes.size());
  gzclose(stream);
}

TEST_F(Layouts, IdxReadsTheSamePlainOrGzipped) {
  testing::write_idx(source / "raw", kSmall);
  const std::string hash = packed().hash;
  EXPECT_THAT(column("train"), ElementsAre(0, 1, 2, 0, 1, 2));
  const io::Image image = Dataset(out).split("train").image(4);
  const std::string grey = testing::pattern_pixels(kSmall, 1, 4, 1);
  ASSERT_EQ(image.height, kSmall.height);
  for (std::size_t i = 0; i < image.pixels.size(); ++i) {
    ASSERT_EQ(image.pixels[i], static_cast<std::uint8_t>(grey[i / 3]));
  }

  const fs::path plain = source / "raw/train-images-idx3-ubyte";
  gzip(plain);
  EXPECT_EQ(packed().hash, hash);
  fs::remove(plain);
  fs::remove_all(out);
  EXPECT_EQ(packed().hash, hash);
  const fs::path zipped = plain.string() + ".gz";
  fs::resize_file(zipped, fs::file_size(zipped) - 2);
  EXPECT_THAT(packing(), throws_with<BadInput>("ubyte.gz", "corrupt"));
}

TEST_F(Layouts, IdxLabelsMayHaveGaps) {
  testing::write_idx(source, kSmall);
  testing::write_bytes(source / "train-labels-idx1-ubyte",
                       testing::idx_header({6}) + "\n\2\2\2\1\1");
  testing::write_bytes(source / "t10k-labels-idx1-ubyte", testing::idx_header({3}) + "\1\n\1");
  packed();
  EXPECT_THAT(Dataset(out).class_names(), ElementsAre("1", "2", "10"));
  EXPECT_THAT(column("val"), ElementsAre(0, 2, 0));
}

TEST_F(Layouts, IdxFilesThatDoNotFitAreRefused) {
  const fs::path labels = testing::write_idx(source, kSmall) / "t10k-labels-idx1-ubyte";
  const std::vector<std::pair<std::string, std::string>> cases{
      {testing::idx_header({2}) + "\1\1", "holds 3 images"},
      {testing::idx_header({3}) + "\1\1", "truncated"},
      {testing::idx_header({3}) + "\1\1\1\1", "does not end"},
      {testing::idx_header({3}) + "\1\7\1", "#1 has the label 7"},
      {testing::idx_header({0}), "empty"},
      {"<html>", "not an IDX file"}};
  for (const auto& [contents, message] : cases) {
    testing::write_bytes(labels, contents);
    EXPECT_THAT(packing(), throws_with<BadInput>("t10k-", message));
  }
  fs::remove(labels);
  EXPECT_THAT(packing(), throws_with<BadInput>("no file of labels"));
}

TEST_F(Layouts, WhatIsNoDatasetIsRefusedWithTheLayouts) {
  EXPECT_THAT(packing(), throws_with<BadInput>("my données", "No such file"));
  add_image("train/a.jpg");
  add_image("test/b.jpg");
  EXPECT_THAT(packing(), throws_with<BadInput>("no dataset", "bounding_box_train", "CLASS"));
  EXPECT_THAT([&] { pack(source / "train/a.jpg", out); }, throws_with<BadInput>("is a file"));
  EXPECT_THAT(packing({.format = "lmdb"}), throws_with<BadInput>("'lmdb'", "market", "idx"));
  EXPECT_FALSE(fs::exists(out));
}

TEST_F(Layouts, TheFormatChoosesAndAmbiguityIsRefused) {
  testing::write_market(source / "a", kSmall);
  testing::write_idx(source / "b", kSmall);
  EXPECT_EQ(packed({.format = "idx"}).format, "idx");
  EXPECT_THAT(packing(), throws_with<BadInput>("/a and ", "/b both"));
  EXPECT_THAT(format_names(), ::testing::IsSupersetOf({"market", "yolo", "coco", "folders"}));
}

}  // namespace
}  // namespace lockstep::data
