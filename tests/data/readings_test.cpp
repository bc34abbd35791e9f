// How a source's reading is chosen, and the rules that all readers share.

#include <gmock/gmock.h>

#include "data/layouts/survey/names.hpp"
#include "data/listed_source.hpp"
#include "data/pack/depth_survey.hpp"
#include "support/temp_dir.hpp"
#include "support/throws.hpp"

namespace lockstep::data {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;
using testing::throws_with;

constexpr const char* kYoloBox = "0 0.2 0.25 0.2 0.3\n";

class Readings : public ::testing::Test {
 protected:
  void put(const std::string& name, const std::string& text) const {
    dir_.write("set/" + name, text);
  }
  void touch(std::initializer_list<std::string> names) const {
    for (const std::string& name : names) put(name, "x");
  }
  void clear() const { std::filesystem::remove_all(dir_ / "set"); }

  Source source(const PackOptions& options = {}) const {
    return testing::listed_source(dir_ / "set", options);
  }
  std::vector<std::string> samples(const PackOptions& options = {}) const {
    return testing::samples_of(source(options));
  }
  auto reading() const {
    return [this] { source(); };
  }

  void put_voc(const std::string& name, const std::string& label = "cat",
               const std::string& start = "") const {
    put(name,
        fmt::format("{}<annotation><object><name>{}</name><bndbox><xmin>11</xmin><ymin>11</ymin>"
                    "<xmax>30</xmax><ymax>40</ymax></bndbox></object></annotation>",
                    start, label));
  }
  /// Of the image a.jpg.
  void put_coco(const std::string& name, const std::string& rest = R"("bbox": [10, 10, 20, 30])",
                const std::string& categories = R"({"id": 1, "name": "cat"})") const {
    put(name, fmt::format(R"({{"images": [{{"id": 1, "file_name": "a.jpg"}}], "categories": [{}],
                               "annotations": [{{"id": 1, "image_id": 1, "category_id": 1, {}}}]}})",
                          categories, rest));
  }

  void put_coco_of(const std::string& name, const std::string& image) const {
    touch({"images/" + image});
    put(name, fmt::format(R"({{"images": [{{"id": 1, "file_name": "{}"}}],
        "categories": [{{"id": 1, "name": "cat"}}],
        "annotations": [{{"image_id": 1, "category_id": 1, "bbox": [1, 1, 9, 9]}}]}})",
                          image));
  }
  void put_yolo_in(const std::string& folder) const {
    touch({folder + "/a.jpg"});
    put(folder + "/a.txt", kYoloBox);
  }

  testing::TempDir dir_;
};

TEST(SplitNames, GoByWholeWords) {
  const std::map<std::string, std::vector<std::string>> names{
      {"train",
       {"Training", "train2017", "ch4_training_images", "TrainingSet", "trainval", "train_val"}},
      {"val", {"eval", "val_list", "VALID", "instances_val2017", "dev", "minival2014"}},
      {"test", {"Testing", "test-dev", "Challenge4_Test_GT", "testset", "holdout", "Held-Out"}},
      {"", {"festival", "valves", "labels_latest", "restraint", "train_test_split", "dev_images"}}};
  for (const auto& [split, some] : names) {
    for (const std::string& name : some) EXPECT_EQ(split_named(name).split, split) << name;
  }
}

TEST(Depths, HotPixelsDarkenNoImage) {
  const auto depth_of = [](std::int32_t largest, std::int32_t bulk) {
    DepthSurvey survey(true);
    survey.add({.origins = {"a", "b", "c", "d"},
                .largest_wide = {4000, 0, 4001, largest},
                .bulk_wide = {4000, 0, 4001, bulk}});
    return survey.choose();
  };
  EXPECT_EQ(depth_of(65535, 4095).bits, 12);
  EXPECT_THAT(depth_of(65535, 4095).note, HasSubstr("brighter pixels in 1 image, such as d"));
  EXPECT_THAT(depth_of(16000, 4095).note, HasSubstr("only 14 bits, as d does"));
  EXPECT_EQ(depth_of(16000, 16000).doubt, "");
  EXPECT_THAT(depth_of(65535, 60000).doubt, HasSubstr("d uses 16 bits"));
}

