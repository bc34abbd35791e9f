// A folder of images for each class: in a folder for each split, around them, or without any.

#include <algorithm>
#include <utility>

#include "lockstep/base/error.hpp"
#include "lockstep/data/layouts/listing.hpp"

#include "data/layouts/classes.hpp"
#include "data/layouts/layouts.hpp"
#include "data/layouts/survey/splits.hpp"

namespace lockstep::data {
namespace {

using Folders = std::vector<std::string>;

/// More folders that have the same folders in them are surely classes.
constexpr std::size_t kMostSplitFolders = 3;

void add_split(Source& source, const std::string& name, const ImagesByClass& classes) {
  if (classes.empty()) return;
  std::map<std::string_view, std::int32_t> labels;
  for (const std::string& known : source.class_names) {
    labels.emplace(known, static_cast<std::int32_t>(labels.size()));
  }
  for (const auto& [class_name, images] : classes) {
    if (labels.contains(class_name)) continue;
    throw BadInput(
        "{}: its class '{}' is not among the {} classes of the training images; rename or remove "
        "its folder or row",
        (source.root / images.front().origin).string(), class_name, source.class_names.size());
  }
  SourceSplit& split = source.splits.emplace_back(SourceSplit{name});
  for (const auto& [class_name, images] : classes) {
    for (const ListedImage& image : images) {
      if (!image.place.in_archive()) source.files.push_back(image.origin);
      split.origins.push_back(image.origin);
      split.places.push_back(image.place);
    }
    split.columns["label"].resize(split.origins.size(), labels.at(class_name));
  }
}

/// As masks/ beside images/, or among the images themselves.
bool holds_derived_pictures(Tree& tree, const std::string& folder) {
  if (!names_masks(name_of(folder))) return false;
  const std::string parent = folder_of(folder);
  return std::ranges::any_of(tree.listing(parent).folders,
                             [&](const std::string& name) {
                               return image_folder_rank(name) != kUnusualFolder &&
                                      tree.count_images(joined(parent, name)) > 0;
                             }) ||
         (has_word(name_of(folder), {"masks"}) && !tree.images_in(parent).empty());
}

/// Those in and below a class's folder, without their masks.
std::vector<std::string> images_of_class(Tree& tree, const std::string& top) {
  std::vector<std::string> images = tree.images_under(top);
  for (const std::string& folder : tree.folders_under(top)) {
    if (folder == top || !holds_derived_pictures(tree, folder)) continue;
    std::erase_if(images, [&](const std::string& image) { return lies_in(image, folder); });
  }
  return images;
}

/// As 2023 or 2023-05-17, by which a class's images are often filed.
bool names_a_date(const std::string& name) {
  return std::ranges::any_of(words_in(name), [](const std::string& word) {
    const bool is_year = word.starts_with("19") || word.starts_with("20");
    return is_year && (word.size() == 4 || word.size() == 8);
  });
}

class ClassFolderReader {
 public:
  explicit ClassFolderReader(Source& source) : source_(&source), tree_(&tree_of(source)) {}

  void run() {
    if (const std::optional<std::string> parent = find_split_parent()) {
      read_splits(children(*parent), std::nullopt);
    } else if (const std::optional<std::string> top = find_class_parent("")) {
      read_unsplit(*top);
    }
    if (splits_["train"].empty()) return;
    if (splits_["val"].empty() && splits_["test"].empty()) follow_lists();
    add_class_splits(*source_, std::move(splits_));
  }

 private:
  /// Those that hold images.
  Folders children(const std::string& folder) const {
    Folders found;
    for (const std::string& name : tree_->listing(folder).folders) {
      if (tree_->count_images(joined(folder, name)) > 0) found.push_back(joined(folder, name));
    }
    return found;
  }

  static SplitPlace split_of_folder(const std::string& folder) {
    return {split_named(name_of(folder)), folder};
  }

  /// A train/ that holds only images may be the class of railway trains, as may a bullet_train/.
  bool has_training_classes(const std::string& parent) const {
    const Folders all = children(parent);
    const bool has_others = std::ranges::any_of(all, [](const std::string& folder) {
      return split_of_folder(folder).split == "val" || split_of_folder(folder).split == "test";
    });
    return std::ranges::any_of(all, [&](const std::string& folder) {
      const SplitPlace named = split_of_folder(folder);
      return named.split == "train" && (named.is_plain() || has_others) &&
             !children(folder).empty() && !tree_->wraps_splits(folder, true);
    });
  }

