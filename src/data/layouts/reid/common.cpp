#include "data/layouts/reid/common.hpp"

#include <algorithm>
#include <charconv>
#include <limits>
#include <map>
#include <set>
#include <utility>

#include "lockstep/base/error.hpp"
#include "lockstep/base/random.hpp"
#include "lockstep/base/strings.hpp"
#include "lockstep/data/layouts/listing.hpp"

#include "data/layouts/survey/label_files.hpp"

namespace lockstep::data {
namespace {

/// Changing this rule would turn identities that existing runs have trained on into held-out ones.
bool is_held_out(const ReidImage& image) {
  constexpr std::uint64_t kOneInFive = std::numeric_limits<std::uint64_t>::max() / 5;
  return Random(0, 0, 0, "test " + image.identity).bits() < kOneInFive;
}

/// The indices of `images`, by identity and camera.
std::map<std::string, std::map<std::int32_t, std::vector<Index>>> grouped(
    const ReidImages& images) {
  std::map<std::string, std::map<std::int32_t, std::vector<Index>>> groups;
  for (Index i = 0; i < std::ssize(images); ++i)
    groups[images[i].identity][images[i].camera].push_back(i);
  return groups;
}

}  // namespace

std::string identity_named(const std::string& text) {
  const std::optional<Index> number = whole_number(text);
  return number ? std::to_string(*number) : text;
}

std::string reid_split_named(const std::string& name) {
  if (has_word(name, {"query", "queries", "probe"})) return "query";
  if (has_word(name, {"gallery"})) return "gallery";
  const std::string split = split_named(name).split;
  return split == "val" ? "test" : split;
}

std::optional<ReidImage> parse_reid_name(const std::string& file) {
  const std::string name = name_of(file);
  const std::string lower = lower_case(name);
  for (auto at = lower.find("_c", 1); at != std::string::npos; at = lower.find("_c", at + 1)) {
    std::int32_t camera = 0;
    if (std::from_chars(&name[at + 2], name.data() + name.size(), camera).ec == std::errc()) {
      return ReidImage{file, identity_named(name.substr(0, at)), camera};
    }
  }
  return std::nullopt;
}

std::vector<std::string> collect_images(Source& source, const std::string& folder) {
  std::vector<std::string> images = tree_of(source).images_under(folder);
  source.files.insert(source.files.end(), images.begin(), images.end());
  return images;
}

void tell_cameras_apart(Source& source, const std::vector<ReidImages*>& splits) {
  std::set<std::int32_t> cameras;
  std::map<std::string, std::int32_t> files;
  for (const ReidImages* images : splits) {
    for (const ReidImage& image : *images) {
      cameras.insert(image.camera);
      if (cameras.size() > 1) return;
      files.emplace(image.file, static_cast<std::int32_t>(files.size()));
    }
  }
  if (files.size() < 2) return;
  for (ReidImages* images : splits) {
    for (ReidImage& image : *images) image.camera = files.at(image.file);
  }
  source.notes.emplace_back(
      "The test images have one camera or none, so each counts as a camera of its own, and a query "
      "matches any other image of its identity.");
}

ReidSplits complete_splits(Source& source, const ReidRequest& request,
                           std::map<std::string, ReidImages> images) {
  tell_cameras_apart(source, {&images[""], &images["query"], &images["gallery"], &images["test"]});
  ReidSplits splits{images["train"], images["query"], images["gallery"]};
  ReidImages test = images["test"];
  if (splits.gallery.empty() && !splits.query.empty()) std::swap(splits.gallery, test);
  if (ReidImages& unassigned = images[""]; !request.train && !unassigned.empty()) {
    test = unassigned;
  } else if (!unassigned.empty()) {
    // Even if this dataset is not tested now: a later evaluation must not meet trained identities.
    test = hold_out_identities(unassigned);
    splits.train = unassigned;
    splits.unsplit = !request.combine_all;
    source.notes.emplace_back(
        test.empty() ? "The dataset has no splits, and too few identities that two cameras "
                       "have seen for any to be held out."
                     : "The dataset has no splits, so about 1 in 5 of the identities is held "
                       "out, each chosen by its own name.");
  }
  if (!test.empty()) {
    const auto [query, gallery] = choose_queries(test);
    for (const Index image : query) splits.query.push_back(test[image]);
    for (const Index image : gallery) splits.gallery.push_back(test[image]);
    source.notes.emplace_back(
        "The queries are one image for each test identity and camera, drawn with a fixed seed.");
  }
  if (request.combine_all) {
    std::ranges::copy(splits.query, std::back_inserter(splits.train));
    std::ranges::copy(splits.gallery, std::back_inserter(splits.train));
  }
  return splits;
}

void drop_junk(Source& source, ReidImages& images) {
  source.mended["Images left out as identity -1"] += static_cast<Index>(
      std::erase_if(images, [](const ReidImage& image) { return image.identity == "-1"; }));
}

// Leaving them out would gut a dataset that numbers each split from 0, and nothing tells it apart.
void check_tested_identities(Source& source, const std::vector<IdentityUse>& trained,
                             const std::vector<IdentityUse>& tested) {
  std::map<std::string_view, std::string_view> places;
  for (const IdentityUse& sighting : trained) places.emplace(sighting.identity, sighting.where);
  const auto shared = std::ranges::find_if(
      tested, [&](const IdentityUse& sighting) { return places.contains(sighting.identity); });
  if (shared == tested.end()) return;
  const std::string_view other = places.at(shared->identity);
  for (const IdentityUse& sighting : tested) places.erase(sighting.identity);
  if (places.empty()) {
    source.tests_training_identities = true;
    return;
  }
  throw BadInput(
      "{}: this identity is trained on too, at {}, so the scores would not be of new identities. "
      "Remove the training images of all that are tested; or, if each split has a numbering of "
      "its own, put a prefix such as train_ before the training identities",
      shared->where, other);
}

ReidImages hold_out_identities(ReidImages& train) {
  ReidImages test;
  std::ranges::copy_if(train, std::back_inserter(test), is_held_out);
  if (test.size() == train.size() || choose_queries(test).query.empty()) return {};
  std::erase_if(train, is_held_out);
  return test;
}

QueryChoice choose_queries(const ReidImages& test) {
  QueryChoice choice;
  for (auto& [identity, cameras] : grouped(test)) {
    Random random(0, 0, 0, "queries of " + identity);
    // A camera's only image stays in the gallery, for the other cameras' queries to find.
    bool needs_a_query =
        std::ranges::all_of(cameras, [](const auto& camera) { return camera.second.size() == 1; });
    for (auto& [camera, images] : cameras) {
      if (cameras.size() > 1 && (images.size() > 1 || std::exchange(needs_a_query, false))) {
        const auto query = images.begin() + random.below(std::ssize(images));
        choice.query.push_back(*query);
        images.erase(query);
      }
      choice.gallery.insert(choice.gallery.end(), images.begin(), images.end());
    }
  }
  return choice;
}

}  // namespace lockstep::data