TEST_F(Readings, ClassFoldersMayLieInOrAroundTheirSplits) {
  touch({"seg_train/seg_train/a/1.jpg", "seg_train/seg_train/test_tube/2.jpg",
         "seg_test/seg_test/a/3.jpg", "seg_pred/4.jpg"});
  EXPECT_THAT(samples(), ElementsAre("train seg_train/seg_train/a/1.jpg a",
                                     "train seg_train/seg_train/test_tube/2.jpg test_tube",
                                     "val seg_test/seg_test/a/3.jpg a"));
  clear();
  touch({"a/train/1.jpg", "a/val/2.jpg", "b/train/3.jpg"});
  EXPECT_THAT(samples(),
              ElementsAre("train a/train/1.jpg a", "train b/train/3.jpg b", "val a/val/2.jpg a"));
  clear();
  touch({"a/1.jpg", "a/2.jpg", "caf\xE9/3.jpg"});
  put("test.txt", "a/2\n");
  EXPECT_THAT(samples(),
              ElementsAre("train a/1.jpg a", "train caf\xE9/3.jpg caf\\xe9", "val a/2.jpg a"));
}

TEST_F(Readings, ClassFoldersAreNoLastResort) {
  touch({"learn/a/1.jpg", "learn/b/2.jpg", "check/a/3.jpg", "check/b/4.jpg"});
  EXPECT_THAT(reading(),
              throws_with<BadInput>("check may be a class or a split", "--format folders"));
  EXPECT_THAT(source({.format = "folders"}).class_names, ElementsAre("check", "learn"));
  clear();
  touch({"images/1.jpg", "masks/1.png"});
  EXPECT_THAT(reading(), throws_with<BadInput>("found no dataset"));
  clear();
  touch({"day/1.jpg", "night/2.jpg"});
  put("day/1.txt", "Car 0.0 0 1.8 387 181 423 203\n");
  EXPECT_THAT(reading(), throws_with<BadInput>("day: 1 file in no form", "1.txt", "--skip-bad"));
}

TEST_F(Readings, LeftOverImagesAndLabelsAreRefusedOrSkipped) {
  touch({"train/a.jpg", "more/b.jpg", "masks/a.png", "docs/c.png", "test/d.jpg"});
  put_voc("train/a.xml");
  EXPECT_THAT(reading(), throws_with<BadInput>("more: 1 image", "b.jpg", "--skip-bad"));
  const Source skipped = source({.skip_bad = true});
  EXPECT_THAT(skipped.faults, ElementsAre(HasSubstr("b.jpg")));
  EXPECT_THAT(skipped.notes, ElementsAre(HasSubstr("other pictures, left out: 2"),
                                         HasSubstr("Test images without labels")));
  put_voc("more/b.xml");
  EXPECT_THAT(reading(), throws_with<BadInput>("more: 1 file of labels in no split"));
  clear();
  touch({"a.jpg", "b.jpg", "c.jpg"});
  put_voc("a.xml");
  EXPECT_THAT(reading(), throws_with<BadInput>("2 images have no label", "b.jpg"));
}

TEST_F(Readings, TwoReadingsMustAgree) {
  touch({"images/a.jpg"});
  put_voc("Annotations/a.xml");
  put("labels/a.txt", kYoloBox);
  EXPECT_EQ(source().format, "voc");
  put("labels/a.txt", std::string(kYoloBox) + "0 .5 .5 .1 .1\n");
  EXPECT_THAT(reading(),
              throws_with<BadInput>("--format voc", "Annotations/a.xml", "--format yolo"));
  EXPECT_THAT(source({.format = "yolo"}).notes, Contains(HasSubstr("format voc, left out: 1")));
}

TEST_F(Readings, TwoFoldersForOneSplitAreRefused) {
  for (const std::string fold : {"fold1", "fold2"}) {
    touch({fold + "/train/a.jpg"});
    put_voc(fold + "/train/a.xml");
  }
  EXPECT_THAT(reading(), throws_with<BadInput>("fold1/train and fold2/train could both"));
}

TEST_F(Readings, ALabelMeansNeitherAMaskNorAnotherSplitsNamesake) {
  touch({"train/a.jpg", "val/b.jpg", "SegmentationClass/a.jpg"});
  put_coco("train.json");
  put_coco("val.json");
  EXPECT_THAT(reading(), throws_with<BadInput>("val.json:1: the image a.jpg is not in"));
  clear();
  touch({"left/a.jpg", "right/a.jpg"});
  put_coco("valves.json");
  EXPECT_THAT(reading(), throws_with<BadInput>("could be in left or in right"));
}

