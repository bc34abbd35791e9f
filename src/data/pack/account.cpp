#include "data/pack/account.hpp"

#include <algorithm>
#include <set>

#include <fmt/ranges.h>

#include "lockstep/base/format.hpp"

#include "data/layouts/survey/names.hpp"

namespace lockstep::data {
namespace {

/// Its folders or archives if they are few, and otherwise the one that they are in.
std::string places_of(const Source& source, const SourceSplit& split) {
  constexpr std::size_t kMostPlacesNamed = 4;
  std::set<std::string> places;
  for (Index i = 0; i < std::ssize(split.origins); ++i) {
    const Place place = split.place(i);
    places.insert(place.in_archive() ? source.files[place.archive] : folder_of(split.origins[i]));
  }
  std::string top = *places.begin();
  std::vector<std::string> names;
  for (const std::string& place : places) {
    top = common_folder(top, place);
    names.push_back(place.empty() ? "the top folder" : spelt_out(place));
  }
  // A folder's name may be a person's.
  if (places.size() == 1 || (places.size() <= kMostPlacesNamed && source.kind != "reid")) {
    return fmt::to_string(fmt::join(names, ", "));
  }
  return fmt::format("{} places in {}", places.size(),
                     top.empty() ? "the top folder" : spelt_out(top));
}

}  // namespace

std::string describe_counts(const std::string& heading, const std::vector<std::string>& names,
                            const std::vector<Index>& counts) {
  constexpr std::size_t kClassesShown = 100;
  std::string text = heading + ':';
  for (std::size_t i = 0; i < std::min(names.size(), kClassesShown); ++i) {
    text += fmt::format("{} {} {}", i == 0 ? "" : ",", names[i], counts[i]);
  }
  return text + (names.size() > kClassesShown ? ", and more." : ".");
}

std::vector<std::string> account_of(const Source& source, const Manifest& manifest) {
  std::vector<std::string> account{
      fmt::format("Layout: {}, for the task {}.", source.format, source.kind)};
  std::vector<Index> by_class(source.class_names.size());
  for (const SplitRecord& split : manifest.splits) {
    Index images = 0;
    for (const ShardRecord& shard : split.shards) images += shard.samples;
    std::set<std::int32_t> identities;
    for (Index sample = 0; sample < images; ++sample) {
      for (const std::int32_t label : classes_of(split.columns, sample)) {
        source.kind == "reid" ? void(identities.insert(label)) : void(++by_class[label]);
      }
    }
    account.push_back(fmt::format(
        "{}: {}{}, from {}.",
        split.name == "val" && source.val_is_test ? "test, as val" : split.name,
        counted(images, "image"),
        identities.empty() ? "" : fmt::format(" of {} identities", identities.size()),
        places_of(source, *std::ranges::find(source.splits, split.name, &SourceSplit::name))));
  }
  if (source.kind == "classify")
    account.push_back(describe_counts("Images by class", source.class_names, by_class));
  return account;
}

}  // namespace lockstep::data
