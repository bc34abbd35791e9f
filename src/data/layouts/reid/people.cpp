// A folder of images for each person.

#include <algorithm>

#include "lockstep/base/error.hpp"

#include "data/layouts/layouts.hpp"
#include "data/layouts/reid/common.hpp"

namespace lockstep::data {
namespace {

/// The child of `parent` that is most plainly named after the split.
std::optional<std::string> folder_for(Tree& tree, const std::string& parent,
                                      const std::string& split) {
  std::optional<std::string> found;
  for (const std::string& name : tree.listing(parent).folders) {
    if (reid_split_named(name) != split) continue;
    if (!found || name.size() < name_of(*found).size()) found = joined(parent, name);
  }
  return found;
}

/// Names as Market's give the cameras, if all images have such names.
ReidSplits with_cameras(Source& source, const ReidRequest& request,
                        std::map<std::string, ReidImages> splits) {
  bool has_cameras = true;
  std::map<bool, std::vector<IdentityUse>> uses;
  for (auto& [split, images] : splits) {
    drop_junk(source, images);
    for (ReidImage& image : images) {
      const std::optional<ReidImage> named = parse_reid_name(image.file);
      has_cameras = has_cameras && named;
      image.camera = named ? named->camera : 0;
      if (image.identity != "0")
        uses[split == "train"].push_back({image.identity, source.root / image.file});
    }
  }
  for (auto& [split, images] : splits) {
    for (ReidImage& image : images) image.camera = has_cameras ? image.camera : 0;
  }
  if (request.train) check_tested_identities(source, uses[true], uses[false]);
  return complete_splits(source, request, std::move(splits));
}

}  // namespace

bool has_query_and_gallery(Tree& tree, const std::string& folder) {
  const auto query = folder_for(tree, folder, "query");
  // The two may be classes, among many.
  constexpr std::size_t kMostFolders = 10;
  return query && folder_for(tree, folder, "gallery") &&
         tree.listing(folder).folders.size() <= kMostFolders;
}

ReidSplits read_people(Source& source, const ReidRequest& request) {
  Tree& tree = tree_of(source);
  std::map<std::string, ReidImages> splits;
  for (const char* split : {"train", "query", "gallery"}) {
    const std::optional<std::string> folder = folder_for(tree, request.folder, split);
    for (const std::string& image :
         folder ? collect_images(source, *folder) : std::vector<std::string>()) {
      const std::vector<std::string> parts = parts_of(image.substr(folder->size()));
      std::optional<ReidImage> found = parse_reid_name(image);
      if (parts.size() > 1) found = ReidImage{image, identity_named(parts.front())};
      if (found) {
        splits[split].push_back(*found);
      } else {
        source.faults.push_back(
            fmt::format("{}: it is in no person's folder", (source.root / image).string()));
      }
    }
  }
  return with_cameras(source, request, std::move(splits));
}

ReidSplits people_of_classes(Source& source, const ReidRequest& request) {
  std::map<std::string, ReidImages> splits;
  const std::vector<SourceSplit> classified = std::exchange(source.splits, {});
  for (const SourceSplit& split : classified) {
    const std::string tested = split.name == "train" ? "train" : "test";
    ReidImages& images = splits[classified.size() == 1 ? "" : tested];
    for (std::size_t i = 0; i < split.origins.size(); ++i) {
      images.push_back(
          {split.origins[i], identity_named(source.class_names[split.columns.at("label")[i]])});
    }
  }
  source.val_is_test = false;
  return with_cameras(source, request, std::move(splits));
}

}  // namespace lockstep::data