  /// The folder that holds the training split's.
  std::optional<std::string> find_split_parent() const {
    std::optional<std::string> found;
    for (Folders level{""}; !found && !level.empty();) {
      for (const std::string& folder : std::exchange(level, {})) {
        if (tree_->is_aside(folder)) continue;
        std::ranges::move(children(folder), std::back_inserter(level));
        if (!has_training_classes(folder)) continue;
        if (found) {
          throw BadInput("{} and {} both look like datasets; name one of them",
                         (source_->root / *found).string(), (source_->root / folder).string());
        }
        found = folder;
      }
    }
    return found;
  }

  /// `folder`, or the one in it that only wraps the classes. Nothing if it has a folder such as
  /// images/, whose neighbours are labels or masks and no classes.
  std::optional<std::string> find_class_parent(std::string folder) {
    while (true) {
      Folders all = children(folder);
      const auto usual = std::ranges::find_if(all, [](const std::string& child) {
        return image_folder_rank(name_of(child)) != kUnusualFolder;
      });
      if (usual != all.end() && children(*usual).empty()) {
        return source_->is_format_named ? std::optional(folder) : std::nullopt;
      }
      if (usual != all.end()) all = Folders{*usual};
      std::erase_if(all, [](const std::string& child) { return names_manual(name_of(child)); });
      if (all.size() != 1 || children(all[0]).empty() ||
          splits_["train"].contains(name_of(all[0]))) {
        return folder;
      }
      folder = all[0];
    }
  }

  ImagesByClass classes_in(const std::string& folder) {
    const std::optional<std::string> parent = find_class_parent(folder);
    return parent ? list_classes(*source_, *parent) : ImagesByClass();
  }

  /// `train` is given if the training classes are in no folder of that name.
  void read_splits(const Folders& folders, std::optional<ImagesByClass> train) {
    std::vector<SplitPlace> places;
    for (const std::string& folder : folders) {
      if (!split_of_folder(folder).split.empty()) places.push_back(split_of_folder(folder));
    }
    const std::vector<std::string> names = settle_splits(*source_, places);
    if (train) splits_["train"] = std::move(*train);
    for (const char* split : kSplits) {
      const auto named = std::ranges::find(names, split);
      if (named == names.end()) continue;
      const std::string& folder = places[named - names.begin()].place;
      splits_[split] = classes_in(folder);
      if (*named == "test") drop_if_unlabelled(folder);
    }
  }

  /// Competitions put their unlabelled images in test/ itself, or in a folder such as test/unknown.
  void drop_if_unlabelled(const std::string& folder) {
    ImagesByClass& test = splits_["test"];
    const auto is_known = [&](const auto& entry) { return splits_["train"].contains(entry.first); };
    if (std::ranges::any_of(test, is_known)) return;
    if (test.size() > 1 && (splits_["val"].empty() || source_->wants_identities)) return;
    test.clear();
    for (const std::string& image : tree_->images_under(folder)) {
      source_->unused[image] = "Test images without labels";
    }
  }

  bool holds_only_splits(const std::string& folder) const {
    return tree_->images_in(folder).empty() &&
           std::ranges::all_of(children(folder), [](const std::string& child) {
             return split_of_folder(child).is_plain();
           });
  }

  /// As cat/train/ and cat/test/.
  void read_classes_around_splits(const Folders& classes) {
    for (const std::string& folder : classes) {
      std::vector<SplitPlace> places;
      for (const std::string& child : children(folder)) places.push_back(split_of_folder(child));
      const std::vector<std::string> names = settle_splits(*source_, places);
      for (std::size_t i = 0; i < places.size(); ++i) {
        if (names[i].empty()) continue;
        for (std::string& image : images_of_class(*tree_, places[i].place)) {
          splits_[names[i]][name_of(folder)].push_back({std::move(image)});
        }
      }
    }
  }

