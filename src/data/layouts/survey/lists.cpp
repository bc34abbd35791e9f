#include "data/layouts/survey/lists.hpp"

#include <algorithm>
#include <unordered_map>

#include "lockstep/base/error.hpp"
#include "lockstep/base/strings.hpp"

#include "data/layouts/survey/matching.hpp"
#include "data/layouts/survey/splits.hpp"

namespace lockstep::data {
namespace {

struct LabelList {
  std::string file;
  std::string split;
  /// The split that the file's own path names, or "".
  std::string named;
  std::optional<std::string> images;
};

/// The file that the user named, and those whose names differ from its name only in the split.
std::vector<std::string> with_companions(const Source& source) {
  const std::string file = source.description;
  std::vector<std::string> files{file};
  const std::size_t at = lower_case(file).rfind("train");
  if (at == std::string::npos || source.kind == "text") return files;
  for (const char* other : {"val", "valid", "test"}) {
    const auto found = tree_of(source).file(std::string(file).replace(at, 5, other));
    if (found) files.push_back(*found);
  }
  return files;
}

/// Beside COCO's own instances_*.json lie its keypoints and others.
void prefer_instances(Source& source, std::vector<std::string>& files) {
  const auto is_other = [](const std::string& file) {
    return !lower_case(name_of(file)).starts_with("instances");
  };
  if (source.format != "coco" || std::ranges::all_of(files, is_other)) return;
  for (const std::string& file : files) source.unused[file] = kOtherCocoList;
  std::erase_if(files, is_other);
}

std::vector<LabelList> choose_lists(Source& source) {
  Tree& tree = tree_of(source);
  std::vector<LabelList> lists;
  for (const auto& [split, named] : source.named.splits) {
    const std::string file = tidy_path(named.annotations.native());
    LabelList& list = lists.emplace_back(LabelList{file, split, split_of_list(tree, file).split});
    if (!named.images.empty()) list.images = tidy_path(named.images.native());
  }
  if (!lists.empty()) return lists;

  std::vector<std::string> files =
      source.description.empty() ? files_of(source, source.format) : with_companions(source);
  prefer_instances(source, files);
  std::vector<SplitPlace> places;
  places.reserve(files.size());
  for (const std::string& file : files) places.push_back(split_of_list(tree, file));
  const std::vector<std::string> splits = settle_splits(source, places);
  for (std::size_t i = 0; i < files.size(); ++i) {
    // Such as all.json beside train.json.
    source.unused[files[i]] = kLessPlainList;
    if (!splits[i].empty()) lists.push_back({files[i], splits[i], places[i].split});
  }
  return lists;
}

class Gatherer {
 public:
  explicit Gatherer(Source& source) : source_(&source), tree_(&tree_of(source)) {}

  void add(const LabelList& list, std::vector<ListEntry> entries) {
    source_->files.push_back(list.file);
    std::map<std::string, std::vector<std::size_t>> by_split;
    for (std::size_t i = 0; i < entries.size(); ++i) by_split[entries[i].split].push_back(i);
    for (const auto& [stated, members] : by_split) {
      std::vector<std::string> names;
      for (const std::size_t i : members) names.push_back(entries[i].image);
      const std::string& own = stated.empty() ? list.named : stated;
      const std::vector<std::string> images =
          find_images(*source_, {list.file, false, own, list.images}, names);
      // The recipe's word counts over the file's.
      const bool is_named = !source_->named.splits.empty();
      const std::string& split = stated.empty() || is_named ? list.split : stated;
      has_names_ = has_names_ || is_named || !own.empty();
      for (std::size_t i = 0; i < members.size(); ++i) {
        add_image(list, split, images[i], entries[members[i]]);
      }
    }
  }

  AnnotatedSplits finish() {
    if (!has_names_) deal_by_folders();
    // A file that the user names says which labels to read, and only perhaps which split they are.
    const bool is_named =
        !source_->named.splits.empty() || (has_names_ && !source_->description.empty());
    if (!is_named && splits_.size() == 1 && splits_.contains("train")) deal_by_lists();
    return std::move(splits_);
  }

