// A COCO JSON file for each split, and its images in a folder somewhere near.

#include <algorithm>
#include <tuple>
#include <unordered_map>

#include "lockstep/base/error.hpp"
#include "lockstep/base/strings.hpp"

#include "data/layouts/detection/coco_file.hpp"
#include "data/layouts/detection/common.hpp"
#include "data/layouts/layouts.hpp"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kImagesTried = 32;
constexpr std::size_t kMostFoldersTried = 64;

bool looks_like_coco(const fs::path& file) {
  const std::string text = head_and_tail(file);
  // What a failed export leaves must be refused, or its split would go missing.
  if (text.empty()) {
    return lower_case(file.parent_path().filename() / file.filename()).find("annotations") !=
           std::string::npos;
  }
  const auto has = [&](const char* key) { return text.find(key) != std::string::npos; };
  return text.find('{') < text.find('[') &&
         (has("\"file_name\"") || has("\"categories\"") || has("\"category_id\""));
}

/// Beside COCO's own instances_*.json lie its captions, keypoints and others.
std::vector<fs::path> coco_files(Finder& finder, const fs::path& root) {
  std::vector<fs::path> files = finder.files({}, ".json");
  for (const std::string& folder : finder.listing({}).folders) {
    if (!lower_case(folder).starts_with("annotation") && split_named_in(folder).empty()) continue;
    std::vector<fs::path> inside = finder.files(folder, ".json");
    // More are one file an image, which is another format.
    if (inside.size() <= kMostFoldersTried) files.insert(files.end(), inside.begin(), inside.end());
  }
  if (files.size() > 4 * kMostFoldersTried) return {};
  std::erase_if(files, [&](const fs::path& file) { return !looks_like_coco(root / file); });
  const auto is_other = [](const fs::path& file) {
    return !lower_case(file.filename()).starts_with("instances");
  };
  if (!std::ranges::all_of(files, is_other)) std::erase_if(files, is_other);
  return files;
}

/// The file that the user named, and those whose names differ from its name only in the split.
std::vector<fs::path> with_companions(Finder& finder, const fs::path& file) {
  std::vector<fs::path> files{file};
  const std::size_t at = lower_case(file).rfind("train");
  if (at == std::string::npos) return files;
  for (const char* other : {"val", "valid", "test"}) {
    const auto found = finder.file(file.string().replace(at, std::string("train").size(), other));
    if (found) files.push_back(*found);
  }
  return files;
}

NamedSplits find_splits(Source& source, Finder& finder) {
  const std::vector<fs::path> files = source.description.empty()
                                          ? coco_files(finder, source.root)
                                          : with_companions(finder, source.description);
  return splits_named_by(source, files);
}

/// Folders named after the split come first, since splits often use the same file names.
std::vector<fs::path> likely_folders(Finder& finder, const fs::path& json, const fs::path& top,
                                     const std::string& split) {
  std::vector<fs::path> folders{json.parent_path(), top};
  for (std::size_t i = 0; i < folders.size() && folders.size() < kMostFoldersTried; ++i) {
    const fs::path parent = folders[i];
    if (i == 0 && parent == top) continue;
    for (const std::string& name : finder.listing(parent).folders) folders.push_back(parent / name);
  }
  const std::string stem = lower_case(json.stem());
  std::ranges::stable_sort(folders, {}, [&](const fs::path& folder) {
    const std::string name = lower_case(folder.filename());
    const std::string other = split_named_in(folder);
    return std::tuple(other != split, !other.empty(), name.empty() || !stem.ends_with(name));
  });
  return folders;
}

std::optional<fs::path> find_image(Finder& finder, const fs::path& folder,
                                   const Annotation& image) {
  return finder.relocate(tidy_path(image.file), std::span(&folder, 1));
}

fs::path image_folder(const Source& source, Finder& finder, const CocoFile& file,
                      const fs::path& json, const std::string& split) {
  const auto tried = std::span(file.images).first(std::min(file.images.size(), kImagesTried));
  fs::path best;
  Index most = 0;
  // The folder above is for a source that is annotations/ itself.
  for (const char* top : {"", ".."}) {
    for (const fs::path& folder : likely_folders(finder, json, top, split)) {
      const Index found = std::ranges::count_if(tried, [&](const CocoFile::Image& image) {
        return find_image(finder, folder, image.annotation).has_value();
      });
      if (found > most) std::tie(best, most) = std::tie(folder, found);
      if (most == std::ssize(tried)) return best;
    }
    if (most > 0) return best;
  }
  throw BadInput(
      "{}: its images, such as {:.200}, are in no folder near it. Put them in one named after the "
      "split, or set data.{}_annotations and data.{}_images in the recipe",
      (source.root / json).string(), tried.front().annotation.file, split, split);
}

/// Exporters write "7" in one place and 7 in another.
std::string unquoted(const std::string& id) {
  return id.starts_with('"') ? id.substr(1, id.size() - 2) : id;
}