  /// As learn/ and check/, each with cat/ and dog/; or as a test/ of images among the classes.
  void refuse_doubtful(const Folders& classes) const {
    if (source_->is_format_named || source_->wants_identities) return;
    std::map<std::string, std::size_t> inner;
    std::set<std::string> splits;
    std::string doubt;
    for (const std::string& folder : classes) {
      const SplitPlace named = split_of_folder(folder);
      if (named.is_plain() && named.split != "train" && classes.size() > 2) doubt = folder;
      if (classes.size() > kMostSplitFolders) continue;
      if (!named.split.empty() && splits.insert(named.split).second && splits.size() > 1)
        doubt = folder;
      for (const std::string& child : children(folder)) {
        if (!names_a_date(name_of(child)) && !holds_derived_pictures(*tree_, child))
          ++inner[name_of(child)];
      }
    }
    if (std::ranges::count_if(inner, [](const auto& name) { return name.second > 1; }) > 1) {
      doubt = classes.front();
    }
    if (doubt.empty()) return;
    throw BadInput(
        "{} may be a class or a split. Put the classes in folders train/, val/ and test/; or if it "
        "is a class, use `lockstep pack --format folders`",
        (source_->root / doubt).string());
  }

  void read_unsplit(const std::string& top) {
    const Folders all = children(top);
    if (all.size() < 2) return;
    if (std::ranges::all_of(all, [&](const std::string& one) { return holds_only_splits(one); })) {
      return read_classes_around_splits(all);
    }
    Folders classes;
    Folders splits;
    std::set<std::string> plain;
    for (const std::string& folder : all) {
      const SplitPlace named = split_of_folder(folder);
      if (named.is_plain()) plain.insert(named.split);
      (named.is_plain() && !children(folder).empty() ? splits : classes).push_back(folder);
    }
    const auto is_named = [](const std::string& one) {
      return !split_of_folder(one).split.empty();
    };
    if (std::ranges::all_of(classes, is_named) || (splits.empty() && plain.size() > 1)) return;
    // As data/ beside test/.
    if (classes.size() == 1) return read_splits(splits, classes_in(classes.front()));
    refuse_doubtful(classes);
    ImagesByClass train = list_classes(*source_, top);
    for (const std::string& folder : splits) train.erase(name_of(folder));
    read_splits(splits, std::move(train));
  }

  void follow_lists() {
    const std::optional<ListedSplits> listed = read_listed_splits(*source_);
    if (!listed) return;
    for (const auto& [name, images] : std::exchange(splits_["train"], {})) {
      for (const ListedImage& image : images) {
        for (const std::string& split : listed->splits_of(*source_, image.origin))
          splits_[split][name].push_back(image);
      }
    }
  }

  Source* source_;
  Tree* tree_;
  ClassSplits splits_;
};

}  // namespace

ImagesByClass list_classes(Source& source, const std::string& folder, bool with_archives) {
  Tree& tree = tree_of(source);
  tree.folders_under(folder);
  const Listing& listing = tree.listing(folder);
  std::vector<std::string> archives;
  for (const std::string& name : listing.files) {
    if (with_archives && is_tar_name(name)) archives.push_back(joined(folder, name));
  }
  ImagesByClass classes;
  if (with_archives) classes = list_class_archives(source, archives);
  for (const std::string& name : listing.folders) {
    // Beside its tar file, a class folder may be only half unpacked.
    if (classes.contains(name)) continue;
    std::vector<std::string> images = images_of_class(tree, joined(folder, name));
    if (images.empty()) source.notes.push_back(note_of_no_class(joined(folder, name)));
    for (std::string& file : images) classes[name].push_back({std::move(file)});
  }
  return classes;
}

void add_class_splits(Source& source, ClassSplits splits) {
  const ImagesByClass& train = splits["train"];
  if (train.size() == 1) {
    throw BadInput(
        "{} has only one class with images, '{}'; name the folder that holds a folder for each "
        "class{}",
        source.root.string(), train.begin()->first,
        source.faults.empty() ? "" : ", or mend " + source.faults.front());
  }
  source.kind = "classify";
  if (source.class_names.empty()) {
    std::set<std::string> names;
    for (const auto& [split, classes] : splits) {
      // People who are tested are other than those who are trained on.
      if (split != "train" && !source.wants_identities) continue;
      for (const auto& [name, images] : classes) names.insert(name);
    }
    source.class_names.assign(names.begin(), names.end());
  }
  source.val_is_test = splits["val"].empty() && !splits["test"].empty();
  if (source.val_is_test) std::swap(splits["val"], splits["test"]);
  for (const char* split : kSplits) add_split(source, split, splits[split]);
}

void read_class_folders(Source& source) {
  tree_of(source).folders_under("");
  ClassFolderReader(source).run();
}

}  // namespace lockstep::data
