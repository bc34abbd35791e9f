#include <gmock/gmock.h>

#include "lockstep/base/error.hpp"
#include "lockstep/data/dataset.hpp"
#include "lockstep/data/pack.hpp"

#include "data/pack/box_survey.hpp"
#include "support/shapes.hpp"
#include "support/temp_dir.hpp"
#include "support/throws.hpp"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using testing::throws_with;

/// Powers of two, so that fractions are exact.
constexpr testing::ShapesOptions kShapes{.train = 6, .val = 3, .height = 32, .width = 64};

class Detection : public ::testing::Test {
 public:
  /// All the notes.
  std::string packed(const fs::path& source = "data", const PackOptions& options = {}) const {
    std::string notes;
    for (const std::string& note : pack(folder / source, out, options).notes) notes += note + '\n';
    return notes;
  }
  auto packing(const fs::path& source = "data", const PackOptions& options = {}) const {
    return [=, this] { packed(source, options); };
  }

  void write(const fs::path& name, const std::string& text) const {
    folder.write("data" / name, text);
  }
  void add_images(std::initializer_list<const char*> names) const {
    for (const char* name : names) write(name, testing::make_scene(kShapes, 1).image);
  }

  Annotation annotation(const char* split, Index index) const {
    return Dataset(out).split(split).annotation(index);
  }
  std::string splits() const {
    const Dataset dataset(out);
    std::string text;
    for (const char* name : {"train", "val", "test"}) {
      if (dataset.has(name)) text += fmt::format("{} {};", name, dataset.split(name).size());
    }
    return text;
  }

  /// A validation split of the image a.jpg, whose id is 1, with the category 1.
  void write_coco(const std::string& annotations) const {
    add_images({"a.jpg"});
    write("val.json", R"({"images": [{"id": 1, "file_name": "a.jpg"}],
                          "categories": [{"id": 1, "name": "cat"}],
                          "annotations": [)" +
                          annotations + "]}");
  }

  testing::TempDir folder;
  fs::path data = folder / "data";
  fs::path out = folder / "shards";
};

std::string voc_object(const std::string& name, const std::string& corners = "1 1 8 8") {
  std::istringstream stream(corners);
  std::string xml = "<object><name>" + name + "</name><bndbox>";
  for (const char* tag : {"xmin", "ymin", "xmax", "ymax"}) {
    std::string value;
    stream >> value;
    xml += fmt::format("<{0}>{1}</{0}>", tag, value);
  }
  return xml + "</bndbox></object>\n";
}

std::string voc_file(const std::string& inside) {
  return "<annotation>\n" + inside + "</annotation>\n";
}

TEST_F(Detection, EachLayoutGivesTheScenesBoxes) {
  for (const auto write_layout : {testing::write_coco, testing::write_voc, testing::write_yolo}) {
    fs::remove_all(data);
    fs::remove_all(out);
    write_layout(data / "one down", kShapes);
    packed("data", {.shard_bytes = 10'000});
    const Dataset dataset(out);
    EXPECT_EQ(dataset.kind(), "detect");
    EXPECT_FALSE(dataset.val_is_drawn());
    EXPECT_THAT(dataset.class_names(), ElementsAre("blue", "green", "mint"));
    EXPECT_EQ(splits(), "train 6;val 3;");
    EXPECT_EQ(dataset.split("train").most_objects(), 2);
    for (const testing::Scene& scene : testing::make_scenes(kShapes, "train")) {
      const Annotation found = dataset.split("train").annotation(scene.number - 1);
      EXPECT_EQ(found.id, std::to_string(scene.number));
      EXPECT_EQ(found.width, 64);
      ASSERT_EQ(found.objects.size(), scene.boxes.size());
      for (std::size_t i = 0; i < scene.boxes.size(); ++i) {
        const auto& [label, left, top, width, height] = scene.boxes[i];
        EXPECT_EQ(found.objects[i].label, label);
        EXPECT_EQ(found.objects[i].box, (Box{1.0 * left, 1.0 * top, 1.0 * width, 1.0 * height}));
        EXPECT_EQ(found.objects[i].area, width * height);
      }
    }
  }
}

TEST_F(Detection, HashAndCacheFollowTheAnnotationsAndNotTheShards) {
  testing::write_yolo(data, kShapes);
  const std::string hash = pack(data, out).hash;
  EXPECT_EQ(pack(data, out, {.shard_bytes = 1}).hash, hash);
  EXPECT_EQ(Dataset(find_or_pack(data / "data.yaml", folder / "cache")).hash(), hash);
  write("labels/val/0007.txt", "1 0.5 0.5 0.25 0.25\n\n");
  EXPECT_NE(Dataset(find_or_pack(data / "data.yaml", folder / "cache")).hash(), hash);
}

TEST_F(Detection, ADamagedAnnotationIsNoticed) {
  write_coco(R"({"id": "mark", "image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4]})");
  packed();
  std::string shard = testing::contents_of(out / "val-00000.shard.h5");
  testing::write_bytes(out / "val-00000.shard.h5", shard.replace(shard.find("mark"), 1, "d"));
  EXPECT_THAT([&] { annotation("val", 0); }, throws_with<BadInput>("annotation 0 does not match"));
  EXPECT_THROW(Dataset(out).verify(), BadInput);
}