TEST_F(Readings, AnOrphanedLabelFileIsNamed) {
  touch({"images/a.jpg"});
  put("labels/a.txt", kYoloBox);
  put("labels/anchors.txt", "10 13 16 30 33 23\n");
  EXPECT_THAT(source().notes, Contains("Stray files ignored: 1."));
  put("labels/b.txt", kYoloBox);
  EXPECT_THAT(reading(), throws_with<BadInput>("labels/b.txt: no image"));
  put("data.yaml", "Train: images\nnames: [cat]\n");
  EXPECT_THAT(reading(), throws_with<BadInput>("labels/b.txt: no image"));
}

TEST_F(Readings, ListsGiveTheSplits) {
  touch({"JPEGImages/a.jpg", "JPEGImages/b.jpg", "JPEGImages/c.jpg"});
  for (const char* name : {"a", "b", "c"}) put_voc(fmt::format("Annotations/{}.xml", name));
  put("test_list.txt", "JPEGImages/c.jpg Annotations/c.xml\n");
  put("labels.txt", "__ignore__\n_background_\ndog\ncat\n");
  EXPECT_THAT(samples(),
              ElementsAre(HasSubstr("train JPEGImages/a"), HasSubstr("train JPEGImages/b"),
                          "test JPEGImages/c.jpg cat 10 10 20 30"));
  put("train_list.txt", "JPEGImages/b.jpg Annotations/b.xml\n");
  EXPECT_THAT(samples(), ElementsAre(HasSubstr("train JPEGImages/b"), HasSubstr("test")));
  EXPECT_THAT(source().class_names, ElementsAre("dog", "cat"));
  EXPECT_THAT(source().notes,
              Contains("Label files in no list, left out: 1, such as Annotations/a.xml."));
}

TEST_F(Readings, ClassListsThatDisagreeAreMappedByNameOrRefused) {
  touch({"train/a.jpg", "val/b.jpg", "test/c.jpg"});
  for (const char* name : {"train/a.txt", "val/b.txt", "test/c.txt"}) put(name, kYoloBox);
  put("train/_darknet.labels", "cat\ndog\n");
  put("val/classes.txt", "dog\ncow\n");
  EXPECT_THAT(reading(),
              throws_with<BadInput>("train/_darknet.labels and val/classes.txt disagree"));
  put("test/classes.txt", "cow\n");
  EXPECT_THAT(source().class_names, ElementsAre("cat", "dog", "cow"));
  EXPECT_THAT(samples(), ElementsAre(HasSubstr(" cat "), HasSubstr(" dog "), HasSubstr(" cow ")));
  put("data.yaml", "train: train\nval: val\nnames: [cat, dog]\n");
  EXPECT_THAT(reading(), throws_with<BadInput>("data.yaml and val/classes.txt", "'dog'"));
}

TEST_F(Readings, CocoBoxesArePutRightOrRecognised) {
  touch({"a.jpg"});
  for (const char* box : {R"("bbox": [30, 40, -20, -30])", R"("bbox": [0.1, 0.1, 0.2, 0.3])",
                          R"("bbox": [10, 10, 20, 30], "area": NaN, "a\"N": [-Infinity, -1e-3])"}) {
    put_coco("all.json", box, R"({"id": 0, "name": "pets", "supercategory": "none"},
                                 {"id": 1, "name": "cat", "supercategory": "pets"})");
    EXPECT_THAT(samples(), ElementsAre("train a.jpg cat 10 10 20 30")) << box;
    EXPECT_THAT(source().class_ids, ElementsAre("1"));
  }
  put_coco("all.json", R"("bbox": [0.8, 0.5, 0.4, 0.2])");
  EXPECT_THAT(reading(), throws_with<BadInput>("fractions", "centres"));
  put_coco("all.json", R"("bbox": [1, 1, 9, 9], "iscrowd": 1)");
  EXPECT_THAT(reading(), throws_with<BadInput>("no box to learn from"));
  put_coco(
      "all.json",
      R"("bbox": [1, 1, 9, 9]}, {"id": 1, "image_id": 1, "category_id": 1, "bbox": [2, 2, 5, 5])");
  EXPECT_THAT(source().notes,
              Contains(HasSubstr("repeat an id, which count here but not in pycocotools: 1")));
}

