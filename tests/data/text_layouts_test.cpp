#include <gmock/gmock.h>

#include "lockstep/base/error.hpp"
#include "lockstep/data/dataset.hpp"
#include "lockstep/data/image/polygon.hpp"
#include "lockstep/data/pack.hpp"

#include "support/datasets.hpp"
#include "support/temp_dir.hpp"
#include "support/throws.hpp"

namespace lockstep::data {
namespace {

using ::testing::Contains;
using ::testing::EndsWith;
using testing::throws_with;

class TextLayouts : public ::testing::Test {
 protected:
  void add_image(const std::string& name, int pattern = 0) const {
    testing::write_image(dir_ / name, {}, pattern, 0);
  }
  PackReport packed(const std::string& source, const PackOptions& options = {}) const {
    return pack(dir_ / source, dir_ / "shards", options);
  }
  std::vector<Object> objects(const char* split = "train") const {
    return Dataset(dir_ / "shards").split(split).annotation(0).objects;
  }

  testing::TempDir dir_;
};

TEST_F(TextLayouts, ThreeFormatsGiveOneDataset) {
  for (const std::string root : {"icdar/", "paddle/", "torch/"}) {
    add_image(root + "ch4_training_images/img 1.jpg", 1);
    add_image(root + "ch4_training_images/img 2.jpg", 2);
    add_image(root + "ch4_test_images/img 1.jpg", 3);
  }
  dir_.write("icdar/ch4_training_gt/gt_img 1.txt",
             "\xEF\xBB\xBF"
             "1,2,9,2,9,8.5,1,8,1,000,000\r\n\r\n0, 0, 4, 0, 4, 4, 0, 4, ###");
  dir_.write("icdar/Challenge4_Test_GT/GT_img 1.TXT", "1,0;1;5;1;5;5;1;5;Latin;a,b\n");
  dir_.write("paddle/train_label.txt",
             "ch4_training_images\\img 1.jpg\t"
             R"([{"transcription": 1e6, "points": [[1,2],[9,2],[9,8.5],[1,8]]},)"
             R"({"transcription": "*", "points": [0,0,4,0,4,4,0,4]}])"
             "\nch4_training_images/img 2.jpg []\n");
  dir_.write("paddle/test_label.txt",
             R"(ch4_test_images/img 1.jpg [{"points": [[1,1],[5,1],[5,5],[1,5]]}])");
  dir_.write("torch/train.json", R"({"data_root": "D:\\ic15\\ch4_training_images", "data_list": [
      {"img_name": "img 1.jpg", "annotations": [
        {"polygon": [[1,2],[9,2],[9,8.5],[1,8]], "text": "a", "illegibility": false},
        {"polygon": [[1,2],[9,2],[9,8]], "text": "", "illegibility": false},
        {"polygon": [[0,0],[4,0],[4,4],[0,4]], "text": "b", "illegibility": true}]},
      {"img_name": "img 2.jpg", "annotations": []}]})");
  dir_.write("torch/test.json", R"({"data_root": "ch4_test_images", "data_list": [
      {"img_name": "img 1.jpg", "annotations": [{"polygon": [[1,1],[5,1],[5,5],[1,5]]}]}]})");

  const PackReport icdar = packed("icdar");
  EXPECT_EQ(icdar.format + ' ' + icdar.kind, "icdar text");
  ASSERT_EQ(objects().size(), 2);
  EXPECT_EQ(objects()[0].polygon, (Polygon{{1, 2}, {9, 2}, {9, 8.5}, {1, 8}}));
  EXPECT_TRUE(!objects()[0].dont_care && objects()[1].dont_care);
  EXPECT_EQ(objects("val").size(), 1);
  EXPECT_EQ(packed("paddle").hash, icdar.hash);
  EXPECT_EQ(packed("torch").hash, icdar.hash);
  std::filesystem::rename(dir_ / "paddle/test_label.txt", dir_ / "paddle/other.txt");
  const NamedSplits named{{"train", {"", "train_label.txt"}}, {"val", {".", "other.txt"}}};
  EXPECT_EQ(packed("paddle", {.annotation_files = {named}}).hash, icdar.hash);
}

TEST_F(TextLayouts, IcdarFilesMayHaveCurvedText) {
  add_image("set/train_images/a.jpg");
  dir_.write("set/train_gts/a.jpg.txt",
             "0,0,5,1,9,0,9,4,5,5,0,4,word\n0,0,5,1,9,0,9,4,0,4,24\n0,0,9,0,9,4,0,4,1,000\n");
  packed("set");
  std::vector<std::size_t> points;
  for (const Object& object : objects()) points.push_back(object.polygon.size());
  EXPECT_THAT(points, ::testing::ElementsAre(6, 5, 4));
}

TEST_F(TextLayouts, DegeneratePolygonsAreCounted) {
  add_image("set/a.jpg");
  dir_.write("set/gt_a.txt",
             "3,3,3,3,3,3,3,3,dot\n0,0,2,1,4,2,6,3,line\n0,0,9,9,9,0,0,9,crossed\n"
             "0,0,9,0,4,0,4,5,spike\n0,0,9,0,9,0,0,9,triangle\n0,0,1,0,1,1,0,1,pixel\n");
  const PackReport report = packed("set");
  EXPECT_THAT(report.notes, Contains(EndsWith("neither learnt nor scored: 2.")));
  EXPECT_THAT(report.notes, Contains(EndsWith("themselves, which are not scored: 2.")));
  EXPECT_EQ(objects().size(), 6);
}

TEST_F(TextLayouts, FaultsAreNamedWithTheirLine) {
  const auto refused = [&](const std::string& file, const std::string& text) {
    std::filesystem::remove_all(dir_ / "set");
    add_image("set/a.jpg");
    dir_.write("set/" + file, text);
    return [this] { packed("set"); };
  };
  const std::string good = "a.jpg\t[{\"points\": [[0,0],[5,0],[5,5]]}]\n";
  EXPECT_THAT(refused("gt_a.txt", "0,0,9,0,9,4,0,4,a\n\n0,0,9,0,9,4,b\n"),
              throws_with<BadInput>("gt_a.txt:3", "x4,y4"));
  EXPECT_THAT(refused("gt_a.txt", "0,0,9,0,9,4,0,4e30,a\n"),
              throws_with<BadInput>("gt_a.txt:1", "no place"));
  EXPECT_THAT(refused("Label.txt", good + "a.jpg\t[{\"points\": [[0,0]"),
              throws_with<BadInput>("Label.txt:2", "not valid JSON"));
  EXPECT_THAT(refused("Label.txt", good + "a.jpg\t[{\"points\": [[0,0,1]]}]"),
              throws_with<BadInput>("Label.txt:2", "list of points"));
  EXPECT_THAT(refused("Label.txt", good + "b.jpg\t[]"),
              throws_with<BadInput>("Label.txt:2", "b.jpg"));
  EXPECT_THAT(refused("train.json", R"({"data_list": [{"img_name": "a.jpg", "annotations": 3}]})"),
              throws_with<BadInput>("entry 1", "annotations"));
}

}  // namespace
}  // namespace lockstep::data
