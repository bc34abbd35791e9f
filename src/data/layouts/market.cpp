// Market-1501 and the datasets that copy it: three folders of images named IDENTITY_cCAMERA...

#include <algorithm>
#include <charconv>
#include <utility>

#include "lockstep/base/error.hpp"

#include "data/layouts/layouts.hpp"
#include "data/layouts/listing.hpp"

namespace lockstep::data {
namespace {

constexpr std::string_view kTrainFolder = "bounding_box_train";
constexpr std::string_view kQueryFolder = "query";
constexpr std::string_view kGalleryFolder = "bounding_box_test";
constexpr std::string_view kJunkIdentity = "-1";

struct Shot {
  std::string file;
  std::string identity;
  std::int32_t camera = 0;
};

/// "0002" and "2" are one identity.
std::string without_leading_zeros(const std::string& identity) {
  Index number = 0;
  const char* end = identity.data() + identity.size();
  const auto [stop, error] = std::from_chars(identity.data(), end, number);
  return error == std::errc() && stop == end ? std::to_string(number) : identity;
}

std::optional<Shot> parse_shot(const std::string& file) {
  const std::string name = std::filesystem::path(file).filename();
  const std::string lower = lower_case(name);
  for (auto at = lower.find("_c", 1); at != std::string::npos; at = lower.find("_c", at + 1)) {
    std::int32_t camera = 0;
    if (std::from_chars(&name[at + 2], name.data() + name.size(), camera).ec == std::errc()) {
      return Shot{file, without_leading_zeros(name.substr(0, at)), camera};
    }
  }
  return std::nullopt;
}

std::vector<Shot> list_shots(Source& source, std::string_view folder_name) {
  const auto folder = list_folder(source.root).folder(folder_name);
  if (!folder) {
    source.notes.push_back(fmt::format("There is no folder {}.", folder_name));
    return {};
  }
  std::vector<Shot> shots;
  Index junk = 0;
  for (const std::string& file : collect_images(source, *folder)) {
    std::optional<Shot> shot = parse_shot(file);
    if (!shot) {
      source.faults.push_back(fmt::format(
          "{}: the name does not begin with identity and camera, as 0002_c1s1_000451_03.jpg does",
          (source.root / file).string()));
    } else if (shot->identity == kJunkIdentity) {
      ++junk;
    } else {
      shots.push_back(std::move(*shot));
    }
  }
  if (junk > 0) {
    source.notes.push_back(fmt::format("Left out of {} as identity -1: {}.", *folder, junk));
  }
  if (shots.empty()) source.notes.push_back(fmt::format("{} holds no usable image.", *folder));
  return shots;
}

/// Sorted as strings, 10 before 2, so that labels are those of fast-reid's classifiers.
std::vector<std::string> identities_in(const std::vector<Shot>& some,
                                       const std::vector<Shot>& more = {}) {
  std::vector<std::string> identities;
  for (const auto* shots : {&some, &more}) {
    for (const Shot& shot : *shots) identities.push_back(shot.identity);
  }
  std::ranges::sort(identities);
  identities.erase(std::ranges::unique(identities).begin(), identities.end());
  return identities;
}

void add_split(Source& source, const std::string& name, const std::vector<Shot>& shots,
               const std::vector<std::string>& identities) {
  if (shots.empty()) return;
  SourceSplit& split = source.splits.emplace_back(SourceSplit{name});
  for (const Shot& shot : shots) {
    const auto label = std::ranges::lower_bound(identities, shot.identity) - identities.begin();
    split.origins.push_back(shot.file);
    split.columns["label"].push_back(static_cast<std::int32_t>(label));
    split.columns["camera"].push_back(shot.camera);
  }
}

}  // namespace

bool is_market(const std::filesystem::path& folder) {
  const Listing listing = list_folder(folder);
  return listing.folder(kTrainFolder) || listing.folder(kGalleryFolder);
}

void list_market(Source& source) {
  const std::vector<Shot> train = list_shots(source, kTrainFolder);
  const std::vector<Shot> query = list_shots(source, kQueryFolder);
  const std::vector<Shot> gallery = list_shots(source, kGalleryFolder);
  const std::vector<std::string> test_identities = identities_in(query, gallery);
  source.kind = "reid";
  source.class_names = identities_in(train);
  add_split(source, "train", train, source.class_names);
  add_split(source, "query", query, test_identities);
  add_split(source, "gallery", gallery, test_identities);
}

}  // namespace lockstep::data