TEST_F(Readings, PoseRowsGiveTheirBoxes) {
  touch({"a.jpg"});
  put("a.txt", "0 0.2 0.25 0.2 0.3 0.15 0.2 2 0 0 0\n");
  EXPECT_THAT(samples(), ElementsAre("train a.jpg 0 10 10 20 30"));
  put("a.txt", "0 0.1 0.1 0.3 0.1 0.3 0.4 0.2 0.4 0.1 0.4\n");
  EXPECT_THAT(samples(), ElementsAre("train a.jpg 0 10 10 20 30"));
}

TEST_F(Readings, XmlIsReadInItsDeclaredEncoding) {
  touch({"a.jpg"});
  for (const auto& [encoding, bytes, name] : {std::tuple("ISO-8859-1",
                                                         "\xE9"
                                                         "crou",
                                                         "écrou"),
                                              {"GBK", "\xB9\xB7", "狗"}}) {
    put_voc("a.xml", bytes, fmt::format(R"(<?xml version="1.0" encoding="{}"?>)", encoding));
    EXPECT_THAT(source().class_names, ElementsAre(name));
  }
  put_voc("a.xml", "cat", R"(<?xml version="1.0" encoding="runes"?>)");
  EXPECT_THAT(reading(), throws_with<BadInput>("a.xml", "runes"));
}

TEST_F(Readings, CvatsShapesBecomeBoxes) {
  touch({"images/a.jpg", "images/b.jpg"});
  put("annotations.xml", R"(<annotations><meta><task><labels><label><name>z</name></label>
      <label><name>day</name><type>tag</type></label><label><name>a</name></label></labels></task></meta>
      <image name="a.jpg" subset="Train"><tag label="day"/><box label="a" xtl="10" ytl="20" xbr="30" ybr="60" rotation="90"/>
        <polygon label="z" points="1,2;9,2;5,8"/><ellipse label="z" cx="50" cy="50" rx="10" ry="5"/>
        <mask label="a" rle="1, 2" left="3" top="4" width="5" height="6"/></image>
      <image name="b.jpg" subset="Validation"/></annotations>)");
  EXPECT_THAT(samples(),
              ElementsAre("train images/a.jpg a 0 30 40 20 z 1 2 8 6 z 40 45 20 10 a 3 4 5 6",
                          "val images/b.jpg"));
  EXPECT_THAT(source().class_names, ElementsAre("z", "a"));
  put("annotations.xml", R"(<annotations><track id="0"/></annotations>)");
  EXPECT_THAT(reading(), throws_with<BadInput>("annotations.xml:1", "CVAT for images"));
}

TEST_F(Readings, LabelMesShapesBecomeBoxes) {
  touch({"photo.png"});
  put("renamed.json", R"({"imageData": "AAAA", "imagePath": "..\\old\\photo.png", "shapes": [
      {"label": "b", "shape_type": "rectangle", "points": [[30, 40], [10, 10]], "group_id": null},
      {"label": "a", "shape_type": "circle", "points": [[50, 50], [53, 54]]},
      {"label": "a", "points": [[1, 1], [5, 1], [5, 5]], "group_id": 1},
      {"label": "a", "points": [[7, 7], [9, 7], [9, 8]], "group_id": 1},
      {"label": "c", "shape_type": "point", "points": [[1, 1]]},
      {"label": "__ignore__", "points": [[1, 1], [5, 1], [5, 5]]}]})");
  EXPECT_THAT(samples(), ElementsAre("train photo.png b 10 10 20 30 a 45 45 10 10 a 1 1 8 7"));
}

