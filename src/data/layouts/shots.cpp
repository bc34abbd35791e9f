#include "data/layouts/shots.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "lockstep/base/random.hpp"

#include "data/layouts/listing.hpp"

namespace lockstep::data {
namespace {

constexpr std::size_t kPeopleHeldOutOneIn = 5;

/// By identity and camera.
std::map<std::string, std::map<std::int32_t, Shots>> grouped(const Shots& shots) {
  std::map<std::string, std::map<std::int32_t, Shots>> groups;
  for (const Shot& shot : shots) groups[shot.identity][shot.camera].push_back(shot);
  return groups;
}

}  // namespace

std::string identity_named(const std::string& text) {
  const std::optional<Index> number = whole_number(text);
  return number ? std::to_string(*number) : text;
}

void drop_junk(Source& source, Shots& shots) {
  source.mended["Images left out as identity -1"] += static_cast<Index>(
      std::erase_if(shots, [](const Shot& shot) { return shot.identity == "-1"; }));
}

Shots hold_out_identities(Shots& train) {
  // Each draws its own lot, so that adding identities moves few of the others.
  std::vector<std::pair<std::uint64_t, std::string>> lots;
  const auto groups = grouped(train);
  for (const auto& [identity, cameras] : groups) {
    if (cameras.size() > 1) lots.emplace_back(Random(0, 0, 0, "test " + identity).bits(), identity);
  }
  if (lots.empty() || groups.size() < 2) return {};
  std::ranges::sort(lots);
  lots.resize(std::max<std::size_t>(lots.size() / kPeopleHeldOutOneIn, 1));
  std::set<std::string> chosen;
  for (const auto& [lot, identity] : lots) chosen.insert(identity);
  const auto is_chosen = [&](const Shot& shot) { return chosen.contains(shot.identity); };
  Shots test;
  std::ranges::copy_if(train, std::back_inserter(test), is_chosen);
  std::erase_if(train, is_chosen);
  return test;
}

void choose_queries(const Shots& test, ShotSplits& splits) {
  for (auto& [identity, cameras] : grouped(test)) {
    Random random(0, 0, 0, "queries of " + identity);
    // A camera's only image stays in the gallery, for the other cameras' queries to find.
    bool needs_a_query =
        std::ranges::all_of(cameras, [](const auto& camera) { return camera.second.size() == 1; });
    for (auto& [camera, shots] : cameras) {
      if (cameras.size() > 1 && (shots.size() > 1 || std::exchange(needs_a_query, false))) {
        const auto query = shots.begin() + random.below(std::ssize(shots));
        splits.query.push_back(*query);
        shots.erase(query);
      }
      splits.gallery.insert(splits.gallery.end(), shots.begin(), shots.end());
    }
  }
}

}  // namespace lockstep::data
