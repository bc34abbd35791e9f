// A text file of boxes for each image, with or without a `.data` file or a data.yaml that lists the
// splits and names the classes.

#include <algorithm>
#include <set>

#include <fmt/ranges.h>

#include "lockstep/base/error.hpp"
#include "lockstep/io/text.hpp"

#include "data/layouts/detection/common.hpp"
#include "data/layouts/detection/yolo_files.hpp"
#include "data/layouts/layouts.hpp"
#include "data/layouts/survey/matching.hpp"
#include "data/layouts/survey/pairs.hpp"
#include "data/layouts/survey/splits.hpp"

namespace lockstep::data {
namespace {

constexpr std::size_t kFilesTriedForPoses = 64;

std::string read_yolo_text(const std::filesystem::path& file) {
  return io::read_text(file, std::size_t{16} << 20U);
}

std::vector<std::string> descriptions_in(Tree& tree, const std::string& folder) {
  std::vector<std::string> found;
  for (const std::string& name : tree.listing(folder).files) {
    if (is_yolo_description(tree.root() / folder / name)) found.push_back(joined(folder, name));
  }
  return found;
}

/// Reads the label files, whose numbers count in the description's names or in a list near them.
class YoloLabels {
 public:
  YoloLabels(Source& source, YoloRules rules, std::optional<ClassList> names)
      : source_(&source), rules_(rules), described_(std::move(names)) {}

  void read(const PairsBySplit& pairs) {
    AnnotatedSplits splits;
    for (const char* split : kSplits) {
      if (pairs.contains(split)) splits[split] = read_split(pairs.at(split));
    }
    if (source_->class_names.empty()) {
      for (Index i = 0; i < std::max(rules_.classes, most_classes_); ++i) {
        source_->class_names.push_back(std::to_string(i));
      }
      source_->notes.emplace_back("Nothing names the classes, so they go by their numbers.");
    }
    add_detection_splits(*source_, std::move(splits), Units::fractions);
  }

 private:
  struct Numbering {
    std::optional<ClassList> list;
    /// The source's label for each number.
    std::vector<std::int32_t> labels;
  };

  /// Names that were only respelt are no conflict, but one that has another number is.
  void check_against_description(const std::string& folder) const {
    const std::optional<ClassList> own = class_list_in(*source_, folder);
    const std::vector<std::string>& names = described_->names;
    for (std::size_t i = 0; own && own->file != described_->file && i < own->names.size(); ++i) {
      const bool fits = i < names.size() && names[i] == own->names[i];
      if (fits || std::ranges::count(names, own->names[i]) == 0) continue;
      throw BadInput(
          "{}: {} and {} give the class '{:.100}' different numbers. Remove the one that the "
          "labels "
          "were not made with",
          source_->root.string(), described_->file, own->file, own->names[i]);
    }
  }

  const Numbering& numbering_for(const LabelPair& pair) {
    const std::string folder = folder_of(pair.label);
    const auto [entry, is_new] = numberings_.try_emplace(folder);
    Numbering& found = entry->second;
    if (!is_new) return found;
    if (described_) check_against_description(folder);
    found.list = described_ ? described_ : class_list_for(*source_, folder, folder_of(pair.image));
    if (found.list) found.labels = merge_classes(*source_, found.list->names);
    return found;
  }

  std::vector<Object> objects_of(const LabelPair& pair, const std::string& text, bool keypoints) {
    const Numbering& numbering = numbering_for(pair);
    const YoloRules rules{numbering.list ? std::ssize(numbering.labels) : rules_.classes,
                          keypoints};
    std::vector<Object> objects =
        parse_yolo_labels(text, source_->root / pair.label, rules, source_->mended);
    for (Object& object : objects) {
      most_classes_ = std::max<Index>(most_classes_, object.label + 1);
      if (!numbering.list) continue;
      if (const std::string& name = numbering.list->names[object.label];
          is_placeholder_class(name)) {
        throw BadInput(
            "{} has the class {}, which is {} in {}. Remove from that list the names that the "
            "labels "
            "do not count",
            (source_->root / pair.label).string(), object.label, name, numbering.list->file);
      }
      object.label = numbering.labels[object.label];
    }
    return objects;
  }

