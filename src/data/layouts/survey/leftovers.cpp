#include "data/layouts/survey/leftovers.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "lockstep/base/error.hpp"
#include "lockstep/base/format.hpp"

#include "data/layouts/layouts.hpp"
#include "data/layouts/survey/label_files.hpp"
#include "data/layouts/survey/lists.hpp"
#include "data/layouts/survey/splits.hpp"
#include "data/layouts/syntax/lines.hpp"
#include "data/layouts/syntax/table.hpp"

namespace lockstep::data {
namespace {

/// More loose images above the data are no illustrations.
constexpr std::size_t kMostIllustrations = 16;

constexpr const char* kUnlabelled = "Images without a label";

struct Tally {
  Index count = 0;
  std::string first;

  void add(const std::string& file) {
    if (count++ == 0) first = file;
  }
};

class Accountant {
 public:
  Accountant(Source& source, const std::set<std::string>& other_forms)
      : source_(&source),
        tree_(&tree_of(source)),
        other_forms_(&other_forms),
        used_(source.files.begin(), source.files.end()) {
    for (const SourceSplit& split : source.splits) {
      samples_ += std::ssize(split.origins);
      for (const std::string& origin : split.origins) used_folders_.insert(folder_of(origin));
    }
    for (const auto& [form, files] : source.survey->forms) {
      for (const std::string& file : files) forms_.emplace(file, form);
    }
  }

  Leftovers run() {
    for (const std::string& folder : tree_->folders_under("")) account_for(folder);
    for (const std::string& file : passed_over_) account_for_passed_over(file);
    // So many are rather a sign that their labels were not found; but COCO files often choose a
    // few.
    if (const auto some = explained_.find(kUnlabelled);
        some != explained_.end() && some->second.count > samples_ && !source_->is_declared &&
        source_->format != "coco") {
      result_.unexplained.push_back(fmt::format(
          "{}: {} have no label, such as {}, and only {} have one", source_->root.string(),
          counted(some->second.count, "image"), some->second.first, samples_));
      lost_images_ += some->second.count;
      explained_.erase(some);
    }
    result_.are_most_images = lost_images_ > samples_;
    for (const auto& [reason, tally] : explained_) {
      result_.notes.push_back(
          fmt::format("{}, left out: {}{}.", reason, tally.count, example(tally)));
    }
    return std::move(result_);
  }

 private:
  /// The path of a person's image may hold their name.
  std::string example(const Tally& tally) const {
    const bool is_private = source_->kind == "reid";
    const std::string path = is_private ? parts_of(tally.first).front() : tally.first;
    if (is_private && path == tally.first) return {};
    return fmt::format(", such as {}{}", is_private ? "those in " : "", spelt_out(path));
  }

  void account_for(const std::string& folder) {
    if (const std::string& fault = tree_->fault(folder); !fault.empty()) {
      (source_->is_declared ? result_.notes : result_.unexplained).push_back(fault);
    }
    const std::vector<std::string>& names = tree_->listing(folder).files;
    std::vector<std::string> images;
    std::map<std::string, Tally> labels;
    for (std::size_t i = 0; i < names.size(); ++i) {
      std::string file = joined(folder, names[i]);
      if (used_.contains(file)) continue;
      if (const auto known = source_->unused.find(file); known != source_->unused.end()) {
        if (known->second == kLessPlainList || known->second == kOtherCocoList) {
          passed_over_.push_back(std::move(file));
        } else {
          explained_[known->second].add(file);
        }
      } else if (tree_->is_image(folder, i)) {
        images.push_back(std::move(file));
      } else if (const std::string fault = account_for_text(file); !fault.empty()) {
        labels[fault].add(file);
      }
    }
    for (const auto& [fault, tally] : labels) refuse(folder, tally, "file", fault);
    if (images.empty()) return;
    if (const char* reason = reason_for(folder, images)) {
      for (const std::string& image : images) explained_[reason].add(image);
      leaves_out_images_ = true;
    } else {
      lost_images_ += std::ssize(images);
      refuse(folder, {std::ssize(images), images.front()}, "image",
             "in no split, or without labels");
    }
  }

  void refuse(const std::string& folder, const Tally& tally, const char* noun,
              const std::string& fault) {
    result_.unexplained.push_back(
        fmt::format("{}: {} {}, such as {}", (source_->root / folder).string(),
                    counted(tally.count, noun), fault, name_of(tally.first)));
  }

  /// Returns what is wrong with leaving the file out, if anything is.
  std::string account_for_text(const std::string& file) {
    const auto found = forms_.find(file);
    const std::string form(found == forms_.end() ? "" : found->second);
    const bool is_read = find_reader(form) != nullptr;
    const bool is_unknown = form == kUnknownLabels || form == kUnknownList;
    const bool is_excused = source_->is_declared || other_forms_->contains(form);
    if (is_read && !is_excused) {
      return form == source_->format ? "of labels in no split"
                                     : fmt::format("of labels in the format {}", form);
    }
    // Class folders have no label files, so any that there are tell against them.
    if (is_unknown && !is_excused &&
        (source_->format == "folders" ||
         (form == kUnknownLabels ? !has_labels(file) : is_a_lost_split(file)))) {
      const std::string fault = fault_of_flag_table(head_and_tail(source_->root / file));
      return fault.empty() ? "in no form that Lockstep reads, which may hold labels"
                           : fmt::format("of labels that cannot be read ({})", fault);
    }
    if ((form == kSplitTable || (form == kSplitList && !source_->is_declared)) &&
        holds_out_training_images(file, form == kSplitTable)) {
      return "of splits that this layout cannot follow, holding out images that would be trained "
             "on";
    }
    if (is_read) {
      explained_[fmt::format("Label files in the format {}", form)].add(file);
    } else if (form == kSplitList || form == kSplitTable) {
      explained_["Lists of images"].add(file);
    } else {
      ++result_.stray_files;
    }
    return {};
  }