TEST_F(Readings, TablesGiveBoxes) {
  touch({"images/a.jpg", "images/b.jpg"});
  for (const char* table : {"filename,width,height,class,xmin,ymin,xmax,ymax\nb.jpg,100,100,,,,,"
                            "\na.jpg,100,100,cat,10,10,30,40\n",
                            "label_name;bbox_x;bbox_y;bbox_width;bbox_height;image_name\ncat;10,0;"
                            "10;20;30;a.jpg\n;;;;;b.jpg\n",
                            "My boxes\nimages/b.jpg,,,,,\nimages/a.jpg,10,10,30,40,cat,\n"}) {
    put("boxes.csv", table);
    EXPECT_THAT(samples(), ElementsAre("train images/a.jpg cat 10 10 20 30", "train images/b.jpg"))
        << table;
  }
  put("val.csv", "name,a,b,c,d,e\na.jpg,1,1,2,2,cat\nb.jpg,1,1,2,2,dog\n");
  EXPECT_THAT(reading(), throws_with<BadInput>("in no form", "val.csv"));
  std::filesystem::remove(dir_ / "set/val.csv");
  // These may be centres or corners.
  put("boxes.csv", "filename,class,x,y,w,h\na.jpg,cat,1,1,2,2\nb.jpg,dog,1,1,2,2\n");
  EXPECT_THAT(reading(), throws_with<BadInput>("boxes.csv may hold labels"));
  put("boxes.csv", "image_id,x,y,width,height,label\na,1,1,2,2,cat\n");
  EXPECT_THAT(reading(), throws_with<BadInput>("boxes.csv", "rename them to xmin and ymin"));
}

TEST_F(Readings, TablesGiveClasses) {
  touch({"images/a 1.jpg", "images/b.jpg"});
  put("sample_submission.csv", "id,label\nb,dog\n");
  for (const auto& [name, table] : std::map<std::string, std::string>{
           {"my.csv", "id,kind\nb,dog\na 1,cat\n"},
           {"_classes.csv", "filename, cat, dog,\na 1.jpg, 1, 0,\nb.jpg, 0, 1.0,\n"},
           {"train_list.txt", "images/a 1.jpg 0\nimages/b.jpg 1\n"}}) {
    put(name, table);
    put("labels.txt", "cat\ndog\n");
    EXPECT_THAT(samples(), ElementsAre("train images/a 1.jpg cat", "train images/b.jpg dog"))
        << name;
    std::filesystem::remove(dir_ / "set" / name);
  }
  put("my.csv", "path,label\nb.jpg,dog\nb.jpg,cat\n");
  EXPECT_THAT(reading(), throws_with<BadInput>("b.jpg has the classes 'dog' and 'cat'"));
  put("my.csv", "path,label\nb.jpg,dog\na 1.jpg,c\x1b[2Jt\n");
  EXPECT_THAT(reading(), throws_with<BadInput>("my.csv:3", "control characters"));
  clear();
  touch({"images/a.jpg", "images/b.jpg"});
  put("train.txt", "images/a.jpg 0\nimages/b.jpg 1\n");
  put("label.txt", "0 rose\n1 iris\n");
  EXPECT_THAT(source().class_names, ElementsAre("rose", "iris"));
}

TEST_F(Readings, TablesGiveSeveralClassesOnRequest) {
  touch({"a.jpg", "b.jpg", "c.jpg"});
  put("labels.txt", "cat\ndog\n");
  for (const char* table :
       {"file,cat,dog\na.jpg,1,1\nb.jpg,0,1\nc.jpg,0,0\n",
        "file,cat,dog\na.jpg,1,1\nb.jpg,-1,1\nc.jpg,-1,-1\n",
        "file,cat,dog\na.jpg,True,True\nb.jpg,False,True\nc.jpg,False,False\n",
        "image_name,tags\na,dog cat\nb,dog\nc,\n",
        "id,target\na,1 0\nb,1\nc,\n",
        "fname,labels\na.jpg,cat | dog\nb.jpg,dog\nc.jpg,\n",
        "file,labels\na.jpg,cat;dog;cat\nb.jpg,dog\nc.jpg,\n",
        "file,labels\na.jpg,\"cat, dog\"\nb.jpg,dog\nc.jpg,\n",
        "file,labels\na.jpg,\"['cat', 'dog']\"\nb.jpg,['dog']\nc.jpg,[]\n",
        "file,labels\na.jpg,\"[0, 1]\"\nb.jpg,[1]\nc.jpg,[]\n",
        "file,labels\na.jpg,['cat' 'dog']\nb.jpg,['dog']\nc.jpg,[]\n",
        "file,labels\na.jpg,\"('cat', 'dog')\"\nb.jpg,\"('dog',)\"\nc.jpg,()\n",
        "file,labels\na.jpg,\"{'dog', 'cat'}\"\nb.jpg,{'dog'}\nc.jpg,set()\n",
        "file,labels\na.jpg,\"[1, 1]\"\nb.jpg,\"[0, 1]\"\nc.jpg,\"[0, 0]\"\n",
        "file,labels\na.jpg,[1. 1.]\nb.jpg,[0. 1.]\nc.jpg,[0. 0.]\n",
        "file,labels\na.jpg,1 1\nb.jpg,0 1\nc.jpg,0 0\n",
        "file,label,label_2\na.jpg,dog,cat\nb.jpg,dog,\nc.jpg,,\n",
        "file,label1,label2\na.jpg,cat,dog\nb.jpg,,dog\nc.jpg,,\n",
        ",file,cat,dog\n0,a.jpg,1,1\n1,b.jpg,0,1\n2,c.jpg,0,0\n",
        "Image Index,Finding Labels,Age\na.jpg,cat|dog,50\nb.jpg,dog,61\nc.jpg,,7\n",
        "file,label\na.jpg,dog\nb.jpg,dog\na.jpg,cat\nc.jpg,\n"}) {
    put("my.csv", table);
    EXPECT_THAT(samples({.multi_label = true}),
                ElementsAre("train a.jpg cat dog", "train b.jpg dog", "train c.jpg"))
        << table;
  }
}

