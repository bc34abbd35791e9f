// Market-1501 and the datasets that copy it: three folders of images named IDENTITY_cCAMERA...

#include <utility>

#include "lockstep/base/error.hpp"
#include "lockstep/data/layouts/listing.hpp"

#include "data/layouts/layouts.hpp"
#include "data/layouts/reid/common.hpp"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;

struct Folders {
  std::string_view train;
  std::string_view query;
  std::string_view gallery;
};

constexpr Folders kMarketFolders{"bounding_box_train", "query", "bounding_box_test"};
constexpr Folders kVeriFolders{"image_train", "image_query", "image_test"};
/// Images of nobody in particular.
constexpr std::string_view kDistractors = "0";

ReidImages list_reid_images(Source& source, const fs::path& dataset, std::string_view folder_name) {
  const auto name = tree_of(source).listing(dataset).folder(folder_name);
  if (!name) {
    source.notes.push_back(fmt::format("There is no folder {}.", (dataset / folder_name).string()));
    return {};
  }
  const fs::path folder = dataset / *name;
  ReidImages images;
  for (const std::string& file : collect_images(source, folder)) {
    if (std::optional<ReidImage> image = parse_reid_name(file)) {
      images.push_back(std::move(*image));
    } else {
      source.faults.push_back(fmt::format(
          "{}: the name does not begin with identity and camera, as 0002_c1s1_000451_03.jpg does",
          (source.root / file).string()));
    }
  }
  drop_junk(source, images);
  if (images.empty()) {
    source.notes.push_back(fmt::format("{} holds no usable image.", folder.string()));
  }
  return images;
}

std::vector<IdentityUse> sightings_of(const Source& source,
                                      std::initializer_list<const ReidImages*> splits) {
  std::vector<IdentityUse> uses;
  for (const ReidImages* images : splits) {
    for (const ReidImage& image : *images) {
      if (image.identity == kDistractors) continue;
      uses.push_back({image.identity, (source.root / image.file).string()});
    }
  }
  return uses;
}

ReidSplits read_folders(Source& source, const ReidRequest& request, const Folders& folders) {
  ReidSplits splits;
  if (request.train) splits.train = list_reid_images(source, request.folder, folders.train);
  if (!request.test && !request.combine_all) return splits;
  splits.query = list_reid_images(source, request.folder, folders.query);
  splits.gallery = list_reid_images(source, request.folder, folders.gallery);
  if (request.test) {
    // These layouts number their identities across the splits.
    check_tested_identities(source, sightings_of(source, {&splits.train}),
                            sightings_of(source, {&splits.query, &splits.gallery}));
  }
  if (!request.combine_all) return splits;
  for (const ReidImages* images : {&splits.query, &splits.gallery}) {
    for (const auto& [file, identity, camera] : *images) {
      if (identity != kDistractors) splits.train.push_back({file, "test_" + identity, camera});
    }
  }
  return splits;
}

}  // namespace

bool is_market(Tree& tree, const std::string& folder) {
  const Listing& listing = tree.listing(folder);
  return listing.folder(kMarketFolders.train) || listing.folder(kMarketFolders.gallery);
}

bool is_veri(Tree& tree, const std::string& folder) {
  // The names of VeRi's training and gallery folders are too common to tell by.
  return tree.listing(folder).folder(kVeriFolders.query).has_value();
}

ReidSplits read_market(Source& source, const ReidRequest& request) {
  return read_folders(source, request, kMarketFolders);
}

ReidSplits read_veri(Source& source, const ReidRequest& request) {
  return read_folders(source, request, kVeriFolders);
}

}  // namespace lockstep::data