  bool holds_poses(const std::vector<std::string>& files) const {
    if (rules_.keypoints) return true;
    std::string rows;
    const std::size_t stride = 1 + files.size() / kFilesTriedForPoses;
    for (std::size_t i = 0; i < files.size(); i += stride)
      rows += read_yolo_text(source_->root / files[i]);
    return are_pose_rows(rows);
  }

  std::vector<AnnotatedImage> read_split(const std::vector<LabelPair>& pairs) {
    if (described_) merge_classes(*source_, described_->names);
    std::vector<AnnotatedImage> images;
    std::vector<std::size_t> owners;
    for (const LabelPair& pair : pairs) {
      if (!pair.label.empty()) owners.push_back(images.size());
      images.push_back({pair.image});
    }
    source_->mended["Images without a label file, taken as background"] +=
        std::ssize(images) - std::ssize(owners);
    const std::vector<std::string> files = labels_in(pairs);
    const bool keypoints = holds_poses(files);
    if (keypoints)
      source_->mended["Label files of poses, of which the boxes are taken"] += std::ssize(files);
    read_each(*source_, files, read_yolo_text, [&](std::size_t i, const std::string& text) {
      if (text.empty()) return;
      images[owners[i]].annotation.objects = objects_of(pairs[owners[i]], text, keypoints);
    });
    return images;
  }

  Source* source_;
  YoloRules rules_;
  std::optional<ClassList> described_;
  /// By folder of labels.
  std::map<std::string, Numbering> numberings_;
  Index most_classes_ = 0;
};

/// Finds the images that a description names, and their labels as Darknet and Ultralytics do.
class DescribedYolo {
 public:
  DescribedYolo(Source& source, std::string file)
      : source_(&source),
        tree_(&tree_of(source)),
        file_(std::move(file)),
        description_(read_yolo_description(source.root / file_)) {}

  void run() {
    source_->files.push_back(file_);
    // Darknet runs in the folder above the file; Ultralytics's `path` is often another machine's.
    if (const auto base = tree_->relocate(tidy_path(description_.base), bases_)) {
      bases_.insert(bases_.begin(), *base);
    }
    if (!description_.unused_keys.empty()) {
      source_->notes.push_back(fmt::format("These keys of {} have no effect here: {}.", file_,
                                           fmt::join(description_.unused_keys, ", ")));
    }
    std::optional<ClassList> names = read_names();
    PairsBySplit splits;
    for (const auto& [split, entries] : description_.splits) {
      splits[split] = with_labels(split, images_of(split, entries));
    }
    find_orphans(splits);
    YoloLabels(*source_, {description_.classes, description_.keypoints}, std::move(names))
        .read(splits);
  }

 private:
  std::optional<std::string> locate(const YoloDescription::Entry& entry) {
    const std::string path = tidy_path(entry.path);
    return path.empty() ? path : tree_->relocate(path, bases_);
  }

  std::string require(const YoloDescription::Entry& entry) {
    if (const auto path = locate(entry)) return *path;
    throw BadInput("{}: there is no {:.300}, as written or in {}. Mend the path", entry.origin,
                   entry.path, source_->root.string());
  }

  std::optional<ClassList> read_names() {
    ClassList list = description_.names_file.path.empty()
                         ? ClassList{file_, description_.names}
                         : read_class_list(*source_, require(description_.names_file));
    if (list.names.empty()) return std::nullopt;
    if (description_.classes == 0 || description_.classes == std::ssize(list.names)) return list;
    throw BadInput("{} states {} classes, but {} are named. Make the two agree",
                   (source_->root / file_).string(), description_.classes, list.names.size());
  }

  std::vector<std::string> images_of(const std::string& split,
                                     const std::vector<YoloDescription::Entry>& entries) {
    std::vector<std::string> images;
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
      const std::string path = require(entry);
      std::ranges::move(tree_->file(path) ? images_listed(split, path) : tree_->images_under(path),
                        std::back_inserter(images));
    }
    std::set<std::string> seen;
    source_->mended["Images that a list repeats, taken once"] += static_cast<Index>(std::erase_if(
        images, [&](const std::string& image) { return !seen.insert(image).second; }));
    return images;
  }

  std::vector<std::string> images_listed(const std::string& split, const std::string& list) {
    const std::vector<Line> lines = read_lines(*source_, list);
    std::vector<std::string> images(lines.size());
    std::ranges::transform(lines, images.begin(), &Line::text);
    images = find_images(*source_, {.path = list, .split = split, .bases = bases_}, images);
    for (std::size_t i = 0; i < lines.size(); ++i) {
      if (!images[i].empty()) continue;
      source_->faults.push_back(fmt::format("{}:{}: there is no image {:.300}",
                                            (source_->root / list).string(), lines[i].number,
                                            lines[i].text));
    }
    std::erase(images, "");
    return images;
  }

