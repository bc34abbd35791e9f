// A folder of images for each class, under train/ and val/ or directly.

#include <algorithm>
#include <array>
#include <utility>

#include "lockstep/base/error.hpp"
#include "lockstep/base/random.hpp"

#include "data/layouts/classes.hpp"
#include "data/layouts/layouts.hpp"
#include "data/layouts/listing.hpp"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;

/// In order of preference.
constexpr std::array<std::string_view, 4> kValidationFolders{"val", "valid", "validation", "test"};
constexpr Index kHeldOutOneIn = 10;

/// Moves a share of each class out of `train`: the same images whatever the recipe's seed.
ImagesByClass hold_out(Source& source, ImagesByClass& train) {
  ImagesByClass validation;
  for (auto& [name, images] : train) {
    const Index count = std::ssize(images);
    const Index share = count < 2 ? 0 : std::max<Index>(count / kHeldOutOneIn, 1);
    const std::vector<Index> rank = Random(0, 0, 0, "validation of " + name).permutation(count);
    std::vector<ListedImage> kept;
    for (Index i = 0; i < count; ++i) {
      (rank[i] < share ? validation[name] : kept).push_back(std::move(images[i]));
    }
    images = std::move(kept);
  }
  source.notes.push_back(fmt::format(
      "There are no class folders for validation, so val is 1 in {} images of each class, drawn "
      "with a fixed seed.",
      kHeldOutOneIn));
  return validation;
}

void add_split(Source& source, const std::string& name, const ImagesByClass& classes) {
  if (classes.empty()) return;
  SourceSplit& split = source.splits.emplace_back(SourceSplit{name});
  for (const auto& [class_name, images] : classes) {
    const auto known = std::ranges::lower_bound(source.class_names, class_name);
    if (known == source.class_names.end() || *known != class_name) {
      throw BadInput(
          "{}: its class '{}' is not among the {} classes of the training images; rename or remove "
          "the folder",
          (source.root / images.front().origin).string(), class_name, source.class_names.size());
    }
    for (const ListedImage& image : images) {
      split.origins.push_back(image.origin);
      split.places.push_back(image.place);
    }
    split.columns["label"].resize(split.origins.size(),
                                  static_cast<std::int32_t>(known - source.class_names.begin()));
  }
}

bool names_a_split(const std::string& folder) {
  const std::string name = lower_case(folder);
  return name == "train" || std::ranges::count(kValidationFolders, name) != 0;
}

}  // namespace

ImagesByClass list_classes(Source& source, const fs::path& folder, bool with_archives) {
  const Listing listing = list_folder(source.root / folder);
  std::vector<std::string> archives;
  for (const std::string& name : listing.files) {
    if (with_archives && is_tar_name(name)) archives.push_back(folder / name);
  }
  source.stray_files += std::ssize(listing.files) - std::ssize(archives);
  // Beside its tar file, a class folder may be only half unpacked.
  ImagesByClass classes = list_class_archives(source, archives);
  std::vector<fs::path> folders;
  for (const std::string& name : listing.folders) {
    if (!classes.contains(name)) folders.push_back(folder / name);
  }
  std::vector<std::vector<std::string>> images = collect_images_of_each(source, folders);
  for (std::size_t i = 0; i < folders.size(); ++i) {
    if (images[i].empty()) {
      source.notes.push_back(note_of_no_class(folders[i]));
      continue;
    }
    std::vector<ListedImage>& members = classes[folders[i].filename()];
    for (std::string& file : images[i]) members.push_back({std::move(file)});
  }
  return classes;
}

void add_class_splits(Source& source, ImagesByClass train, ImagesByClass validation) {
  if (train.size() == 1) {
    throw BadInput(
        "{} has only one class with images, '{}'; name the folder that holds a folder for each "
        "class",
        source.root.string(), train.begin()->first);
  }
  if (validation.empty()) validation = hold_out(source, train);
  source.kind = "classify";
  for (const auto& [name, images] : train) source.class_names.push_back(name);
  add_split(source, "train", train);
  add_split(source, "val", validation);
}

bool has_split_class_folders(const fs::path& folder) {
  // A train/ that holds only images may be the class of railway trains.
  const auto train = list_folder(folder).folder("train");
  return train && !list_folder(folder / *train).folders.empty();
}

void list_split_class_folders(Source& source) {
  const Listing listing = list_folder(source.root);
  ImagesByClass train = list_classes(source, listing.folder("train").value_or("train"));
  ImagesByClass validation;
  for (const std::string_view name : kValidationFolders) {
    const auto folder = listing.folder(name);
    if (!folder) continue;
    if (validation.empty()) {
      validation = list_classes(source, *folder);
      if (!validation.empty()) continue;
    }
    source.notes.push_back(fmt::format("The folder {} is not used.", *folder));
  }
  add_class_splits(source, std::move(train), std::move(validation));
}

bool has_class_folders(const fs::path& folder) {
  const Listing listing = list_folder(folder);
  return listing.folders.size() >= 2 && !std::ranges::all_of(listing.folders, names_a_split);
}

void list_class_folders(Source& source) {
  add_class_splits(source, list_classes(source, {}), {});
}

}  // namespace lockstep::data
