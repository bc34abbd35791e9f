// A text file of boxes for each image, with or without a `.data` file or a data.yaml that lists the
// splits and names the classes.

#include <algorithm>
#include <set>

#include <fmt/ranges.h>

#include "lockstep/base/error.hpp"
#include "lockstep/base/strings.hpp"
#include "lockstep/io/image.hpp"
#include "lockstep/io/text.hpp"

#include "data/layouts/detection/common.hpp"
#include "data/layouts/detection/yolo_files.hpp"
#include "data/layouts/layouts.hpp"

namespace lockstep::data {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMaxLabelBytes = std::size_t{16} << 20U;
constexpr std::size_t kFilesTried = 64;

std::vector<fs::path> descriptions_in(Finder& finder, const fs::path& root) {
  std::vector<fs::path> found;
  for (const char* extension : {".data", ".yaml", ".yml"}) {
    for (const fs::path& file : finder.files({}, extension)) {
      if (is_yolo_description(root / file)) found.push_back(file);
    }
  }
  return found;
}

/// Under `labels` in place of the last `images` or `JPEGImages`, or else beside the image.
std::optional<fs::path> labels_of(Finder& finder, const fs::path& image) {
  const fs::path name = image.stem().native() + ".txt";
  fs::path below = name;
  for (fs::path folder = image.parent_path(); folder.has_filename();
       folder = folder.parent_path()) {
    const std::string part = lower_case(folder.filename());
    if (part == "images" || part == "jpegimages") {
      const auto labels = finder.folder(folder.parent_path(), {"labels"});
      if (auto file = labels ? finder.file(*labels / below) : std::nullopt) return file;
      break;
    }
    below = folder.filename() / below;
  }
  return finder.file(image.parent_path() / name);
}

/// Without a description: images/SPLIT, SPLIT/images or SPLIT; else images, or the root.
YoloDescription describe_folders(Finder& finder) {
  YoloDescription description;
  const fs::path images = finder.folder({}, {"images", "jpegimages"}).value_or("");
  for (const SplitNames& split : split_names()) {
    auto folder = finder.folder(images, split.names);
    if (!folder) folder = finder.folder({}, split.names);
    if (!folder) continue;
    description.splits[split.split] = {{finder.folder(*folder, {"images"}).value_or(*folder)}};
  }
  if (description.splits.empty()) description.splits["train"] = {{images}};
  const fs::path first = description.splits.begin()->second.front().path;
  for (const fs::path& folder : {fs::path(), finder.folder({}, {"labels"}).value_or(""), first}) {
    std::vector<fs::path> files = finder.files(folder, ".names");
    if (const auto file = finder.file(folder / "classes.txt")) files.push_back(*file);
    if (!files.empty() && description.names_file.path.empty()) {
      description.names_file.path = files.front();
    }
  }
  return description;
}

/// Judges by the file's first row alone.
bool looks_like_labels(const fs::path& file) {
  try {
    const std::vector<Line> lines = lines_of(io::read_text(file, kMaxLabelBytes));
    std::map<std::string, Index> mended;
    return !lines.empty() && !parse_yolo_labels(lines.front().text, file, {}, mended).empty();
  } catch (const BadInput&) {
    return false;
  }
}

class YoloLister {
 public:
  explicit YoloLister(Source& source) : source_(&source), finder_(source.root) {}

  void run() {
    describe();
    read_names();
    AnnotatedSplits splits;
    for (const auto& [split, entries] : description_.splits) {
      splits[split] = read_labels(split, images_of(split, entries));
    }
    if (source_->class_names.empty()) number_classes(splits);
    add_detection_splits(*source_, std::move(splits), Units::fractions);
  }

 private:
  void describe() {
    const std::vector<fs::path> files = source_->description.empty()
                                            ? descriptions_in(finder_, source_->root)
                                            : std::vector{source_->description};
    if (files.size() > 1) {
      throw BadInput(
          "{}: {} and {} both describe a dataset; name one of them instead of the folder",
          source_->root.string(), files[0].string(), files[1].string());
    }
    description_ =
        files.empty() ? describe_folders(finder_) : read_yolo_description(source_->root / files[0]);
    if (files.empty()) return;
    file_ = files[0];
    source_->files.push_back(file_);
    // Darknet runs in the folder above the file; Ultralytics's `path` is often another machine's.
    bases_ = {{}, ".."};
    if (const auto base = finder_.relocate(tidy_path(description_.base), bases_)) {
      bases_.insert(bases_.begin(), *base);
    }
    if (description_.unused_keys.empty()) return;
    source_->notes.push_back(fmt::format("These keys of {} have no effect here: {}.",
                                         file_.string(),
                                         fmt::join(description_.unused_keys, ", ")));
  }

  std::optional<fs::path> locate(const YoloDescription::Entry& entry) {
    const fs::path path = tidy_path(entry.path);
    return file_.empty() || path.empty() ? path : finder_.relocate(path, bases_);
  }

  fs::path require(const YoloDescription::Entry& entry) {
    if (const auto path = locate(entry)) return *path;
    throw BadInput("{}: there is no {:.300}, as written or in {}. Mend the path", entry.origin,
                   entry.path, source_->root.string());
  }