TEST_F(Detection, ATenthIsHeldOutWithoutAValidationSplit) {
  testing::write_voc(data, {.train = 30, .val = 0});
  EXPECT_THAT(packed(), HasSubstr("val is 4 of the 30 training images"));
  EXPECT_EQ(splits(), "train 26;val 4;");
  EXPECT_TRUE(Dataset(out).val_is_drawn());
  const std::string hash = Dataset(out).hash();
  fs::remove_all(data / "ImageSets");
  packed();
  EXPECT_EQ(Dataset(out).hash(), hash);
}

TEST_F(Detection, CocoOddities) {
  add_images({"pics/sub/é 1.JPG", "pics/b.jpg"});
  write("annotations/captions_val.json", R"({"images": [{"id": 1, "file_name": "b.jpg"}]})");
  write("annotations/instances_val.json",
        "\xEF\xBB\xBF"
        R"({"annotations": [
    {"segmentation": {"counts": [1, 2], "size": [3, 4], "bbox": 1}, "id": 0, "image_id": "7",
     "category_id": 0.0, "bbox": [6e1, "2", 10.5, 4], "iscrowd": true, "area": 9},
    {"image_id": "x\"y", "category_id": "dog", "bbox": [5, 5, 0, 3], "ignore": 1, "area": null},
    {"image_id": 7, "category_id": 0, "bbox": []}, {"image_id": 7, "category_id": 0},
    {"image_id": 99, "category_id": 0, "bbox": [1, 1, 1, 1]}],
   "licenses": [{"id": 4, "name": "not a category"}],
   "images": [{"id": 7, "file_name": "C:\\old\\sub\\\u00e9 1.jpg", "width": 32, "height": 64},
              {"id": "x\"y", "file_name": "b.jpg"}],
   "categories": [{"id": "dog", "name": "dog"}, {"id": 0, "name": "cat"}]})");
  EXPECT_THAT(packed(),
              AllOf(HasSubstr("without a bbox, left out: 2"), HasSubstr("not listed, left out: 1"),
                    HasSubstr("clipped for training: 1"),
                    HasSubstr("outside their image, not trained on: 1"),
                    HasSubstr("were not rescaled: 1, such as C:"), HasSubstr("dog 1, cat 1.")));
  EXPECT_THAT(Dataset(out).class_ids(), ElementsAre("\"dog\"", "0"));
  EXPECT_EQ(annotation("val", 0).id, R"("x\"y")");
  EXPECT_THAT(annotation("val", 0).objects,
              ElementsAre(Object{.box = {5, 5, 0, 3}, .dont_care = true}));
  EXPECT_THAT(annotation("val", 1).objects,
              ElementsAre(Object{1, {60, 2, 10.5, 4}, 9, "0", /*crowd=*/true}));
}