TEST_F(Readings, AColumnAmongFlagsThatIsNoneIsNamed) {
  touch({"a.jpg", "b.jpg"});
  const auto several = [&] { source({.multi_label = true}); };
  put("my.csv", "file;age;cat;site;dog;split\na.jpg;34;1;x;1;train\nb.jpg;1;0;y;1;val\n");
  EXPECT_THAT(several, throws_with<BadInput>("my.csv", "has 'age', 'site', with other values"));
  clear();
  touch({"x/a.jpg", "y/b.jpg"});
  put("my.csv", "file,age,cat,dog\nx/a.jpg,34,1,1\ny/b.jpg,52,0,1\n");
  EXPECT_THAT(several, throws_with<BadInput>("my.csv", "has 'age', with other values"));
}

TEST_F(Readings, NamesWithSpacesAreNotTakenForLists) {
  touch({"a.jpg", "b.jpg", "c.jpg"});
  const auto classes = [&] { return source({.multi_label = true}).class_names; };
  for (const char* table :
       {"file,label\na.jpg,sea lion\na.jpg,lion\n", "file,label\na.jpg,sea lion|lion\nb.jpg,lion\n",
        "file,label\na.jpg,sea lion|\nb.jpg,lion\n"}) {
    put("my.csv", std::string(table) + "b.jpg,lion\nc.jpg,lion\n");
    EXPECT_THAT(classes(), ElementsAre("lion", "sea lion")) << table;
  }
  put("my.csv", "file,label\na.jpg,sea lion\nb.jpg,cat\nc.jpg,cat\n");
  EXPECT_THAT(classes, throws_with<BadInput>("'sea lion' may be one class or several"));
  put("my.csv", "file,cat,dog\na.jpg,1,0\nb.jpg,-1,1\nc.jpg,0,1\n");
  EXPECT_THAT(classes, throws_with<BadInput>("my.csv:3", "'-1' is under cat"));
}

TEST_F(Readings, ListsAreNotTakenForClasses) {
  touch({"a.jpg", "b.jpg", "c.jpg"});
  put("my.csv", "file,label\na.jpg,cat dog\nb.jpg,cat\nc.jpg,dog\n");
  EXPECT_THAT(reading(), throws_with<BadInput>("'cat dog'", "model.multi_label=true"));
  EXPECT_THAT(source({.format = "classes"}).class_names, ElementsAre("cat", "cat dog", "dog"));
  clear();
  std::string cards = "file,label\n";
  for (const std::string rank : {"ace", "king", "queen"}) {
    for (const std::string suit : {"clubs", "hearts", "spades"}) {
      touch({rank + suit + ".jpg"});
      cards += fmt::format("{0}{1}.jpg,{0} of {1}\n", rank, suit);
    }
  }
  put("my.csv", cards);
  EXPECT_EQ(source().class_names.size(), 9);
}