  /// Under `labels` in place of the last `images` or `JPEGImages`, or else beside the image.
  std::string label_of(const std::string& image) {
    const std::string file = joined(folder_of(image), stem_of(image) + ".txt");
    for (std::string folder = folder_of(image); folder.size() > 1; folder = folder_of(folder)) {
      if (image_folder_rank(name_of(folder)) > image_folder_rank("images")) continue;
      const std::string labels = joined(folder_of(folder), "labels");
      if (const auto found = tree_->file(labels + file.substr(folder.size()))) return *found;
      break;
    }
    return tree_->file(file).value_or("");
  }

  std::vector<LabelPair> with_labels(const std::string& split,
                                     const std::vector<std::string>& images) {
    std::vector<LabelPair> pairs;
    pairs.reserve(images.size());
    for (const std::string& image : images) pairs.push_back({label_of(image), image});
    if (images.empty() || split == "test" || !labels_in(pairs).empty()) return pairs;
    throw BadInput(
        "no image of the split '{}' has labels. Those of {} belong in {}.txt, beside it or under "
        "`labels` in place of `images`",
        split, (source_->root / images.front()).string(), stem_of(images.front()));
  }

  /// A label file without an image may belong to one that would train as background.
  void find_orphans(const PairsBySplit& splits) {
    std::map<std::string, std::set<std::string>> image_folders;
    for (const auto& [split, pairs] : splits) {
      for (const auto& [label, image] : pairs) {
        if (!label.empty()) image_folders[folder_of(label)].insert(folder_of(image));
      }
    }
    for (const auto& [labels, folders] : image_folders) {
      for (const std::string& name : tree_->listing(labels).files) {
        const std::string file = joined(labels, name);
        const std::string stem = stem_of(name);
        const auto has_image = [&](const std::string& one) {
          return tree_->image(one, stem).has_value();
        };
        if (extension_of(name) != ".txt" || std::ranges::any_of(folders, has_image) ||
            !is_yolo({file, ".txt", head_and_tail(source_->root / file)})) {
          continue;
        }
        source_->files.push_back(file);
        source_->faults.push_back(fmt::format("{}: no image has this label file's name",
                                              (source_->root / file).string()));
      }
    }
  }

  Source* source_;
  Tree* tree_;
  std::string file_;
  YoloDescription description_;
  /// Where the description's paths may start.
  std::vector<std::string> bases_{"", ".."};
};

/// Benchmarks keep the labels of their test images to themselves.
void add_unlabelled_test(Source& source, PairsBySplit& splits) {
  if (splits.empty() || splits.contains("test") || source.is_declared) return;
  Tree& tree = tree_of(source);
  for (const std::string& folder : tree.folders_under("")) {
    const SplitPlace named = tree.split_of(folder);
    if (named.split != "test" || !named.is_plain() || tree.is_aside(folder)) continue;
    if (names_masks(name_of(folder))) continue;
    for (std::string& image : tree.images_in(folder))
      splits["test"].push_back({"", std::move(image)});
  }
}

}  // namespace

bool has_yolo_description(Tree& tree, const std::string& folder) {
  return !descriptions_in(tree, folder).empty();
}

void read_described_yolo(Source& source) {
  const std::vector<std::string> files = source.description.empty()
                                             ? descriptions_in(tree_of(source), "")
                                             : std::vector{source.description.string()};
  if (files.size() > 1) {
    throw BadInput("{}: {} and {} both describe a dataset; name one of them instead of the folder",
                   source.root.string(), files[0], files[1]);
  }
  DescribedYolo(source, files.front()).run();
}

bool is_yolo(const Glance& file) {
  return file.extension == ".txt" && starts_with_yolo_row(file.text, file.is_namesake) &&
         !is_icdar(file);
}

void read_yolo(Source& source) {
  PairsBySplit splits = pair_label_files(source, {.has_backgrounds = true});
  if (source.named.splits.empty()) add_unlabelled_test(source, splits);
  YoloLabels(source, {}, std::nullopt).read(splits);
}

}  // namespace lockstep::data
