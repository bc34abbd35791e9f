// VehicleID and VeRi-Wild: lists in train_test_split/, with test sets of several sizes.

#include <algorithm>
#include <array>
#include <limits>
#include <unordered_map>
#include <utility>

#include "lockstep/base/error.hpp"
#include "lockstep/base/random.hpp"
#include "lockstep/base/strings.hpp"
#include "lockstep/data/layouts/listing.hpp"

#include "data/layouts/layouts.hpp"
#include "data/layouts/reid/common.hpp"
#include "data/layouts/survey/names.hpp"
#include "data/layouts/syntax/lines.hpp"

namespace lockstep::data {
namespace {

constexpr std::string_view kVehicleLists = "train_test_split";

/// The identities in each test set, by TestSize.
using VehicleCounts = std::array<int, 4>;
constexpr VehicleCounts kVehicleIdTests{13164, 800, 1600, 2400};
constexpr VehicleCounts kVeriWildTests{10000, 3000, 5000, 10000};

std::string vehicle_path(Source& source, const std::string& parent, std::string_view name,
                         bool is_folder) {
  const Listing& listing = tree_of(source).listing(parent);
  const auto found = is_folder ? listing.folder(name) : listing.file(name);
  if (!found) throw BadInput("{} is missing", (source.root / parent / name).string());
  return joined(parent, *found);
}

/// The text before the first of `marks`, or all of it.
std::string_view text_before(std::string_view text, std::string_view marks) {
  return trimmed(text.substr(0, text.find_first_of(marks)));
}

/// Some releases list their images with the extension, and some without.
std::string with_jpg(std::string_view name) {
  const std::string path = portable_path(name);
  return path.find('.') == std::string::npos ? path + ".jpg" : path;
}

class VehicleLists {
 public:
  VehicleLists(Source& source, const std::string& dataset, std::string_view images)
      : source_(&source),
        lists_(vehicle_path(source, dataset, kVehicleLists, true)),
        images_(vehicle_path(source, dataset, images, true)) {}

  /// `parse` gives a line's image, with its path from the folder of images; or nothing, if the line
  /// is not as `form` describes it.
  template <class Parse>
  ReidImages read(const std::string& name, std::string_view form, const Parse& parse) const {
    ReidImages images;
    for (const Line& line : lines(name)) {
      std::optional<ReidImage> image = parse(std::string_view(line.text));
      if (!image) refuse(name, line, form);
      image->file = joined(images_, image->file);
      source_->files.push_back(image->file);
      images.push_back(std::move(*image));
    }
    return images;
  }

  std::vector<Line> lines(const std::string& name) const {
    return read_lines(*source_, vehicle_path(*source_, lists_, name, false));
  }

  [[noreturn]] void refuse(const std::string& name, const Line& line, std::string_view form) const {
    throw BadInput("{}:{}: '{:.100}' is not {}", (source_->root / lists_ / name).string(),
                   line.number, line.text, form);
  }

