// A dataset that is written in any layout, under any usual names, reads back equal or is refused
// with the name of a file or folder. It never reads back different.

#include <gmock/gmock.h>

#include "lockstep/base/random.hpp"

#include "data/listed_source.hpp"
#include "support/temp_dir.hpp"

namespace lockstep::data {
namespace {

constexpr int kTrialsOfALayout = 16;

struct Shot {
  std::string stem;
  int label = 0;
  int left = 0;
};

/// One split. Its images have a box of 20 x 30 pixels from (left, 10), or just a class.
struct Portion {
  std::string split;
  std::string name;
  std::string images;
  std::string labels;
  std::vector<Shot> shots;
};

class RandomDataset {
 public:
  RandomDataset(std::string format, int seed)
      : format_(std::move(format)), random_(seed, 0, 0, format_) {
    const std::string top =
        pick({"", "", "My set/", "train_data/v2/", "my_test_project/", "festival/"});
    const std::string nesting =
        pick({"{0}/images {0}/labels", "images/{0} labels/{0}", "{0} {0}", "{0}_imgs {0}_gts",
              "JPEGImages/{0} Annotations/{0}", "{0}/photos/day annotations/{0}"});
    const std::string cut = nesting.substr(0, nesting.find(' '));
    const bool repeats_names = random_.below(2) == 0;
    const std::map<std::string, std::string> names{
        {"train",
         pick({"train", "Train", "training", "TRAINING", "train2017", "train_set", "trainset"})},
        {"val", pick({"val", "Valid", "validation", "eval", "val2017", "val_list", "ValSet"})},
        {"test", pick({"test", "Testing", "TEST", "test2017", "test_data"})}};
    for (int number = 0; const auto& [split, name] : names) {
      if (split == "test" && random_.below(2) == 0) continue;
      Portion& portion = portions_.emplace_back(
          Portion{split, name, top + fmt::format(fmt::runtime(cut), name),
                  top + fmt::format(fmt::runtime(nesting.substr(cut.size() + 1)), name)});
      if (format_ == "folders") portion.images = top + name;
      const int count = 2 + static_cast<int>(random_.below(3));
      for (int i = 0; i < count; ++i) {
        portion.shots.push_back({fmt::format("é {}", repeats_names ? i : ++number), i % 2,
                                 static_cast<int>(10 + random_.below(60))});
      }
    }
    for (const Portion& portion : portions_) write(portion, top);
    for (const char* stray : {"README.txt", "notes.json", "docs/figure.png", "Thumbs.db",
                              "logo.png", "meta/info.xml"}) {
      if (random_.below(3) == 0) dir_.write("set/" + pick({"", top}) + stray, "{}");
    }
    harm();
  }

  std::filesystem::path root() const { return dir_ / "set"; }
  const std::vector<std::string>& samples() const { return samples_; }
  /// What was taken away or added; empty if nothing was.
  const std::string& harmed() const { return harmed_; }

 private:
  std::string pick(const std::vector<std::string>& choices) {
    return choices[random_.below(std::ssize(choices))];
  }

  static std::string class_of(const Shot& shot) { return shot.label == 0 ? "cat" : "hot dog"; }
  bool is_text() const { return format_ == "icdar" || format_.ends_with("ocr"); }

  /// The image's path as the label file has it.
  static std::string written(const Portion& portion, const std::string& name, int style) {
    if (style == 0) return name;
    return (style == 1 ? "" : "D:/work/") + portion.images + '/' + name;
  }

  std::string own_file(const Shot& shot) const {
    const int x = shot.left;
    if (format_ == "yolo") return fmt::format("{} {} 0.25 0.2 0.3\n", shot.label, (x + 10) / 100.0);
    if (format_ == "icdar") return fmt::format("{0},10,{1},10,{1},40,{0},40,a\n", x, x + 20);
    if (format_ == "labelme") {
      return fmt::format(
          R"({{"shapes": [{{"label": "{}", "shape_type": "rectangle", "points": [[{}, 10], [{}, 40]]}}]}})",
          class_of(shot), x, x + 20);
    }
    return fmt::format(
        "<annotation><object><name>{}</name><bndbox><xmin>{}</xmin><ymin>11</ymin><xmax>{}</xmax>"
        "<ymax>40</ymax></bndbox></object></annotation>",
        class_of(shot), x + 1, x + 20);
  }

  std::string entry(const Shot& shot, const std::string& path, std::size_t id) const {
    const std::map<std::string, std::string> patterns{
        {"coco", R"({{"id": {4}, "file_name": "{0}"}})"},
        {"cvat",
         R"(<image name="{0}"><box label="{1}" xtl="{2}" ytl="10" xbr="{3}" ybr="40"/></image>)"},
        {"boxes", "{0},{1},{2},10,{3},40"},
        {"classes", "{0},{1}"},
        {"paddleocr", "{0}\t[{{\"points\": [[{2}, 10], [{3}, 10], [{3}, 40]]}}]"},
        {"pytorchocr",
         R"({{"img_name": "{0}", "annotations": [{{"polygon": [{2}, 10, {3}, 10, {3}, 40]}}]}})"},
        {"mmocr",
         R"({{"img_path": "{0}", "instances": [{{"polygon": [{2}, 10, {3}, 10, {3}, 40]}}]}})"}};
    return fmt::format(fmt::runtime(patterns.at(format_)), path, class_of(shot), shot.left,
                       shot.left + 20, id);
  }