TEST_F(Detection, CocoFaultsNameTheirLine) {
  const std::string start = "\n{\"id\": 5, \"image_id\": 1, \"category_id\": ";
  for (const auto& [rest, message] : std::map<std::string, std::string>{
           {R"(2, "bbox": [1, 1, 1, 1]})", "category_id 2, which \"categories\" lacks"},
           {R"(1, "bbox": [1, 1, 1]})", "with the id 5, has a bbox that is not four numbers"},
           {R"(1, "bbox": [1, 1, null, 1]})", "has 'null' in \"bbox\""},
           {R"(1, "bbox": [1, 1, 1e300, 1]})", "has '1e+300'"},
           {R"(1, "bbox": [1, 1, NaN, 1]})", "has 'NaN'"},
           {"1, \"mask\": " + std::string(100, '['), "nests more than 64"}}) {
    write_coco(start + rest);
    EXPECT_THAT(packing(), throws_with<BadInput>("val.json:4: ", message));
  }
  write_coco(std::string(3'000'000, '\n') + "{\"bbox\": [1, 1, 1, 1]}");
  EXPECT_THAT(packing(), throws_with<BadInput>("val.json:3000003: ", "has no \"image_id\""));
}

TEST_F(Detection, AMissingImageIsRefusedOrSkipped) {
  testing::write_coco(data, kShapes);
  fs::remove(data / "train/0002.ppm");
  EXPECT_THAT(packing(),
              throws_with<BadInput>("instances_train.json:3: the image 0002.ppm", "--skip-bad"));
  EXPECT_THAT(pack(data, out, {.skip_bad = true}).skipped, ElementsAre(HasSubstr("0002.ppm")));
  EXPECT_EQ(splits(), "train 5;val 3;");
}

TEST_F(Detection, AnEmptyCocoFileIsRefusedAndNotPassedOver) {
  testing::write_coco(data, kShapes);
  write("annotations/instances_val.json", "");
  EXPECT_THAT(packing(), throws_with<BadInput>("instances_val.json:1: not valid JSON"));
}

TEST_F(Detection, BoxesOfAResizedImageAreRefusedOrSkipped) {
  add_images({"a.jpg", "b.jpg"});  // 64 x 32
  write("val.txt", "a\nb\n");
  write("b.xml", voc_file(voc_object("cat")));
  const auto state = [&](int width, int height, const char* corners) {
    write("a.xml",
          voc_file(fmt::format("<size><width>{}</width><height>{}</height></size>", width, height) +
                   voc_object("cat", corners)));
  };
  using Cases = std::vector<std::tuple<int, int, const char*>>;
  // Stretched, turned, shrunk with a box that still fits, and enlarged.
  for (const auto& [width, height, corners] : Cases{{100, 100, "1 1 80 20"},
                                                    {32, 64, "1 1 20 60"},
                                                    {128, 64, "1 1 8 8"},
                                                    {32, 16, "1 1 8 8"}}) {
    state(width, height, corners);
    EXPECT_THAT(packing(), throws_with<BadInput>("a.jpg: the image is 64 x 32", "--skip-bad",
                                                 fmt::format("at {} x {}", width, height)));
    EXPECT_THAT(pack(data, out, {.skip_bad = true}).skipped, ElementsAre(HasSubstr("a.jpg")));
    EXPECT_EQ(splits(), "val 1;");
  }
  for (const auto& [width, height] : {std::pair(0, 0), {32, 64}, {65, 33}, {500, 375}, {16, 8}}) {
    state(width, height, "1 1 30 20");
    packed();
    EXPECT_EQ(annotation("val", 0).objects.at(0).box, (Box{0, 0, 30, 20}));
  }
}

