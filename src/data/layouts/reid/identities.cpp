// Re-identification datasets as a source: one alone, or several of a folder together.

#include "lockstep/data/layouts/reid/identities.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/ranges.h>

#include "lockstep/base/error.hpp"
#include "lockstep/base/strings.hpp"
#include "lockstep/data/layouts/listing.hpp"

#include "data/layouts/layouts.hpp"
#include "data/layouts/reid/common.hpp"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;

struct ReidLayout {
  std::string_view format;
  bool (*recognises)(Tree&, const std::string&);
  ReidSplits (*read)(Source&, const ReidRequest&);
};

constexpr std::array kReidLayouts{ReidLayout{"market", is_market, read_market},
                                  ReidLayout{"veri", is_veri, read_veri},
                                  ReidLayout{"msmt", is_msmt, read_msmt},
                                  ReidLayout{"vehicleid", is_vehicleid, read_vehicleid},
                                  ReidLayout{"veriwild", is_veriwild, read_veriwild},
                                  ReidLayout{"csv", has_reid_tables, read_tables},
                                  ReidLayout{"people", has_query_and_gallery, read_people}};

/// Where fast-reid looks for a dataset whose folder is not called as it is. In lower case.
constexpr std::array<std::pair<std::string_view, std::string_view>, 7> kUsualFolders{
    {{"market1501", "market-1501-v15.09.15"},
     {"market1501", "market-1501"},
     {"dukemtmc", "dukemtmc-reid"},
     {"msmt17", "msmt17_v1"},
     {"msmt17", "msmt17_v2"},
     {"vehicleid", "vehicleid_v1.0"},
     {"veriwild", "veri-wild"}}};

/// The formats with several test sets, which are called as their datasets are.
constexpr std::array<std::string_view, 2> kSizedDatasets{"vehicleid", "veriwild"};
/// What goes before such a name, by TestSize.
constexpr std::array<std::string_view, 4> kSizeWords{"", "small", "medium", "large"};

struct SizedName {
  /// In lower case.
  std::string dataset;
  TestSize size = TestSize::whole;
};

SizedName sized_name(const std::string& name) {
  const std::string lower = lower_case(name);
  for (const std::string_view dataset : kSizedDatasets) {
    for (std::size_t i = 0; i < kSizeWords.size(); ++i) {
      if (lower != fmt::format("{}{}", kSizeWords[i], dataset)) continue;
      return {std::string(dataset), static_cast<TestSize>(i)};
    }
  }
  return {lower};
}

/// The size that the tested dataset's name asks for. It is added to the source's variant.
TestSize choose_test_size(Source& source) {
  const auto& [train, tests, combine_all] = source.datasets;
  const std::vector<std::string>& names = tests.empty() ? train : tests;
  const TestSize size = names.empty() ? TestSize::whole : sized_name(names.front()).size;
  source.variant += kSizeWords.at(static_cast<std::size_t>(size));
  return size;
}

struct Found {
  /// Relative to the folder of datasets.
  fs::path folder;
  const ReidLayout* layout = nullptr;
};

const ReidLayout* layout_of(const fs::path& folder) {
  const PackRanks alone({});
  Tree tree(folder, alone);
  for (const ReidLayout& layout : kReidLayouts) {
    if (layout.recognises(tree, "")) return &layout;
  }
  return nullptr;
}

/// What the folder of the dataset `name` may be called, in lower case, the likeliest first.
std::vector<std::string> folder_names(const std::string& name) {
  const std::string own = sized_name(name).dataset;
  std::vector<std::string> names;
  for (const auto& [dataset, usual] : kUsualFolders) {
    if (dataset == own) names.emplace_back(usual);
  }
  names.push_back(own);
  return names;
}

/// The folders in `parent` that may be the dataset `name`, the likeliest first.
std::vector<std::string> folders_for(const fs::path& parent, const std::string& name) {
  const Listing listing = list_folder(parent);
  std::vector<std::string> folders;
  for (const std::string& usual : folder_names(name)) {
    if (const auto folder = listing.folder(usual)) folders.push_back(*folder);
  }
  return folders;
}

