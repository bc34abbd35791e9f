#include "data/layouts/reid/common.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include "lockstep/base/error.hpp"
#include "lockstep/base/random.hpp"
#include "lockstep/data/layouts/listing.hpp"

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