  /// Its extension and its text.
  std::pair<std::string, std::string> list_file(const Portion& portion) {
    const int style = static_cast<int>(random_.below(3));
    std::vector<std::string> entries;
    std::vector<std::string> boxes;
    for (const Shot& shot : portion.shots) {
      boxes.push_back(
          fmt::format(R"({{"image_id": {}, "category_id": {}, "bbox": [{}, 10, 20, 30]}})",
                      entries.size(), shot.label, shot.left));
      entries.push_back(entry(shot, written(portion, shot.stem + ".jpg", style), entries.size()));
    }
    const std::string lines = fmt::to_string(fmt::join(entries, "\n"));
    if (format_ == "cvat") return {".xml", "<annotations>" + lines + "</annotations>"};
    if (format_ == "boxes") return {".csv", "filename,class,xmin,ymin,xmax,ymax\n" + lines};
    if (format_ == "classes") return {".csv", "image,label\n" + lines};
    if (format_ == "paddleocr") return {".txt", lines};
    if (format_ != "coco")
      return {".json", fmt::format(R"({{"data_list": [{}]}})", fmt::join(entries, ","))};
    return {".json",
            fmt::format(
                R"({{"images": [{}], "annotations": [{}], "categories": [{{"id": 0, "name": "cat"}},
                                     {{"id": 1, "name": "hot dog"}}]}})",
                fmt::join(entries, ","), fmt::join(boxes, ","))};
  }

  void write(const Portion& portion, const std::string& top) {
    const std::map<std::string, std::string> own{
        {"yolo", ".txt"}, {"icdar", ".txt"}, {"voc", ".xml"}, {"labelme", ".json"}};
    const bool is_classified = format_ == "folders" || format_ == "classes";
    for (const Shot& shot : portion.shots) {
      const std::string folder =
          portion.images + (format_ == "folders" ? '/' + class_of(shot) : "");
      // As macOS writes the accent.
      const std::string image = folder + "/e\u0301" + shot.stem.substr(2) + ".jpg";
      images_.push_back(dir_.write("set/" + image, "x"));
      samples_.push_back(fmt::format("{} {} {}{}", portion.split, image,
                                     is_text() ? "text" : class_of(shot),
                                     is_classified ? "" : fmt::format(" {} 10 20 30", shot.left)));
      if (!own.contains(format_)) continue;
      const std::string stem = pick({shot.stem, "%C3%A9" + shot.stem.substr(2)});
      dir_.write(fmt::format("set/{}/{}{}{}", portion.labels, format_ == "icdar" ? "gt_" : "", stem,
                             own.at(format_)),
                 own_file(shot));
    }
    if (format_ == "yolo")
      dir_.write("set/" + pick({top, portion.labels + '/'}) + "classes.txt", "cat\nhot dog\n");
    if (own.contains(format_) || format_ == "folders") return;
    const auto [extension, text] = list_file(portion);
    dir_.write("set/" +
                   pick({top + portion.name, top + "annotations/my_" + portion.name,
                         portion.labels + "/_labels"}) +
                   extension,
               text);
  }

  /// Another split may have a namesake of the lost image.
  void harm() {
    const Index kind = random_.below(5);
    if (kind == 0 && format_ != "folders") {
      const std::filesystem::path lost = images_[random_.below(std::ssize(images_))];
      std::filesystem::remove(lost);
      harmed_ = lost.stem().string().substr(std::string("e\u0301").size());
    } else if (kind == 1) {
      for (const char* name : {"a", "b"})
        dir_.write(fmt::format("set/later batch/{}.jpg", name), "x");
      harmed_ = "later batch";
    }
  }

  std::string format_;
  Random random_;
  testing::TempDir dir_;
  std::vector<Portion> portions_;
  std::vector<std::filesystem::path> images_;
  std::vector<std::string> samples_;
  std::string harmed_;
};

class RoundTrip : public ::testing::TestWithParam<std::string> {};

TEST_P(RoundTrip, ASoundDatasetReadsBackEqualAndAHarmedOneIsRefusedByName) {
  // --gtest_random_seed=N tries others.
  const int first = GTEST_FLAG_GET(random_seed) * kTrialsOfALayout;
  for (int seed = first; seed < first + kTrialsOfALayout; ++seed) {
    const RandomDataset written(GetParam(), seed);
    SCOPED_TRACE(fmt::format("seed {}, with {}", seed, written.samples().front()));
    try {
      const Source source = testing::listed_source(written.root());
      EXPECT_EQ(written.harmed(), "");
      EXPECT_EQ(source.format, GetParam());
      EXPECT_THAT(testing::samples_of(source),
                  ::testing::UnorderedElementsAreArray(written.samples()));
    } catch (const BadInput& refusal) {
      EXPECT_NE(written.harmed(), "") << refusal.what();
      EXPECT_THAT(refusal.what(), ::testing::HasSubstr(written.harmed()));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Layouts, RoundTrip,
                         ::testing::Values("folders", "classes", "coco", "voc", "yolo", "cvat",
                                           "labelme", "boxes", "icdar", "paddleocr", "pytorchocr",
                                           "mmocr"),
                         [](const auto& layout) { return layout.param; });

}  // namespace
}  // namespace lockstep::data