/// Labels by category id. The first file gives the classes; a later one is matched to them by name,
/// and the ids of "val" are the ones that outputs repeat.
std::map<std::string, std::int32_t> match_classes(Source& source, const CocoFile& file,
                                                  const fs::path& json, const std::string& split) {
  const bool first = source.class_names.empty();
  std::map<std::string, std::int32_t> labels;
  for (std::size_t i = 0; i < file.categories.size(); ++i) {
    const auto& [id, name] = file.categories[i];
    std::vector<std::string>& names = source.class_names;
    if (first) {
      names.push_back(name);
      source.class_ids.push_back(id);
    }
    // Its own place first, since two categories may share a name.
    const std::size_t label =
        i < names.size() && names[i] == name ? i : std::ranges::find(names, name) - names.begin();
    if (label == names.size()) continue;
    if (split == "val") source.class_ids[label] = id;
    if (!labels.emplace(unquoted(id), static_cast<std::int32_t>(label)).second) {
      throw BadInput("{}: two categories have the id {}; give each its own", json.string(), id);
    }
  }
  return labels;
}

[[noreturn]] void refuse_category(const CocoFile& file, const CocoFile::Entry& entry,
                                  const fs::path& json) {
  const auto category = std::ranges::find(file.categories, unquoted(entry.category),
                                          [](const auto& one) { return unquoted(one.id); });
  throw BadInput("{}:{}: an annotation of the image {} has the category_id {}, {}", json.string(),
                 entry.line, entry.image, entry.category,
                 category == file.categories.end()
                     ? "which \"categories\" lacks. Add it there, or mend the annotation"
                     : fmt::format("'{}', which is no class of the training file. Add it there, or "
                                   "remove the annotation",
                                   category->name));
}

/// Gives each image its objects.
void distribute(Source& source, CocoFile& file, const fs::path& json, const std::string& split) {
  const auto labels = match_classes(source, file, json, split);
  std::unordered_map<std::string, Annotation*> images;
  for (auto& [annotation, line] : file.images) {
    if (images.emplace(unquoted(annotation.id), &annotation).second) continue;
    throw BadInput("{}:{}: a second image, {}, has the id {}; give each its own", json.string(),
                   line, annotation.file, annotation.id);
  }
  for (; !file.entries.empty(); file.entries.pop_front()) {
    CocoFile::Entry& entry = file.entries.front();
    const auto image = images.find(unquoted(entry.image));
    if (image == images.end()) {
      ++source.mended["Annotations of images that are not listed, left out"];
      continue;
    }
    const auto label = labels.find(unquoted(entry.category));
    if (label == labels.end()) refuse_category(file, entry, json);
    entry.object.label = label->second;
    image->second->objects.push_back(std::move(entry.object));
  }
  source.mended["Annotations without a bbox, left out"] += file.entries_without_box;
}

/// In the order of their ids, in which pycocotools breaks ties.
std::vector<AnnotatedImage> read_split(Source& source, Finder& finder, const std::string& split,
                                       const NamedSplit& named) {
  const fs::path json = source.root / named.annotations;
  source.files.push_back(named.annotations);
  CocoFile file = read_coco_file(json, [&] { source.pack_ranks->advance(); });
  if (file.images.empty() || file.categories.empty() || file.categories.size() > kMostClasses) {
    throw BadInput(
        "{} has {} \"images\" and {} \"categories\". COCO annotations need both, and at most {} "
        "categories",
        json.string(), file.images.size(), file.categories.size(), kMostClasses);
  }
  distribute(source, file, json, split);
  const fs::path folder = named.images.empty()
                              ? image_folder(source, finder, file, named.annotations, split)
                              : tidy_path(named.images);
  std::vector<AnnotatedImage> images;
  for (auto& [annotation, line] : file.images) {
    if (const auto origin = find_image(finder, folder, annotation)) {
      images.push_back({*origin, std::move(annotation)});
    } else {
      source.faults.push_back(fmt::format("{}:{}: the image {} is not in {}", json.string(), line,
                                          annotation.file, (source.root / folder).string()));
    }
  }
  std::ranges::stable_sort(images, {}, [](const AnnotatedImage& image) {
    return std::pair(parse_number(image.annotation.id), unquoted(image.annotation.id));
  });
  return images;
}

}  // namespace

bool is_coco(const fs::path& folder) {
  Finder finder(folder);
  return !coco_files(finder, folder).empty();
}

void list_coco(Source& source) {
  Finder finder(source.root);
  const NamedSplits named =
      source.named.splits.empty() ? find_splits(source, finder) : source.named.splits;
  AnnotatedSplits splits;
  for (const auto& [split, ignored] : split_names()) {
    if (named.contains(split)) splits[split] = read_split(source, finder, split, named.at(split));
  }
  add_detection_splits(source, std::move(splits), Units::pixels);
}

}  // namespace lockstep::data
