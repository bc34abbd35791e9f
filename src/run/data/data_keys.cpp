#include "run/data/data_keys.hpp"

#include <algorithm>

#include <fmt/ranges.h>

#include "lockstep/base/error.hpp"
#include "lockstep/data/layouts/named_files.hpp"
#include "lockstep/data/layouts/reid/identities.hpp"
#include "lockstep/data/shards/manifest.hpp"
#include "lockstep/tasks/packing.hpp"

namespace lockstep::run {
namespace {

namespace fs = std::filesystem;
using Keys = std::vector<std::string>;

constexpr const char* kTrain = "data.train";
constexpr const char* kTest = "data.test";
constexpr const char* kCombineAll = "data.combine_all";
constexpr const char* kClassList = "data.class_list";

/// Keys that some data cannot honour.
struct Misfit {
  Keys keys;
  /// Follows the data's path.
  std::string reason;
  std::string remedy;
};

std::string clearing(const std::string& key) {
  if (key == kCombineAll) return key + "=false";
  return key + (key == kTrain || key == kTest ? "=[]" : "=null");
}

Keys file_keys(const config::Recipe& recipe) {
  Keys keys{kClassList};
  for (const char* split : {"train", "val", "test"}) {
    for (const char* part : {"annotations", "images"}) {
      keys.push_back(fmt::format("data.{}_{}", split, part));
    }
  }
  std::erase_if(keys, [&](const std::string& key) { return !recipe.has(key); });
  return keys;
}

/// `choice` with an empty `train` or `test` filled in from the other.
data::DatasetChoice completed(data::DatasetChoice choice) {
  if (choice.test.empty()) choice.test = choice.train;
  choice.test.resize(std::min<std::size_t>(choice.test.size(), 1));
  if (choice.train.empty()) choice.train = choice.test;
  return choice;
}

Misfit misfit_of_shards(const config::Recipe& recipe, const data::DatasetChoice& wanted,
                        const data::DatasetChoice& packed) {
  Keys keys = file_keys(recipe);
  if (!keys.empty()) {
    return {keys, "holds shards, whose splits and classes were fixed in packing",
            "Give --data the raw dataset"};
  }
  if (!wanted.train.empty() && wanted.train != packed.train) keys.emplace_back(kTrain);
  if (!wanted.test.empty() && completed(wanted).test != packed.test) keys.emplace_back(kTest);
  if (wanted.combine_all && !packed.combine_all) keys.emplace_back(kCombineAll);
  return {keys, "holds shards that do not record that choice",
          "Give --data the raw datasets, or pack them with --train, --test or --combine-all"};
}

Misfit misfit_of(const config::Recipe& recipe, const fs::path& data) {
  const data::PackOptions options = tasks::pack_options_for(recipe, {});
  if (data::has_readable_manifest(data)) {
    return misfit_of_shards(recipe, options.datasets,
                            completed(data::read_manifest(data).datasets));
  }
  std::error_code ignored;
  if (!fs::exists(data, ignored)) return {};
  if (fs::is_regular_file(data, ignored) && !file_keys(recipe).empty()) {
    return {file_keys(recipe), "names its own files", "Give --data the dataset's folder"};
  }
  if (const auto& splits = options.annotation_files.splits; !splits.empty()) {
    if (data::absent_annotations(data, options.annotation_files).empty()) return {};
    return {file_keys(recipe), "has no " + splits.begin()->second.annotations.string(),
            "Name files by their paths from there"};
  }
  if (data::unused_names(data, options.datasets).empty()) return {};
  Keys keys;
  if (!options.datasets.train.empty()) keys.emplace_back(kTrain);
  if (!options.datasets.test.empty()) keys.emplace_back(kTest);
  return {keys, "is one dataset, under another name",
          "Give --data the folder that holds the datasets"};
}

bool names_several_datasets(const config::Recipe& recipe) {
  const data::DatasetChoice choice = completed(tasks::pack_options_for(recipe, {}).datasets);
  return choice.train != choice.test;
}

}  // namespace

bool says_how_data_is_read(const std::string& key) {
  return key.starts_with("data.") && key != "data.keep_overlap";
}

void require_data_keys(const config::Recipe& recipe, const fs::path& data,
                       const config::Recipe* stored) {
  Misfit misfit = misfit_of(recipe, data);
  std::erase_if(misfit.keys, [&](const std::string& key) {
    return stored != nullptr && stored->spelling(key) == recipe.spelling(key);
  });
  if (misfit.keys.empty()) return;
  Keys settings;
  Keys remedies;
  for (const std::string& key : misfit.keys) {
    settings.push_back(fmt::format("{}={}", key, recipe.spelling(key)));
    remedies.push_back(fmt::format("--set '{}'", clearing(key)));
  }
  throw BadInput("{}: {} cannot be honoured, since {} {}.\n{}, or take the data as it is: {}",
                 recipe.origin(misfit.keys.front()), fmt::join(settings, ", "), data.string(),
                 misfit.reason, misfit.remedy, fmt::join(remedies, " "));
}

std::vector<std::string> overrides_for_other_data(const config::Recipe& recipe, RecipeOrigin bearer,
                                                  const fs::path& data) {
  const bool of_config = bearer == RecipeOrigin::peers_config;
  if (of_config && names_several_datasets(recipe)) return {};
  std::vector<std::string> overrides;
  for (const std::string& key : misfit_of(recipe, data).keys) {
    if (recipe.origin(key).starts_with("--set") || (of_config && key == kCombineAll)) continue;
    overrides.push_back(clearing(key));
  }
  return overrides;
}

std::string describe_other_data(const std::vector<std::string>& overrides) {
  Keys keys;
  for (const std::string& text : overrides) keys.push_back(text.substr(0, text.find('=')));
  return fmt::format("--data takes the place of the dataset of {}.", fmt::join(keys, ", "));
}

}  // namespace lockstep::run