/// Unpacking often leaves the dataset in a second folder of a like name.
std::optional<Found> find_dataset(const fs::path& root, const std::string& name) {
  for (const fs::path folder : folders_for(root, name)) {
    if (const ReidLayout* layout = layout_of(root / folder)) return Found{folder, layout};
    for (const std::string& inner : folders_for(root / folder, name)) {
      const ReidLayout* layout = layout_of(root / folder / inner);
      if (layout != nullptr) return Found{folder / inner, layout};
    }
  }
  return std::nullopt;
}

Found require_dataset(const fs::path& root, const std::string& name) {
  if (const std::optional<Found> found = find_dataset(root, name)) return *found;
  std::vector<std::string> folders = list_folder(root).folders;
  folders.resize(std::min<std::size_t>(folders.size(), 20));
  throw BadInput(
      "{} has no re-identification dataset '{}'; its folders are: {}. Name one of those in "
      "data.train and data.test, or give the dataset's own folder",
      root.string(), name, folders.empty() ? "none" : fmt::to_string(fmt::join(folders, ", ")));
}

/// Sorted as strings, 10 before 2, so that labels are those of fast-reid's classifiers.
std::vector<std::string> identities_in(const ReidImages& some, const ReidImages& more = {}) {
  std::vector<std::string> identities;
  for (const ReidImages* images : {&some, &more}) {
    for (const ReidImage& image : *images) identities.push_back(image.identity);
  }
  std::ranges::sort(identities);
  identities.erase(std::ranges::unique(identities).begin(), identities.end());
  return identities;
}

void add_identity_split(Source& source, const std::string& name, const ReidImages& images,
                        const std::vector<std::string>& identities) {
  if (images.empty()) return;
  SourceSplit& split = source.splits.emplace_back(SourceSplit{name});
  for (const ReidImage& image : images) {
    const auto label = std::ranges::lower_bound(identities, image.identity) - identities.begin();
    split.origins.push_back(image.file);
    split.columns["label"].push_back(static_cast<std::int32_t>(label));
    split.columns["camera"].push_back(image.camera);
  }
}

void add_splits(Source& source, const ReidSplits& splits) {
  const std::vector<std::string> test_identities = identities_in(splits.query, splits.gallery);
  source.kind = "reid";
  source.unsplit = splits.unsplit;
  source.class_names = identities_in(splits.train);
  add_identity_split(source, "train", splits.train, source.class_names);
  add_identity_split(source, "query", splits.query, test_identities);
  add_identity_split(source, "gallery", splits.gallery, test_identities);
}

ReidSplits read_reid_images(Source& source, const ReidLayout& layout, const ReidRequest& request) {
  ReidSplits splits = layout.read(source, request);
  tell_cameras_apart(source, {&splits.query, &splits.gallery});
  std::map<std::string, std::string> files;
  for (const ReidImages* images : {&splits.train, &splits.query, &splits.gallery}) {
    for (const ReidImage& image : *images)
      files.try_emplace(image.identity, source.root / image.file);
  }
  refuse_lookalikes("identities", files);
  return splits;
}

/// `place` is relative to the root.
void list_one(Source& source, const ReidLayout& layout, const fs::path& place) {
  const bool combine_all = source.datasets.combine_all;
  source.format = layout.format;
  source.variant = combine_all ? "combine all" : "";
  const ReidRequest request{
      .folder = place, .combine_all = combine_all, .size = choose_test_size(source)};
  add_splits(source, read_reid_images(source, layout, request));
}

