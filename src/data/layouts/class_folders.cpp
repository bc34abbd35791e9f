// A folder of images for each class, under train/ and val/ or directly.

#include <algorithm>
#include <array>
#include <utility>

#include "lockstep/base/error.hpp"
#include "lockstep/base/strings.hpp"
#include "lockstep/data/layouts/listing.hpp"

#include "data/layouts/classes.hpp"
#include "data/layouts/layouts.hpp"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;

/// In order of preference.
constexpr std::array<std::string_view, 4> kEvaluationFolders{"val", "valid", "validation", "test"};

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
  return name == "train" || std::ranges::count(kEvaluationFolders, name) != 0;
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

void add_class_splits(Source& source, const ImagesByClass& train, const ImagesByClass& validation) {
  if (train.size() == 1) {
    throw BadInput(
        "{} has only one class with images, '{}'; name the folder that holds a folder for each "
        "class",
        source.root.string(), train.begin()->first);
  }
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
  const ImagesByClass train = list_classes(source, listing.folder("train").value_or("train"));
  ImagesByClass validation;
  ImagesByClass test;
  for (const std::string_view name : kEvaluationFolders) {
    const auto folder = listing.folder(name);
    if (!folder) continue;
    if (validation.empty()) {
      validation = list_classes(source, *folder);
      source.val_is_test = name == "test" && !validation.empty();
      if (!validation.empty()) continue;
    } else if (name == "test") {
      test = list_classes(source, *folder);
      // Competitions put their unlabelled images in a folder such as test/unknown.
      const auto is_known = [&](const auto& entry) { return train.contains(entry.first); };
      if (std::ranges::none_of(test, is_known)) test.clear();
      if (!test.empty()) continue;
    }
    source.notes.push_back(fmt::format("The folder {} is not used.", *folder));
  }
  add_class_splits(source, train, validation);
  add_split(source, "test", test);
}

bool has_class_folders(const fs::path& folder) {
  const Listing listing = list_folder(folder);
  return listing.folders.size() >= 2 && !std::ranges::all_of(listing.folders, names_a_split);
}

void list_class_folders(Source& source) {
  add_class_splits(source, list_classes(source, {}), {});
}

}  // namespace lockstep::data
