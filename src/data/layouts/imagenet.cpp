// ImageNet as it is downloaded, and at each stage of unpacking it.

#include <algorithm>
#include <array>

#include "lockstep/base/error.hpp"
#include "lockstep/base/strings.hpp"
#include "lockstep/data/layouts/listing.hpp"

#include "data/layouts/classes.hpp"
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

/// The part's paths are relative to `root`, a folder of the tree.
Part find_part(Tree& tree, const std::string& root, const std::string& split) {
  std::error_code ignored;
  const fs::path top = tree.root() / root;
  const fs::path below = fs::is_directory(top / kKaggleImages, ignored) ? kKaggleImages : "";
  const auto is_split = [&](const std::string& name) {
    const std::string lower = lower_case(name);
    return lower == split || lower.ends_with("_img_" + split);
  };
  const Listing& listing = tree.listing(joined(root, below.native()));
  Part part;
  for (const std::string& name : listing.folders) {
    if (is_split(name) && !fs::is_empty(top / below / name, ignored)) part.folder = below / name;
  }
  for (const std::string& name : listing.files) {
    if (is_tar_name(name) && is_split(fs::path(name).stem())) part.archive = below / name;
  }
  return part;
}

std::optional<fs::path> find_labels(Tree& tree, const std::string& root) {
  std::error_code ignored;
  const fs::path full = fs::weakly_canonical(tree.root() / root, ignored);
  const bool in_kaggle = full.native().ends_with(kKaggleImages);
  for (const std::string& folder :
       {root, in_kaggle ? tidy_path((full / "../../..").native()) : root}) {
    for (const std::string_view name : kLabelFiles) {
      if (const auto file = tree.file(joined(folder, name))) return tree.root() / *file;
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
  if (holds_classes(tree_of(source).listing(part.folder))) {
    return list_classes(source, part.folder, /*with_archives=*/true);
  }
  ImagesByClass flat;
  for (std::string& file : tree_of(source).images_under(part.folder))
    flat[""].push_back({std::move(file)});
  return flat;
}

ImagesByClass list_validation(Source& source, const Part& part, const ImagesByClass& train) {
  ImagesByClass classes = list_part(source, part);
  // A tar file of a flat folder puts all images in one group that is no class.
  if (classes.size() != 1 || train.contains(classes.begin()->first)) return classes;
  const std::optional<fs::path> labels = source.val_labels.empty()
                                             ? find_labels(tree_of(source), "")
                                             : std::exchange(source.val_labels, {});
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

bool is_imagenet(Tree& tree, const std::string& folder) {
  const Part train = find_part(tree, folder, "train");
  if (train.folder.empty()) return train.exists();
  const Listing& classes = tree.listing(joined(folder, train.folder));
  if (!holds_classes(classes)) return false;
  if (classes.folders.empty() || lower_case(train.folder) != "train") return true;

  // Class folders, which need this layout only for their validation images.
  const Part val = find_part(tree, folder, "val");
  if (val.folder.empty()) return val.exists();
  const Listing& images = tree.listing(joined(folder, val.folder));
  const auto is_imagenets = [](const std::string& name) { return name.starts_with("ILSVRC"); };
  return images.folders.empty() &&
         (find_labels(tree, folder) || std::ranges::any_of(images.files, is_imagenets));
}

bool has_class_archives(Tree& tree, const std::string& folder) {
  const Listing& listing = tree.listing(folder);
  const auto is_of_a_class = [&](const std::string& name) {
    return is_tar_name(name) && split_named(stem_of(name)).split.empty();
  };
  // Beside other folders they are rather the downloads that those were unpacked from.
  const auto has_archive = [&](const std::string& name) {
    return listing.file(lower_case(name) + ".tar").has_value();
  };
  return std::ranges::count_if(listing.files, is_of_a_class) >
             std::max<Index>(1, std::ssize(listing.folders)) &&
         std::ranges::all_of(listing.folders, has_archive);
}

void read_imagenet(Source& source) {
  const Part train_part = find_part(tree_of(source), "", "train");
  if (!train_part.exists()) {
    add_class_splits(source, {{"train", list_classes(source, {}, /*with_archives=*/true)}});
    return;
  }
  ImagesByClass train = list_part(source, train_part);
  if (const auto loose = train.find(""); loose != train.end()) {
    throw BadInput("{} is in no class; training images belong in a folder or tar file for each",
                   (source.root / loose->second.front().origin).string());
  }
  const Part val = find_part(tree_of(source), "", "val");
  ImagesByClass validation;
  if (val.exists() && !train.empty()) validation = list_validation(source, val, train);
  ClassSplits splits;
  splits["train"] = std::move(train);
  splits["val"] = std::move(validation);
  add_class_splits(source, std::move(splits));
}

}  // namespace lockstep::data