void list_several(Source& source, const std::vector<std::string>& names, const Found& test) {
  const bool combine_all = source.datasets.combine_all;
  source.variant =
      fmt::format("{}; {}; {}", fmt::join(names, "/"), test.folder.string(), combine_all);
  const TestSize size = choose_test_size(source);
  ReidSplits all;
  std::vector<fs::path> folders;
  std::vector<std::string_view> formats;
  const auto read = [&](const Found& found, bool train) {
    const bool tested = found.folder == test.folder;
    ReidSplits splits = read_reid_images(source, *found.layout,
                                         {found.folder, train, tested, train && combine_all, size});
    folders.push_back(found.folder);
    formats.push_back(found.layout->format);
    if (tested) std::tie(all.query, all.gallery) = std::tie(splits.query, splits.gallery);
    return splits.train;
  };
  for (const std::string& name : names) {
    const Found found = require_dataset(source.root, name);
    if (std::ranges::count(folders, found.folder) > 0) {
      throw BadInput("data.train names {} twice", (source.root / found.folder).string());
    }
    const ReidImages train = read(found, true);
    if (train.empty() && source.faults.empty()) {
      throw BadInput("{} has no training images; take {} out of data.train",
                     (source.root / found.folder).string(), name);
    }
    const std::string prefix = names.size() > 1 ? lower_case(name) + "_" : "";
    for (const auto& [file, identity, camera] : train) {
      all.train.push_back({file, prefix + identity, camera});
    }
  }
  if (std::ranges::count(folders, test.folder) == 0) read(test, false);
  source.format = fmt::to_string(fmt::join(formats, "+"));
  add_splits(source, all);
}

}  // namespace

bool holds_identities(const fs::path& root, const std::string& name) {
  std::error_code ignored;
  return fs::is_directory(root, ignored) && find_dataset(root, name).has_value();
}

std::vector<std::string> unused_names(const fs::path& root, const DatasetChoice& choice) {
  std::vector<std::string> names = choice.train;
  if (!choice.test.empty() && std::ranges::count(names, choice.test.front()) == 0) {
    names.push_back(choice.test.front());
  }
  std::error_code ignored;
  // In a folder of datasets, a name that is not found is a fault of its own.
  const bool is_folder = fs::is_directory(root, ignored);
  const ReidLayout* layout = is_folder ? layout_of(root) : nullptr;
  const bool is_one = is_folder ? layout != nullptr : fs::exists(root, ignored);
  if (names.empty() || !is_one) return {};
  const std::string own = lower_case(fs::canonical(root, ignored).filename().string());
  std::erase_if(names, [&](const std::string& name) {
    // No other dataset has either of these layouts, whatever its folder is called.
    const bool by_layout = layout != nullptr && layout->format == sized_name(name).dataset &&
                           std::ranges::count(kSizedDatasets, layout->format) > 0;
    return by_layout || std::ranges::count(folder_names(name), own) > 0 ||
           holds_identities(root, name);
  });
  return names;
}

void read_identities(Source& source) {
  list_one(source, *std::ranges::find(kReidLayouts, source.format, &ReidLayout::format), "");
}

void read_classes_as_people(Source& source) {
  list_one(source, {"people", nullptr, people_of_classes}, "");
}

bool read_chosen_identities(Source& source) {
  if (std::error_code ignored; fs::is_regular_file(source.root, ignored)) {
    if (!is_reid_table(source.root)) return false;
    const fs::path table = source.root.filename();
    survey_from(source, fs::absolute(source.root).parent_path());
    list_one(source, *std::ranges::find(kReidLayouts, "csv", &ReidLayout::format), table);
    return true;
  }
  const auto& [train, tests, combine_all] = source.datasets;
  if (train.empty() && tests.empty()) return false;
  const std::string tested = tests.empty() ? train.front() : tests.front();
  const std::vector<std::string> names = train.empty() ? std::vector{tested} : train;
  if (layout_of(source.root) != nullptr && !find_dataset(source.root, tested)) return false;

  const Found test = require_dataset(source.root, tested);
  if (names.size() == 1 && require_dataset(source.root, names[0]).folder == test.folder) {
    survey_from(source, source.root / test.folder);
    list_one(source, *test.layout, "");
  } else {
    list_several(source, names, test);
  }
  return true;
}

}  // namespace lockstep::data