TEST_F(Detection, AValThatIsNamedMustBeThere) {
  testing::write_yolo(data, kShapes);
  write("data.yaml", "train: images/train\nval: images/gone\nnames: [a, b, c]\n");
  EXPECT_THAT(packing(),
              throws_with<BadInput>("data.yaml:2: there is no images/gone", "remove it"));
  write("obj.data", "classes=3\ntrain=images/train\nvalid=gone.txt\n");
  EXPECT_THAT(packing("data/obj.data"), throws_with<BadInput>("obj.data:3: there is no gone.txt"));
}

TEST_F(Detection, ClassesThatLookAlikeMustBeDeclared) {
  add_images({"a.jpg"});
  write("a.xml", voc_file(voc_object("hot dog") + voc_object("Hot\u00A0dog")));
  EXPECT_THAT(packing(), throws_with<BadInput>("'hot dog' in ", "a.xml:3", "classes.txt"));
  write("classes.txt", "Hot\u00A0dog\nhot dog\n");
  EXPECT_THAT(packed(), HasSubstr("'Hot\u00A0dog' and 'hot dog' count as two classes"));
}

TEST_F(Detection, VocFilesAreReadSomeAtATimeAndInOrder) {
  testing::write_voc(data, {.train = 300, .val = 1, .height = 32, .width = 32});
  packed();
  EXPECT_EQ(splits(), "train 300;val 1;");
  for (Index i = 1; i < 300; i += 51)
    EXPECT_LT(annotation("train", i - 1).file, annotation("train", i).file);
}

TEST_F(Detection, CocoSplitsInFoldersAreMatchedByClassName) {
  add_images({"train/a.jpg"});
  write("valid/a.jpg", testing::make_scene(kShapes, 2).image);
  const auto file = [](const char* categories) {
    return fmt::format(R"({{"images": [{{"id": 1, "file_name": "a.jpg"}}], "categories": [{}],
        "annotations": [{{"image_id": 1, "category_id": 1, "bbox": [1, 1, 2, 2]}}]}})",
                       categories);
  };
  write("train/_annotations.coco.json", file(R"({"id": 1, "name": "a"}, {"id": 2, "name": "b"})"));
  write("valid/_annotations.coco.json", file(R"({"id": 1, "name": "b"}, {"id": 5, "name": "a"})"));
  EXPECT_THAT(packed(), Not(HasSubstr("in train too")));
  EXPECT_EQ(annotation("val", 0).objects.at(0).label, 1);
  EXPECT_THAT(Dataset(out).class_ids(), ElementsAre("5", "1"));
  write("valid/_annotations.coco.json", file(R"({"id": 1, "name": "c"})"));
  EXPECT_THAT(packing(), throws_with<BadInput>("'c', which is no class of the training file"));
}

TEST_F(Detection, FilesCanBeNamedWhereTheyCannotBeTold) {
  testing::write_coco(data, kShapes);
  fs::copy(data / "annotations/instances_val.json", data / "annotations/instances_train2.json");
  EXPECT_THAT(packing(), throws_with<BadInput>("could both be the split 'train'"));
  packed("data/annotations/instances_train.json");
  EXPECT_EQ(splits(), "train 6;val 3;");

  PackOptions options;
  options.annotation_files.splits = {{"train", {"val", "annotations/instances_train2.json"}},
                                     {"val", {"", "annotations/instances_train.json"}}};
  packed("data", options);
  EXPECT_EQ(splits(), "train 3;val 6;");
  options.annotation_files.splits["val"].images = "nowhere";
  EXPECT_THAT(packing("data", options), throws_with<BadInput>("nowhere", "data.val_images"));
  testing::write_voc(folder / "other", kShapes);
  fs::remove_all(out);
  packed("other", options);
  EXPECT_EQ(splits(), "train 6;val 3;");
}

