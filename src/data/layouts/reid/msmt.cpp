// MSMT17, V1 and V2: lists of path and identity, with the camera in each image's name.

#include <algorithm>
#include <charconv>
#include <set>
#include <sstream>

#include "lockstep/base/error.hpp"
#include "lockstep/base/strings.hpp"
#include "lockstep/data/layouts/listing.hpp"
#include "lockstep/io/text.hpp"

#include "data/layouts/layouts.hpp"
#include "data/layouts/reid/common.hpp"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kBlanks = " \t";

/// The third field of 0000_000_01_0303morning_0015_0.jpg.
std::optional<std::int32_t> camera_in(const std::string& name) {
  const std::size_t second = name.find('_', name.find('_') + 1);
  std::int32_t camera = 0;
  if (second == std::string::npos ||
      std::from_chars(&name[second + 1], name.data() + name.size(), camera).ec != std::errc()) {
    return std::nullopt;
  }
  return camera;
}

/// `line` is trimmed.
std::optional<ReidImage> parse_line(std::string_view line, const fs::path& images) {
  const std::size_t gap = line.find_last_of(kBlanks);
  if (gap == std::string_view::npos) return std::nullopt;
  const fs::path file = images / portable_path(trimmed(line.substr(0, gap)));
  const auto identity = whole_number(line.substr(gap + 1));
  const auto camera = camera_in(file.filename());
  if (!identity || !camera) return std::nullopt;
  return ReidImage{file, std::to_string(*identity), *camera};
}

/// `part` is "train" or "test", and says in which folder the images are.
ReidImages read_list(Source& source, const fs::path& dataset, std::string_view split,
                     const std::string& part) {
  const Listing& listing = tree_of(source).listing(dataset);
  const std::string name = fmt::format("list_{}.txt", split);
  const auto list = listing.file(name);
  if (!list) {
    source.notes.push_back(fmt::format("There is no file {}.", (dataset / name).string()));
    return {};
  }
  const fs::path file = source.root / dataset / *list;
  auto folder = listing.folder("mask_" + part + "_v2");
  if (!folder) folder = listing.folder(part);
  if (!folder) {
    throw BadInput("{0} needs the folder {1} or mask_{1}_v2 beside it", file.string(), part);
  }
  source.files.push_back(dataset / *list);
  ReidImages images;
  std::istringstream text(io::read_text(file));
  Index number = 1;
  for (std::string whole; std::getline(text, whole); ++number) {
    const std::string_view line = trimmed(whole);
    if (line.empty() || line.starts_with('#')) continue;
    const std::optional<ReidImage> image = parse_line(line, dataset / *folder);
    if (!image) {
      throw BadInput(
          "{}:{}: '{:.100}' is not a path and an identity, as in "
          "`0000/0000_000_01_0303morning_0015_0.jpg 0`, where 01 is the camera",
          file.string(), number, line);
    }
    source.files.push_back(images.emplace_back(*image).file);
  }
  if (images.empty()) source.notes.push_back(fmt::format("{} lists no image.", file.string()));
  drop_junk(source, images);
  return images;
}

/// The test identities count from 0 again; fast-reid counts them on from the training ones.
void train_on_test_images(ReidSplits& splits) {
  std::set<std::string> trained;
  for (const ReidImage& image : splits.train) trained.insert(image.identity);
  for (const ReidImages* images : {&splits.query, &splits.gallery}) {
    for (const auto& [file, identity, camera] : *images) {
      const auto number = static_cast<std::size_t>(*whole_number(identity)) + trained.size();
      splits.train.push_back({file, fmt::format("test_{}", number), camera});
    }
  }
}

}  // namespace

bool is_msmt(Tree& tree, const std::string& folder) {
  const Listing& listing = tree.listing(folder);
  return listing.file("list_query.txt") || listing.file("list_gallery.txt");
}

ReidSplits read_msmt(Source& source, const ReidRequest& request) {
  ReidSplits splits;
  if (request.train) splits.train = read_list(source, request.folder, "train", "train");
  if (request.test || request.combine_all) {
    splits.query = read_list(source, request.folder, "query", "test");
    splits.gallery = read_list(source, request.folder, "gallery", "test");
  }
  if (request.combine_all) {
    std::ranges::move(read_list(source, request.folder, "val", "train"),
                      std::back_inserter(splits.train));
    train_on_test_images(splits);
  } else if (request.train) {
    source.notes.emplace_back("As in fast-reid, list_val.txt is used only with data.combine_all.");
  }
  return splits;
}

}  // namespace lockstep::data