  /// A list is often left from before the images were sorted, so it counts only for a split that
  /// the reading lacks.
  bool holds_out_training_images(const std::string& file, bool is_table) const {
    const auto has_split = [&](const std::string& name) {
      return std::ranges::count(source_->splits, name, &SourceSplit::name) > 0;
    };
    const std::string own = split_named(stem_of(file)).split;
    // Many sets call their one held-out part by both names.
    if (!is_table && (own == "train" || has_split("val") || has_split("test"))) return false;
    std::unordered_set<std::string> held_out;
    for (const auto& [split, lines] : read_split_file(*source_, file)) {
      if (split == "train") continue;
      for (const Line& line : lines) held_out.insert(image_key(tidy_path(line.text)));
    }
    for (const SourceSplit& split : source_->splits) {
      if (split.name == "train") continue;
      for (const std::string& origin : split.origins) held_out.erase(image_key(origin));
    }
    return has_split("train") &&
           std::ranges::any_of(source_->splits.front().origins, [&](const std::string& origin) {
             return held_out.contains(image_key(origin));
           });
  }

  void account_for_passed_over(const std::string& file) {
    const std::string& reason = source_->unused.at(file);
    // COCO's keypoints are slow to read, and its test images have no labels anywhere.
    const bool is_list = reason == kLessPlainList;
    if ((is_list ? leaves_out_images_ : explained_.contains(kUnlabelled)) &&
        labels_other_images(file).value_or(is_list)) {
      refuse(folder_of(file), {1, file}, "file", "of labels for images that are in no split");
    } else {
      explained_[reason].add(file);
    }
  }

  /// Nothing if the file cannot be read.
  std::optional<bool> labels_other_images(const std::string& file) const {
    Source alone{.format = source_->format,
                 .root = source_->root,
                 .pack_ranks = source_->pack_ranks,
                 .survey = source_->survey};
    alone.named.splits["val"].annotations = file;
    try {
      find_reader(alone.format)->read(alone);
    } catch (const BadInput&) {
      return std::nullopt;
    }
    for (const SourceSplit& split : alone.splits) {
      for (std::size_t i = 0; i < split.origins.size(); ++i) {
        const bool is_labelled = split.annotations.empty() || !split.annotations[i].objects.empty();
        if (is_labelled && !used_.contains(split.origins[i])) return true;
      }
    }
    return false;
  }

  /// As a damaged val.csv beside the train.csv that was read.
  bool is_a_lost_split(const std::string& file) const {
    const std::vector<std::string>& own = files_of(*source_, source_->format);
    return !split_named(stem_of(file)).split.empty() && !own.empty() &&
           extension_of(file) == extension_of(own.front());
  }

  void index_samples() {
    if (!labelled_.empty()) return;
    for (const SourceSplit& split : source_->splits) {
      for (std::size_t i = 0; i < split.origins.size(); ++i) {
        bool& labelled = labelled_[image_key(split.origins[i])];
        labelled = labelled || split.annotations.empty() || !split.annotations[i].objects.empty();
      }
    }
  }

  /// Whether the image that `file` is named after has labels from another file.
  bool has_labels(const std::string& file) {
    index_samples();
    const auto found = labelled_.find(image_key(image_named_by(*source_, file)));
    return found != labelled_.end() && found->second;
  }

  /// Null if nothing explains them.
  const char* reason_for(const std::string& folder, const std::vector<std::string>& images) {
    if (source_->is_declared) return "Images that the dataset does not list";
    if (used_folders_.contains(folder)) return kUnlabelled;
    const std::string split = tree_->split_of(folder).split;
    if (split == "test" && source_->format != "folders") return "Test images without labels";
    const auto below = used_folders_.lower_bound(folder.empty() ? folder : folder + '/');
    const bool is_above = below != used_folders_.end() && lies_in(*below, folder);
    if (tree_->is_aside(folder) || std::ranges::any_of(parts_of(folder), names_masks) ||
        (is_above && images.size() <= kMostIllustrations)) {
      return "Masks, illustrations and other pictures";
    }
    if (source_->format == "folders" || !split.empty()) return nullptr;
    index_samples();
    const auto is_namesake = [&](const std::string& image) {
      return labelled_.contains(image_key(image));
    };
    return std::ranges::all_of(images, is_namesake) ? "Namesakes of the images" : nullptr;
  }

  Source* source_;
  Tree* tree_;
  const std::set<std::string>* other_forms_;
  std::unordered_set<std::string_view> used_;
  std::set<std::string> used_folders_;
  Index samples_ = 0;
  Index lost_images_ = 0;
  bool leaves_out_images_ = false;
  /// Files of the source's own format that label many images, and were not read.
  std::vector<std::string> passed_over_;
  std::unordered_map<std::string_view, std::string_view> forms_;
  /// By `image_key`, whether a sample of that name has labels. Made on first use.
  std::unordered_map<std::string, bool> labelled_;
  std::map<std::string, Tally> explained_;
  Leftovers result_;
};

}  // namespace

Leftovers account_for_files(Source& source, const std::set<std::string>& other_forms) {
  return Accountant(source, other_forms).run();
}

}  // namespace lockstep::data
