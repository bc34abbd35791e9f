// One file of a small dataset, which is listed as `pack` would list it.

#include <fmt/ranges.h>

#include "lockstep/base/error.hpp"
#include "lockstep/base/hash.hpp"
#include "lockstep/data/layouts/source.hpp"

#include "data/pack/box_survey.hpp"
#include "fuzz/target.hpp"
#include "support/datasets.hpp"

namespace lockstep::fuzz {
namespace {

using testing::idx_header;

constexpr const char* kBox = "0 0.5 0.5 0.25 0.25\n";

std::string described(const data::Source& source, const data::SourceSplit& split,
                      data::BoxSurvey& survey) {
  std::string words = fmt::format("\n{} {} {}", split.name, split.origins, split.columns);
  for (const data::Annotation& stated : split.annotations) {
    const data::Annotation fitted = data::fit_to_image(stated, split.units, 64, 48, 6);
    for (const data::Object& object : fitted.objects) {
      words += ' ' + source.class_names.at(object.label);
    }
    if (source.kind == "detect") survey.add(split.name, fitted);
    words += fmt::format(" {:x}", checksum(data::encode_annotation(fitted)));
  }
  if (split.open) words += fmt::format(" {:x}", checksum(split.open()(0)));
  return words;
}

std::string read_dataset(const Input& input) {
  const data::PackOptions options{.format = input.layout};
  const data::PackRanks ranks(options);
  const data::Source source = data::list_source(input.folder, options, ranks);
  if (!source.faults.empty()) throw BadInput("{}", source.faults.front());
  std::string words = fmt::format("{} {} {}", source.kind, source.class_names, source.class_ids);
  data::BoxSurvey survey(source.class_names);
  for (const data::SourceSplit& split : source.splits) words += described(source, split, survey);
  return words + fmt::format("\n{}", survey.notes());
}

/// `files`, and an image under each of the names.
Files with_images(const std::vector<std::string>& names, Files files = {}) {
  for (const std::string& name : names) files[name] = "P5\n1 1\n255\nx";
  return files;
}

Files pictures(Files files = {}) {
  return with_images({"images/a.jpg", "images/b.jpg", "images/c é.png"}, std::move(files));
}

/// Darknet's files, and those of Ultralytics.
Files yolo_files(Files files) {
  files.insert({{"labels/a.txt", kBox},
                {"labels/b.txt", kBox},
                {"obj.names", "cat\nhot dog\n"},
                {"list.txt", "images/a.jpg\nimages/b.jpg\n"}});
  return pictures(std::move(files));
}

Files voc_files() {
  const std::string xml =
      "<annotation><object><name>cat</name><bndbox><xmin>1</xmin><ymin>2</ymin><xmax>9</xmax>"
      "<ymax>8</ymax></bndbox></object></annotation>";
  return pictures({{"Annotations/a.xml", xml}, {"Annotations/b.xml", xml}});
}

Files imagenet_files() {
  return with_images({"train/n01/1.JPEG", "train/n02/1.JPEG", "val/ILSVRC2012_val_00000001.JPEG",
                      "val/ILSVRC2012_val_00000002.JPEG"},
                     {{"map_clsloc.txt", "n02 1 kit_fox\nn01 2 setter\n"}});
}

Files msmt_files() {
  return with_images({"train/0000/0000_000_01_a.jpg", "train/0001/0001_000_02_a.jpg",
                      "test/0000/0000_000_01_a.jpg", "test/0000/0000_001_02_a.jpg"},
                     {{"list_query.txt", "0000/0000_000_01_a.jpg 0\n"},
                      {"list_gallery.txt", "0000/0000_001_02_a.jpg 0\n"}});
}

Target dataset(const std::string& name, const std::string& layout, const std::string& file,
               const std::string& sources, Files beside) {
  return {name, file, read_dataset, "data/layouts/" + sources, {}, std::move(beside), layout, true};
}

Target without_paths(Target target) {
  target.names_paths = false;
  return target;
}

Target idx(const std::string& name, const std::string& file) {
  const Files files{{"train-images-idx3-ubyte", idx_header({3, 2, 2}) + "abcdefghijkl"},
                    {"train-labels-idx1-ubyte", idx_header({3}) + "\1\2\1"}};
  Target target = without_paths(dataset(name, "idx", file, "idx.cpp", files));
  target.seeds = {files.at(file)};
  return target;
}

}  // namespace

std::vector<Target> dataset_targets() {
  const std::string yolo = "detection/yolo*.cpp";
  const std::string voc = "{detection/voc,survey/pairs}.cpp";
  const std::string table = "syntax/{csv,table}.cpp";
  const Files described_yolo = yolo_files({{"obj.data", "train=list.txt\nnames=obj.names\n"}});
  return {
      idx("idx_images", "train-images-idx3-ubyte"),
      idx("idx_labels", "train-labels-idx1-ubyte"),
      without_paths(dataset("yolo_labels", "yolo", "labels/a.txt", yolo, yolo_files({}))),
      without_paths(dataset("yolo_names", "yolo", "obj.names", yolo, described_yolo)),
      dataset("yolo_list", "yolo", "list.txt", yolo, described_yolo),
      dataset("yolo_data", "yolo", "obj.data", yolo, yolo_files({})),
      dataset("yolo_yaml", "yolo", "data.yaml", yolo, yolo_files({})),
      without_paths(dataset("voc", "voc", "Annotations/a.xml", voc, voc_files())),
      dataset("voc_list", "voc", "train.txt", voc, voc_files()),
      dataset("coco", "coco", "annotations/train.json", "detection/coco*.cpp", pictures()),
      without_paths(dataset("icdar", "icdar", "gt/gt_a.txt", "text/icdar.cpp", pictures())),
      dataset("paddleocr_list", "paddleocr", "train.txt", "text/lists.cpp", pictures()),
      dataset("pytorchocr_list", "pytorchocr", "train.json", "text/lists.cpp", pictures()),
      dataset("csv", "csv", "people.csv", table, pictures()),
      dataset("box_table", "boxes", "train.csv", table, pictures()),
      dataset("class_table", "classes", "train.csv", table, pictures()),
      dataset("class_list", "classes", "train_list.txt", table,
              pictures({{"labels.txt", "cat\ndog\n"}})),
      dataset("cvat", "cvat", "annotations.xml", "{detection/cvat,syntax/xml}.cpp", pictures()),
      without_paths(dataset("labelme", "labelme", "a.json", "{detection/labelme,syntax/json}.cpp",
                            with_images({"a.jpg"}))),
      dataset("mmocr", "mmocr", "train.json", "{text/lists,syntax/json}.cpp", pictures()),
      without_paths(
          dataset("ctw1500", "icdar", "gt/a.xml", "{text/icdar,syntax/xml}.cpp", pictures())),
      without_paths(
          dataset("imagenet_labels", "imagenet", "val.txt", "labels.cpp", imagenet_files())),
      dataset("msmt_list", "msmt", "list_train.txt", "msmt.cpp", msmt_files()),
  };
}

}  // namespace lockstep::fuzz