TEST_F(Detection, VocOddities) {
  add_images({"my pic.JPEG", "stated.png", "unlabelled.jpg"});
  write("my pic.XML",
        voc_file("<path>\xD6\xD0\xCE\xC4</path><filename>wrong.jpg</filename>"
                 "<size><width>0</width><height/></size><object><difficult>1</difficult>"
                 "<part><name>hand</name><bndbox><xmin>9</xmin></bndbox></part>"
                 "<bndbox><ymax>4.5</ymax><xmax>3</xmax><ymin>2</ymin><xmin>1e1</xmin>"
                 "</bndbox><name>\n a &amp; b </name></object>" +
                 voc_object("Z", "5 5 5 5") + "<object><name>x</name></object>"));
  write("other.xml", voc_file("<filename>C:\\x\\stated.png</filename>"));
  write("val.txt", "my pic\r\n\r\nother.png\r\nmy pic");
  EXPECT_THAT(packed(), AllOf(HasSubstr("swapped corners, put right: 1"), HasSubstr("single point"),
                              HasSubstr("without a bndbox"), HasSubstr("repeats, taken once: 1")));
  EXPECT_THAT(Dataset(out).class_names(), ElementsAre("Z", "a & b"));
  EXPECT_THAT(annotation("val", 0).objects,
              ElementsAre(Object{.label = 1, .box = {2, 1, 8, 3.5}, .area = 28, .difficult = true},
                          Object{.box = {4, 4, 1, 1}, .area = 1, .dont_care = true}));
  EXPECT_EQ(annotation("val", 0).id, "\"my pic\"");
  EXPECT_EQ(annotation("val", 1).file, "stated.png");
}

TEST_F(Detection, PaddlesListsAndLabelList) {
  add_images({"images/a b.jpg", "images/c.jpg"});
  write("xml files/a b.xml", voc_file(voc_object("cat")));
  write("xml files/c.xml", voc_file(voc_object("dog")));
  write("trainval.txt", "./images/a b.jpg ./xml files/a b.xml\n");
  write("valid.txt", "images\\c.jpg\txml files\\c.xml\n");
  write("label_list.txt", "dog\ncat\n");
  packed();
  EXPECT_EQ(annotation("train", 0).objects.at(0).label, 1);
  EXPECT_EQ(annotation("val", 0).objects.at(0).label, 0);

  for (const auto& [xml, message] : std::map<std::string, std::string>{
           {voc_file(voc_object("cow")), "c.xml:2: the class 'cow' is not in"},
           {voc_file(voc_object("dog", "1 1 wide 3")),
            "c.xml:2: this <bndbox> has 'wide' as <xmax>"},
           {voc_file(voc_object("\xB9\xB7")), "c.xml:2: this object's name is not UTF-8"},
           {"<annotation>\n\n<object></annotation>", "c.xml:3: not valid XML"}}) {
    write("xml files/c.xml", xml);
    EXPECT_THAT(packing(), throws_with<BadInput>(message));
  }
}

TEST_F(Detection, DarknetsDataFileFromAnotherMachine) {
  add_images({"obj/a.jpg", "obj/b.jpg", "obj/c.jpg"});
  write("obj.data",
        "# mine\rclasses= 2\rtrain = data/train.txt\rvalid=/home/x/data/test.txt\r"
        "names = data\\obj.names\nbackup = backup/\n");
  write("obj.names", "cat\r\nhot dog\r\n\r\n");
  write("train.txt", "C:\\darknet\\data\\obj\\a.jpg\ndata/obj/b.jpg\n");
  write("test.txt", "obj/c.jpg");
  write("obj/a.txt",
        "1.0\t5e-1 0.5 0.25 0.5\r\n\r\n1 .5 .5 .25 .5\r\n0 0.5 0.5 0.5 0.5 0.93\r\n"
        "0 0.25 0.5 0.75 0.25 0.5 1\n");
  write("obj/c.txt", "");
  EXPECT_THAT(packed("data/obj.data"),
              AllOf(HasSubstr("no effect here: backup"), HasSubstr("Repeated rows, left out: 1"),
                    HasSubstr("taken as background: 1"), HasSubstr("Polygons")));
  EXPECT_THAT(Dataset(out).class_names(), ElementsAre("cat", "hot dog"));
  EXPECT_THAT(annotation("train", 0).objects,
              ElementsAre(Object{1, {24, 8, 16, 16}, 256}, Object{0, {16, 8, 32, 16}, 512},
                          Object{0, {16, 8, 32, 24}, 768}));

  for (const auto& [row, message] :
       std::map<std::string, std::string>{{"2 .5 .5 .1 .1", "classes go from 0 to 1"},
                                          {"0.5 .5 .5 .1 .1", "the class is 0.5"},
                                          {"0 30 20 10 10", "seems to be in pixels"},
                                          {"0 .5 .5 .1", "five numbers"},
                                          {"0 .5 nan .1 .1", "five numbers"}}) {
    write("obj/c.txt", "\n" + row);
    EXPECT_THAT(packing(), throws_with<BadInput>("c.txt:2: ", message));
  }
  write("obj.names", "cat\n");
  EXPECT_THAT(packing(), throws_with<BadInput>("states 2 classes, but 1 are named"));
}