TEST_F(Readings, AGuessedColumnOfClassesNeverBeatsFolders) {
  touch({"a/1.jpg", "a/2.jpg", "b/3.jpg"});
  const auto dealt = ElementsAre("train a/1.jpg a", "train b/3.jpg b", "val a/2.jpg a");
  for (const std::string header : {"filename,split\n", "filename,Usage\n", ""}) {
    put("more.csv", header + "a/1.jpg,train\na/2.jpg,test\nb/3.jpg,train\n");
    EXPECT_THAT(samples(), dealt) << header;
  }
  put("more.csv",
      "file,photographer,set\na/1.jpg,Ann,train\na/2.jpg,Bob,test\nb/3.jpg,Bob,train\n");
  EXPECT_THAT(reading(), throws_with<BadInput>("--format classes", "--format folders"));
  EXPECT_THAT(samples({.format = "folders"}), dealt);
  clear();
  touch({"a/1.jpg", "a/2.jpg", "b/3.jpg"});
  put("train_list.txt", "a/1.jpg 0\nb/3.jpg 1\n");
  put("val_list.txt", "a/2.jpg 0\n");
  EXPECT_THAT(samples(), ElementsAre("train a/1.jpg 0", "train b/3.jpg 1", "val a/2.jpg 0"));
}

TEST_F(Readings, OneTablesSplitsMayBeInAnyColumnOrInLists) {
  touch({"images/1.jpg", "images/2.jpg", "images/3.jpg"});
  const auto dealt =
      ElementsAre("train images/1.jpg a", "train images/2.jpg b", "val images/3.jpg a");
  const auto put_with = [&](const char* heading, const char* train, const char* other) {
    put("all.csv", fmt::format("file,label,{0}\n1.jpg,a,{1}\n2.jpg,b,{1}\n3.jpg,a,{2}\n", heading,
                               train, other));
  };
  put_with("Usage", "Training", "PublicTest");
  EXPECT_THAT(samples(), dealt);
  put_with("is_valid", "False", "True");
  EXPECT_THAT(samples(), dealt);
  put_with("is_valid", "True", "False");
  EXPECT_THAT(reading(), throws_with<BadInput>("most rows are marked is_valid"));
  put_with("fold1,fold2", "train,test", "test,train");
  EXPECT_THAT(reading(), throws_with<BadInput>("fold1 and fold2 both name splits"));
  put_with("note", "x", "y");
  put("train.txt", "1.jpg\n2.jpg\n");
  put("test.txt", "3.jpg\n");
  EXPECT_THAT(samples(), dealt);
  EXPECT_THAT(testing::samples_of(testing::listed_source(dir_ / "set/all.csv")), dealt);
}

TEST_F(Readings, SplitsThatCannotBeFollowedAreRefused) {
  put_yolo_in("images");
  put("splits.csv", "file,split\na.jpg,test\n");
  EXPECT_THAT(reading(), throws_with<BadInput>("would be trained on", "splits.csv"));
  clear();
  for (const std::string year : {"2007", "2012"}) {
    touch({fmt::format("VOC{0}/JPEGImages/{0}.jpg", year)});
    put_voc(fmt::format("VOC{0}/Annotations/{0}.xml", year));
  }
  put("VOC2007/ImageSets/Main/trainval.txt", "2007\n");
  put("VOC2012/ImageSets/Main/train.txt", "2012\n");
  EXPECT_THAT(reading(), throws_with<BadInput>("trainval.txt and VOC2012", "could both"));
}

TEST_F(Readings, UnnamedPartsAreJoinedOnlyIfTheyPlainlyBelongTogether) {
  put_yolo_in("batch1");
  put_yolo_in("batch2");
  put_yolo_in("batch2/night");
  put_yolo_in("holdout");
  EXPECT_THAT(samples(), ElementsAre(StartsWith("train batch1"), StartsWith("train batch2"),
                                     StartsWith("train batch2/night"), StartsWith("test holdout")));
  EXPECT_THAT(source().notes, Contains(HasSubstr("joined as train: batch1/, batch2/")));
  put_yolo_in("validacion");
  EXPECT_THAT(reading(), throws_with<BadInput>("validacion/ name no split", "--format yolo"));
  EXPECT_THAT(samples({.format = "yolo"}), Contains(StartsWith("train validacion")));
}

TEST_F(Readings, ALabelFileThatIsPassedOverMustAddNoImage) {
  put_coco_of("train.json", "a.jpg");
  put_coco_of("minival.json", "b.jpg");
  put_coco_of("train_old.json", "a.jpg");
  touch({"images/c.jpg"});
  EXPECT_THAT(samples(), ElementsAre(StartsWith("train images/a"), StartsWith("val images/b")));
  put_coco_of("train_part2.json", "c.jpg");
  EXPECT_THAT(reading(), throws_with<BadInput>("images that are in no split", "train_part2.json"));
}

