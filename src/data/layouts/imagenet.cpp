// ImageNet as it is downloaded, and at each stage of unpacking it.

#include <algorithm>
#include <array>

#include "lockstep/base/error.hpp"
#include "lockstep/base/strings.hpp"
#include "lockstep/data/layouts/listing.hpp"
#include "lockstep/io/image.hpp"

#include "data/layouts/classes.hpp"
#include "data/layouts/detection/finder.hpp"
#include "data/layouts/layouts.hpp"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;

/// Kaggle's copy has the labels at the top, and the images here.
constexpr std::string_view kKaggleImages = "ILSVRC/Data/CLS-LOC";

/// In order of preference.
constexpr std::array<std::string_view, 7> kLabelFiles{
    "LOC_val_solution.csv",
    "imagenet_2012_validation_synset_labels.txt",
    "val_map.txt",
    "val.txt",
    "ILSVRC2012_validation_ground_truth.txt",
    "ILSVRC2012_devkit_t12/data/ILSVRC2012_validation_ground_truth.txt",
    "ILSVRC/devkit/data/ILSVRC2015_clsloc_validation_ground_truth.txt"};

/// Where a split is, relative to the root. Either may be empty.
struct Part {
  std::string folder;
  std::string archive;

  bool exists() const { return !folder.empty() || !archive.empty(); }
};

Part find_part(const fs::path& root, const std::string& split) {
  std::error_code ignored;
  const fs::path below = fs::is_directory(root / kKaggleImages, ignored) ? kKaggleImages : "";
  const auto is_split = [&](const std::string& name) {
    const std::string lower = lower_case(name);
    return lower == split || lower.ends_with("_img_" + split);
  };
  const Listing listing = list_folder(root / below);
  Part part;
  for (const std::string& name : listing.folders) {
    if (is_split(name) && !fs::is_empty(root / below / name, ignored)) part.folder = below / name;
  }
  for (const std::string& name : listing.files) {
    if (is_tar_name(name) && is_split(fs::path(name).stem())) part.archive = below / name;
  }
  return part;
}

std::optional<fs::path> find_labels(const fs::path& root) {
  std::error_code ignored;
  const fs::path full = fs::weakly_canonical(root, ignored);
  const bool in_kaggle = full.native().ends_with(kKaggleImages);
  for (const fs::path& folder : {root, in_kaggle ? (full / "../../..").lexically_normal() : root}) {
    Finder finder(folder);
    for (const std::string_view name : kLabelFiles) {
      if (const auto file = finder.file(name)) return folder / *file;
    }
  }
  return std::nullopt;
}

bool holds_classes(const Listing& listing) {
  return !listing.folders.empty() || std::ranges::any_of(listing.files, is_tar_name);
}

/// Images outside any class are under "".
ImagesByClass list_part(Source& source, const Part& part) {
  if (part.folder.empty()) return list_split_archive(source, part.archive);
  if (!part.archive.empty()) {
    source.notes.push_back(
        fmt::format("{} is not used, since there is the folder {}.", part.archive, part.folder));
  }
  if (holds_classes(list_folder(source.root / part.folder))) {
    return list_classes(source, part.folder, /*with_archives=*/true);
  }
  ImagesByClass flat;
  for (std::string& file : collect_images(source, part.folder))
    flat[""].push_back({std::move(file)});
  return flat;
}

ImagesByClass list_validation(Source& source, const Part& part, const ImagesByClass& train) {
  ImagesByClass classes = list_part(source, part);
  // A tar file of a flat folder puts all images in one group that is no class.
  if (classes.size() != 1 || train.contains(classes.begin()->first)) return classes;
  const std::optional<fs::path> labels =
      source.val_labels.empty() ? find_labels(source.root) : std::exchange(source.val_labels, {});
  if (!labels) {
    throw BadInput(
        "the images in {} have no labels. Put Kaggle's {} or TensorFlow's {} in {}, or give `pack` "
        "--val-labels a file with the lines `FILE CLASS`",
        (source.root / (part.folder.empty() ? part.archive : part.folder)).string(), kLabelFiles[0],
        kLabelFiles[1], source.root.string());
  }
  return label_images(source, std::move(classes.begin()->second), train, *labels);
}

}  // namespace

bool is_imagenet(const fs::path& folder) {
  const Part train = find_part(folder, "train");
  if (train.folder.empty()) return train.exists();
  const Listing classes = list_folder(folder / train.folder);
  if (!holds_classes(classes)) return false;
  if (classes.folders.empty() || lower_case(train.folder) != "train") return true;

  // Class folders, which need this layout only for their validation images.
  const Part val = find_part(folder, "val");
  if (val.folder.empty()) return val.exists();
  const Listing images = list_folder(folder / val.folder);
  const auto is_imagenets = [](const std::string& name) { return name.starts_with("ILSVRC"); };
  return images.folders.empty() &&
         (find_labels(folder) || std::ranges::any_of(images.files, is_imagenets));
}

bool has_class_archives(const fs::path& folder) {
  return has_split_class_folders(folder) ||
         std::ranges::count_if(list_folder(folder).files, is_tar_name) >= 2;
}

void list_imagenet(Source& source) {
  const Part train_part = find_part(source.root, "train");
  if (!train_part.exists()) {
    add_class_splits(source, list_classes(source, {}, /*with_archives=*/true), {});
    return;
  }
  ImagesByClass train = list_part(source, train_part);
  if (const auto loose = train.find(""); loose != train.end()) {
    throw BadInput("{} is in no class; training images belong in a folder or tar file for each",
                   (source.root / loose->second.front().origin).string());
  }
  const Part val = find_part(source.root, "val");
  ImagesByClass validation;
  if (val.exists() && !train.empty()) validation = list_validation(source, val, train);
  add_class_splits(source, train, validation);
}

}  // namespace lockstep::data