  void read_names() {
    std::vector<std::string>& names = source_->class_names;
    names = description_.names_file.path.empty()
                ? description_.names
                : read_class_names(*source_, require(description_.names_file));
    if (description_.classes == 0) description_.classes = std::ssize(names);
    if (names.empty() || description_.classes == std::ssize(names)) return;
    throw BadInput("{} states {} classes, but {} are named. Make the two agree",
                   (source_->root / file_).string(), description_.classes, names.size());
  }

  void number_classes(const AnnotatedSplits& splits) {
    Index classes = description_.classes;
    for (const auto& [split, images] : splits) {
      for (const AnnotatedImage& image : images) {
        for (const Object& object : image.annotation.objects) {
          classes = std::max<Index>(classes, object.label + 1);
        }
      }
    }
    for (Index i = 0; i < classes; ++i) source_->class_names.push_back(std::to_string(i));
    source_->notes.emplace_back("Nothing names the classes, so they go by their numbers.");
  }

  std::vector<fs::path> images_of(const std::string& split,
                                  const std::vector<YoloDescription::Entry>& entries) {
    std::vector<fs::path> images;
    for (const YoloDescription::Entry& entry : entries) {
      if (split == "val" && !locate(entry)) {
        throw BadInput(
            "{}: there is no {:.300}, as written or in {}. Mend the path, or remove it: without "
            "val, a tenth of train is held out",
            entry.origin, entry.path, source_->root.string());
      }
      // Exports name this split whether or not they made it.
      if (split == "test" && !locate(entry)) {
        source_->notes.push_back(fmt::format("{}: there is no {}.", entry.origin, entry.path));
        continue;
      }
      const fs::path path = require(entry);
      fs::is_directory(source_->root / path) ? add_folder(path, images) : add_list(path, images);
    }
    std::set<fs::path> seen;
    source_->mended["Images that a list repeats, taken once"] += static_cast<Index>(
        std::erase_if(images, [&](const fs::path& image) { return !seen.insert(image).second; }));
    return images;
  }

  void add_folder(const fs::path& folder, std::vector<fs::path>& images) {
    // The other files may well be labels.
    const Index stray_files = source_->stray_files;
    for (const std::string& image : collect_images(*source_, folder)) images.emplace_back(image);
    source_->stray_files = stray_files;
  }

  void add_list(const fs::path& list, std::vector<fs::path>& images) {
    std::vector<fs::path> bases = bases_;
    bases.insert(bases.begin(), list.parent_path());
    for (const auto& [number, line] : read_lines(*source_, list)) {
      if (const auto image = finder_.relocate(tidy_path(line), bases)) {
        images.push_back(*image);
      } else {
        source_->faults.push_back(fmt::format("{}:{}: there is no image {:.300}",
                                              (source_->root / list).string(), number, line));
      }
    }
  }

  std::vector<AnnotatedImage> read_labels(const std::string& split,
                                          const std::vector<fs::path>& origins) {
    std::vector<AnnotatedImage> images;
    std::vector<fs::path> files;
    std::vector<std::size_t> owners;
    for (const fs::path& origin : origins) {
      if (const auto file = labels_of(finder_, origin)) {
        files.push_back(*file);
        owners.push_back(images.size());
      }
      images.push_back({origin, annotation_named_after(origin)});
    }
    if (files.empty() && !origins.empty() && split != "test") {
      throw BadInput(
          "no image of the split '{}' has labels. Those of {} belong in {}.txt, beside it or under "
          "`labels` in place of `images`",
          split, (source_->root / origins.front()).string(), origins.front().stem().string());
    }
    source_->mended["Images without a label file, taken as background"] +=
        std::ssize(origins) - std::ssize(files);
    const std::vector<std::string> texts = read_each(
        *source_, files, [](const fs::path& file) { return io::read_text(file, kMaxLabelBytes); });
    for (std::size_t i = 0; i < files.size(); ++i) {
      images[owners[i]].annotation.objects =
          parse_yolo_labels(texts[i], source_->root / files[i],
                            {description_.classes, description_.keypoints}, source_->mended);
      source_->pack_ranks->advance();
    }
    return images;
  }

  Source* source_;
  Finder finder_;
  /// The description's file; empty if the folders alone gave the description.
  fs::path file_;
  YoloDescription description_;
  /// Where the description's paths may start.
  std::vector<fs::path> bases_;
};

}  // namespace

bool has_yolo_description(const fs::path& folder) {
  Finder finder(folder);
  return !descriptions_in(finder, folder).empty();
}

bool has_yolo_labels(const fs::path& folder) {
  Finder finder(folder);
  for (const auto& [split, entries] : describe_folders(finder).splits) {
    const fs::path images = entries.front().path;
    const std::vector<std::string>& names = finder.listing(images).files;
    for (const std::string& name : std::span(names).first(std::min(names.size(), kFilesTried))) {
      const auto labels = labels_of(finder, images / name);
      if (labels && io::is_image_file(folder / images / name) &&
          looks_like_labels(folder / *labels)) {
        return true;
      }
    }
  }
  return false;
}

void list_yolo(Source& source) {
  YoloLister(source).run();
}

}  // namespace lockstep::data