TEST_F(Readings, AClassMayHaveFoldersOfYearsOrMasks) {
  touch({"a/2023/1.jpg", "a/2024/2.jpg", "b/2023/3.jpg", "b/2024/4.jpg"});
  EXPECT_THAT(source().class_names, ElementsAre("a", "b"));
  clear();
  touch({"a/images/1.png", "a/masks/1.png", "b/images/2.png", "b/masks/2.png"});
  for (const char* format : {"", "folders"}) {
    EXPECT_THAT(samples({.format = format}),
                ElementsAre("train a/images/1.png a", "train b/images/2.png b"));
  }
}

TEST_F(Readings, EachFormOfWordsGivesItsOutline) {
  const std::string zigzag = "0,0,3,1,6,0,9,1,12,0,15,1,20,0,20,30,15,29,12,30,9,29,6,30,3,29,0,30";
  for (const auto& [name, text, ending] : std::vector<std::array<std::string, 3>>{
           {"gt/gt_1001.txt", "10 10 30 40 \"2024\"\n", ""},
           {"gt/gt_1001.txt", "10, 10, 30, 40, \"a, b\"\n", ""},
           {"gt/gt_1001.txt", "10, 10, 30, 40, \"1,000,000\"\n", ""},
           {"box/1001.csv", "10,10,30,10,30,40,10,40,NO.53 55,57\n", ""},
           {"gt/poly_gt_1001.txt",
            "x: [[10 30\n 30]], y: [[ 10 10 40]], ornt: [u'#'], transcriptions: [u'#']\n",
            " ignored"},
           {"gt/1001.txt", "10,10,30,40," + zigzag + '\n', ""},
           {"gt/0001001.txt", "10,10,30,10,30,40,10,40,#######\n", " ignored"},
           {"gt/1001.xml",
            "<Annotations><image><box><segs>10,10,30,10,30,40</segs></box></image></Annotations>",
            ""}}) {
    clear();
    touch({"val/img/1001.jpg"});
    put("val/" + name, text);
    EXPECT_THAT(samples(), ElementsAre("val val/img/1001.jpg text 10 10 20 30" + ending)) << text;
  }
}

TEST_F(Readings, EachFolderOfPpocrLabelCounts) {
  for (const std::string folder : {"", "b2/", "b3/"}) {
    touch({folder + "a.jpg"});
    put(folder + "Label.txt", fmt::format("{}a.jpg\t[{{\"points\": [[0, 0], [{}, 0], [0, 9]]}}]\n",
                                          folder.empty() ? "set/" : folder, folder.size() + 1));
    put(folder + "fileState.txt", "C:\\set\\a.jpg\t1\n");
  }
  EXPECT_THAT(samples(), ElementsAre("train a.jpg text 0 0 1 9", "train b2/a.jpg text 0 0 4 9",
                                     "train b3/a.jpg text 0 0 4 9"));
}

TEST_F(Readings, PeopleMayHaveFoldersAndNoCameras) {
  touch({"train/ann/1.jpg", "train/bob/2.jpg", "query/cy/3.jpg", "gallery/cy/4.jpg"});
  Source people = source();
  EXPECT_EQ(people.kind, "reid");
  EXPECT_THAT(people.class_names, ElementsAre("ann", "bob"));
  EXPECT_NE(people.splits.at(1).columns.at("camera"), people.splits.at(2).columns.at("camera"));

  clear();
  std::string table = "path,identity\n";
  for (int i = 0; i < 60; ++i) {
    touch({fmt::format("crops/{}/{}.jpg", i / 3, i)});
    table += fmt::format("D:\\work\\crops\\{}\\{}.jpg,{}\n", i / 3, i, i / 3);
  }
  people = source({.as_identities = true});
  ASSERT_EQ(people.splits.size(), 3);
  EXPECT_EQ(2 * people.splits[1].origins.size(), people.splits[2].origins.size());
  put("people.csv", table);
  EXPECT_THAT(samples(), ::testing::UnorderedElementsAreArray(testing::samples_of(people)));
}

}  // namespace
}  // namespace lockstep::data