 private:
  struct Use {
    const LabelList* list = nullptr;
    std::string split;
    std::size_t index = 0;
    /// A hash of the path as it was written.
    std::size_t written = 0;
  };

  /// Whether the two entries cannot both mean this image: one has met a namesake of its own image,
  /// or two files label the same one.
  bool clashes(const Use& earlier, const Use& now, const std::string& image) const {
    if (earlier.split == now.split)
      return earlier.list != now.list || earlier.written != now.written;
    return source_->named.splits.empty() && !tree_->split_of(folder_of(image)).split.empty();
  }

  void add_image(const LabelList& list, const std::string& split, const std::string& image,
                 ListEntry& entry) {
    const auto add_fault = [&](const std::string& fault) {
      source_->faults.push_back(
          fmt::format("{}{}: the image {:.200} {}", (source_->root / list.file).string(),
                      entry.line > 0 ? fmt::format(":{}", entry.line) : "", entry.image, fault));
    };
    if (image.empty()) {
      return add_fault(
          fmt::format("is not in {}", (source_->root / list.images.value_or("")).string()));
    }
    const Use now{&list, split, splits_[split].size(),
                  std::hash<std::string>()(tidy_path(entry.image))};
    const auto [known, is_new] = uses_.try_emplace(image, now);
    if (const Use& earlier = known->second; !is_new && clashes(earlier, now, image)) {
      if (!same_boxes(splits_[earlier.split][earlier.index].annotation, entry.annotation)) {
        return add_fault(fmt::format("could only be {}, which has other labels in {}", image,
                                     earlier.list->file));
      }
      if (earlier.split == split) {
        ++source_->mended["Images that a list repeats, taken once"];
        return;
      }
    }
    splits_[split].push_back({image, std::move(entry.annotation)});
  }

  static bool same_boxes(const Annotation& first, const Annotation& second) {
    const auto gist = [](const Object& object) { return std::pair(object.label, object.box); };
    return std::ranges::equal(first.objects, second.objects, {}, gist, gist);
  }

  /// One list may name the images of train/ and of val/.
  void deal_by_folders() {
    std::map<std::string, std::size_t> parts;
    std::vector<SplitPlace> places;
    std::set<std::string> named;
    for (const AnnotatedImage& image : splits_["train"]) {
      if (!parts.emplace(folder_of(image.origin), places.size()).second) continue;
      named.insert(places.emplace_back(tree_->split_of(folder_of(image.origin))).split);
    }
    if (named.size() < 2) return;
    const std::vector<std::string> names = settle_splits(*source_, places);
    for (AnnotatedImage& image : std::exchange(splits_["train"], {})) {
      const std::string& split = names[parts.at(folder_of(image.origin))];
      if (!split.empty()) splits_[split].push_back(std::move(image));
    }
  }

  /// As train.txt and test.txt beside the one file of labels.
  void deal_by_lists() {
    const std::optional<ListedSplits> listed = read_listed_splits(*source_);
    if (!listed) return;
    const auto is_train = [](const auto& entry) { return entry.second == "train"; };
    if (has_names_ && std::ranges::all_of(listed->by_image, is_train)) return;
    AnnotatedSplits all = std::exchange(splits_, {});
    for (const AnnotatedImage& image : all["train"]) {
      for (const std::string& split : listed->splits_of(*source_, image.origin))
        splits_[split].push_back(image);
    }
  }

  Source* source_;
  Tree* tree_;
  AnnotatedSplits splits_;
  /// The first use of each image.
  std::unordered_map<std::string, Use> uses_;
  /// Whether any list or entry has named its split.
  bool has_names_ = false;
};

}  // namespace

AnnotatedSplits read_label_lists(Source& source, const ListReader& read) {
  const std::vector<LabelList> lists = choose_lists(source);
  Gatherer gatherer(source);
  for (const char* split : kSplits) {
    for (const LabelList& list : lists) {
      if (list.split == split) gatherer.add(list, read(list.file, split));
    }
  }
  return gatherer.finish();
}

}  // namespace lockstep::data