 private:
  Source* source_;
  std::string lists_;
  std::string images_;
};

/// VehicleID names no cameras, so each image counts as one.
ReidImages vehicleid_list(const VehicleLists& lists, const std::string& name) {
  std::int32_t camera = 0;
  const auto parse = [&](std::string_view line) -> std::optional<ReidImage> {
    const std::string_view image = text_before(line, " \t");
    const auto identity = whole_number(trimmed(line.substr(image.size())));
    if (!identity) return std::nullopt;
    return ReidImage{with_jpg(image), std::to_string(*identity), camera++};
  };
  return lists.read(name, "an image and an identity, as in `0000123 45`", parse);
}

/// One image of each identity is the gallery. It is chosen by its name, so neither the order of the
/// lines nor the size of the set changes it.
ReidSplits draw_gallery(const ReidImages& test) {
  const auto draw = [](const ReidImage& image) {
    return Random(0, 0, 0, "gallery " + stem_of(image.file)).bits();
  };
  std::map<std::string, const ReidImage*> chosen;
  for (const ReidImage& image : test) {
    const ReidImage*& best = chosen[image.identity];
    if (best == nullptr || draw(image) < draw(*best)) best = &image;
  }
  ReidSplits splits;
  for (const ReidImage& image : test) {
    (chosen.at(image.identity)->file == image.file ? splits.gallery : splits.query)
        .push_back(image);
  }
  return splits;
}

/// By each image's path from the folder of images.
std::unordered_map<std::string, std::int32_t> veriwild_cameras(const VehicleLists& lists) {
  const std::string name = "vehicle_info.txt";
  std::unordered_map<std::string, std::int32_t> cameras;
  for (bool first = true; const Line& line : lists.lines(name)) {
    const std::string_view text = line.text;
    const auto camera = whole_number(text_before(text.substr(text.find(';') + 1), ";"));
    const bool may_be_heading = std::exchange(first, false);
    if (camera && *camera >= 0 && *camera <= std::numeric_limits<std::int32_t>::max()) {
      cameras[with_jpg(text_before(text, ";"))] = static_cast<std::int32_t>(*camera);
    } else if (!may_be_heading) {
      lists.refuse(name, line, "an image and its camera, as in `00001/000123;45;...`");
    }
  }
  return cameras;
}

/// `list` reads one of the dataset's lists, and `test` the test set of so many identities.
template <class List, class Test>
ReidSplits vehicle_splits(Source& source, const ReidRequest& request, const VehicleCounts& counts,
                          const List& list, const Test& test) {
  ReidSplits splits;
  if (request.test) {
    const int count = counts.at(static_cast<std::size_t>(request.size));
    splits = test(count);
    source.notes.push_back(fmt::format("The test set is the one of {} vehicles.", count));
  }
  if (request.train) splits.train = list("train_list.txt");
  if (!request.combine_all) return splits;
  const ReidSplits whole = test(counts.front());
  for (const ReidImages* images : {&whole.query, &whole.gallery}) {
    for (const auto& [file, identity, camera] : *images) {
      splits.train.push_back({file, "test_" + identity, camera});
    }
  }
  return splits;
}

bool has_vehicle_list(Tree& tree, const std::string& folder, std::string_view start) {
  const auto lists = tree.listing(folder).folder(kVehicleLists);
  return lists &&
         std::ranges::any_of(tree.listing(joined(folder, *lists)).files,
                             [&](const auto& name) { return lower_case(name).starts_with(start); });
}

}  // namespace

bool is_vehicleid(Tree& tree, const std::string& folder) {
  return has_vehicle_list(tree, folder, "test_list_") && tree.listing(folder).folder("image");
}

bool is_veriwild(Tree& tree, const std::string& folder) {
  return has_vehicle_list(tree, folder, "vehicle_info.txt");
}

ReidSplits read_vehicleid(Source& source, const ReidRequest& request) {
  const VehicleLists lists(source, request.folder, "image");
  const auto list = [&](const std::string& name) { return vehicleid_list(lists, name); };
  if (request.test) {
    source.notes.emplace_back(
        "The gallery is one image of each test vehicle, drawn with a fixed seed.");
  }
  return vehicle_splits(source, request, kVehicleIdTests, list, [&](int count) {
    return draw_gallery(list(fmt::format("test_list_{}.txt", count)));
  });
}

ReidSplits read_veriwild(Source& source, const ReidRequest& request) {
  const VehicleLists lists(source, request.folder, "images");
  const auto cameras = veriwild_cameras(lists);
  const auto parse = [&](std::string_view line) -> std::optional<ReidImage> {
    const auto found = cameras.find(with_jpg(text_before(line, " \t")));
    if (found == cameras.end()) return std::nullopt;
    const auto& [file, camera] = *found;
    return ReidImage{file, identity_named(folder_of(file)), camera};
  };
  const auto list = [&](const std::string& name) {
    return lists.read(name, "an image that vehicle_info.txt has, as in `00001/000123`", parse);
  };
  return vehicle_splits(source, request, kVeriWildTests, list, [&](int count) {
    return ReidSplits{.query = list(fmt::format("test_{}_query.txt", count)),
                      .gallery = list(fmt::format("test_{}.txt", count))};
  });
}

}  // namespace lockstep::data