TEST_F(Detection, YoloExportsWithAndWithoutADescription) {
  add_images({"train/images/a.jpg", "valid/images/b.jpg"});
  write("train/labels/a.txt", "1 .5 .5 .5 .5\n");
  write("valid/labels/b.txt", "0 .5 .5 .5 .5\n");
  EXPECT_THAT(packed(), HasSubstr("go by their numbers"));
  EXPECT_THAT(Dataset(out).class_names(), ElementsAre("0", "1"));
  write("data.yaml",
        "path: /gone\ntrain: ../train/images\nval: [../valid/images]\n"
        "test: ../test/images\nnc: 2\nnames: ['no', 'b']\n");
  EXPECT_THAT(packed(), HasSubstr("data.yaml:4: there is no ../test/images"));
  EXPECT_THAT(Dataset(out).class_names(), ElementsAre("no", "b"));
  EXPECT_EQ(splits(), "train 1;val 1;");
  fs::remove_all(data / "valid/labels");
  EXPECT_THAT(packing(), throws_with<BadInput>("no image of the split 'val' has labels"));
}

TEST_F(Detection, LabelsBesideImagesWithAClassesFile) {
  add_images({"a.jpg", "b.jpg"});
  write("a.txt", "1 .5 .5 .5 .5\n");
  write("classes.txt", "cat\ndog\n");
  EXPECT_THAT(packed(), HasSubstr("cat 0, dog 1."));
}

TEST_F(Detection, NamesThatRepeatGiveWayToPathsAsIds) {
  add_images({"images/day/1.jpg", "images/night/1.jpg"});
  write("labels/night/1.txt", "0 .5 .5 .5 .5\n");
  write("data.yaml", R"({"val": "images", "names": ["cat"]})");
  packed();
  EXPECT_THAT(Dataset(out).class_names(), ElementsAre("cat"));
  EXPECT_EQ(annotation("val", 1).id, "\"images/night/1.jpg\"");
  EXPECT_EQ(annotation("val", 1).objects.size(), 1);
  write("data.yaml", "val: images\nnames: [\"c\\at\"]\n");
  EXPECT_THAT(packing(), throws_with<BadInput>(R"("c\u0007t")", "control characters"));
}

TEST(Anchors, AreTheMeansOfSeparateClusters) {
  std::vector<BoxSize> sizes;
  for (const double scale : {0.75, 1.0, 1.25}) {
    for (const BoxSize size : {BoxSize{200, 200}, BoxSize{8, 8}, BoxSize{16, 96}}) {
      sizes.push_back({size.x, size.y * scale});
    }
  }
  EXPECT_THAT(cluster_sizes(sizes, 3),
              ElementsAre(BoxSize{8, 8}, BoxSize{16, 96}, BoxSize{200, 200}));
  EXPECT_THAT(cluster_sizes({{3, 4}, {3, 4}}, 9), ElementsAre(BoxSize{3, 4}));
}

}  // namespace
}  // namespace lockstep::data
