#include "data/layouts/survey/pairs.hpp"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "lockstep/base/error.hpp"
#include "lockstep/base/strings.hpp"
#include "lockstep/io/files.hpp"

#include "data/layouts/layouts.hpp"
#include "data/layouts/survey/matching.hpp"
#include "data/layouts/survey/splits.hpp"
#include "data/layouts/syntax/lines.hpp"

namespace lockstep::data {
namespace {

using Pairs = std::vector<LabelPair>;

/// Sorts as `Tree::images_under` does: a folder's files come before its folders.
std::string order_in_tree(const LabelPair& pair) {
  std::string order = folder_of(pair.image);
  std::ranges::replace(order, '/', '\0');
  return order.append(2, '\0') + name_of(pair.image);
}

Index nearness(const std::string& first, const std::string& second) {
  return std::ssize(parts_of(common_folder(folder_of(first), folder_of(second))));
}

bool lies_below_any(std::string folder, const std::set<std::string>& folders) {
  while (!folder.empty() && folder != "/") {
    folder = folder_of(folder);
    if (folders.contains(folder)) return true;
  }
  return false;
}

std::string place_of(const LabelPair& pair) {
  const auto shown = [](const std::string& file) {
    return folder_of(file).empty() ? "./" : folder_of(file) + '/';
  };
  const std::string images = shown(pair.image);
  return images == shown(pair.label) ? images : images + " with " + shown(pair.label);
}

class Pairer {
 public:
  Pairer(Source& source, const Pairing& how)
      : source_(&source), tree_(&tree_of(source)), how_(&how) {}

  PairsBySplit run() {
    PairsBySplit splits;
    for (const auto& [split, named] : source_->named.splits) splits[split] = as_named(split, named);
    if (!source_->named.splits.empty()) return splits;

    const std::map<std::string, std::string> lists = find_split_lists(*source_);
    if (!prefers(lists)) return by_folders();
    for (const auto& [split, list] : lists) splits[split] = listed(split, list, std::nullopt);
    add_unlisted(splits);
    for (const std::string& label : labels()) source_->unused[label] = "Label files in no list";
    source_->is_declared = true;
    return splits;
  }

 private:
  std::vector<std::string> labels() const {
    std::vector<std::string> files = files_of(*source_, source_->format);
    for (const std::string& blank : files_of(*source_, kBlankLabels)) {
      if (how_->has_backgrounds && extension_of(blank) == ".txt") files.push_back(blank);
    }
    return files;
  }

  /// An image is empty if it is not found.
  Pairs matched(const std::vector<std::string>& files,
                const std::optional<std::string>& images) const {
    std::map<std::string, std::vector<std::size_t>> by_folder;
    Pairs pairs;
    for (const std::string& file : files) {
      by_folder[folder_of(file)].push_back(pairs.size());
      pairs.push_back({file});
    }
    for (const auto& [folder, members] : by_folder) {
      const Asker asker{folder, true, tree_->split_of(folder).split, images};
      std::vector<std::string> names;
      for (const std::size_t i : members) {
        const bool is_beside = images && tree_->image(*images, stem_of(files[i]));
        names.push_back(is_beside ? stem_of(files[i]) : image_named_by(*source_, files[i]));
      }
      std::vector<std::string> found = find_images(*source_, asker, names);
      if (how_->stated_image && std::ranges::count(found, "") > 0) {
        for (std::size_t i = 0; i < members.size(); ++i) {
          if (found[i].empty())
            names[i] = name_of(tidy_path(how_->stated_image(files[members[i]])));
        }
        found = find_images(*source_, asker, names);
      }
      for (std::size_t i = 0; i < members.size(); ++i) pairs[members[i]].image = found[i];
    }
    return pairs;
  }

  void add_fault(const std::string& label, const std::string& fault) const {
    source_->files.push_back(label);
    source_->faults.push_back(fmt::format("{}: {}", (source_->root / label).string(), fault));
  }

  /// Without the label files that have no image, or share one with a nearer file.
  Pairs one_to_one(const Pairs& pairs) const {
    std::unordered_map<std::string_view, const LabelPair*> owners;
    for (const LabelPair& pair : pairs) {
      const LabelPair*& owner = owners[pair.image];
      if (owner == nullptr ||
          nearness(pair.label, pair.image) > nearness(owner->label, pair.image)) {
        owner = &pair;
      }
    }
    Pairs kept;
    for (const LabelPair& pair : pairs) {
      const LabelPair& owner = *owners.at(pair.image);
      if (pair.image.empty()) {
        add_fault(pair.label, "no image has this label file's name");
      } else if (&owner == &pair) {
        kept.push_back(pair);
      } else if (io::read_file(source_->root / pair.label) ==
                 io::read_file(source_->root / owner.label)) {
        source_->unused[pair.label] = "Copies of label files";
      } else {
        add_fault(pair.label,
                  fmt::format("a second label file for {}, which has {}", pair.image, owner.label));
      }
    }
    return kept;
  }

  /// The folder of a labelled image, and all below it if it is known to hold a split's images.
  std::pair<std::string, bool> scope_of(const std::string& folder) const {
    const std::string split = tree_->split_of(folder).place;
    for (std::string above = folder; above.size() > 1; above = folder_of(above)) {
      if (above == split || image_folder_rank(name_of(above)) != kUnusualFolder)
        return {above, true};
    }
    return {folder, false};
  }

  /// Without extensions: of a.jpg and a.png, the one without the label file is a mask or a copy.
  static std::unordered_set<std::string> stems_of(const Pairs& pairs) {
    std::unordered_set<std::string> stems;
    for (const LabelPair& pair : pairs)
      stems.insert(joined(folder_of(pair.image), stem_of(pair.image)));
    return stems;
  }

  /// Adds the images near those of `pairs` that are not `taken`, and takes them.
  void add_backgrounds(Pairs& pairs, std::unordered_set<std::string>& taken) const {
    if (!how_->has_backgrounds) return;
    std::set<std::string> folders;
    for (const LabelPair& pair : pairs) folders.insert(folder_of(pair.image));
    std::set<std::pair<std::string, bool>> scopes;
    for (const std::string& folder : folders) scopes.insert(scope_of(folder));
    for (const auto& [top, with_all_below] : scopes) {
      for (const std::string& folder : tree_->folders_under(top)) {
        if (with_all_below && tree_->split_of(folder).split == tree_->split_of(top).split &&
            !tree_->is_aside(folder) && !names_masks(name_of(folder))) {
          folders.insert(folder);
        }
      }
    }
    for (const std::string& folder : folders) {
      for (std::string& image : tree_->images_in(folder)) {
        if (taken.insert(joined(folder, stem_of(image))).second)
          pairs.push_back({"", std::move(image)});
      }
    }
    std::vector<std::pair<std::string, LabelPair>> ordered;
    for (LabelPair& pair : pairs) ordered.emplace_back(order_in_tree(pair), std::move(pair));
    std::ranges::sort(ordered, {}, [](const auto& entry) -> auto& { return entry.first; });
    for (std::size_t i = 0; i < pairs.size(); ++i) pairs[i] = std::move(ordered[i].second);
  }

  /// Lists are often left from before the images were sorted into folders.
  bool prefers(const std::map<std::string, std::string>& lists) const {
    const std::set<std::string>& in_folders = tree_->splits_under(source_->survey->image_scope);
    return std::ranges::any_of(lists, [&](const auto& list) {
      return !in_folders.contains(list.first) || !how_->has_backgrounds;
    });
  }

  /// The labelled images that no list names make up the splits that have no list.
  void add_unlisted(PairsBySplit& splits) const {
    std::set<std::string> wanted = tree_->splits_under(source_->survey->image_scope);
    wanted.insert("train");
    std::unordered_set<std::string> taken;
    for (const auto& [split, pairs] : splits) {
      wanted.erase(split);
      for (const LabelPair& pair : pairs) taken.insert(pair.image);
    }
    wanted.erase("");
    if (wanted.empty()) return;
    for (const LabelPair& pair : matched(labels(), std::nullopt)) {
      std::string split = tree_->split_of(folder_of(pair.image)).split;
      if (split.empty()) split = "train";
      if (pair.image.empty() || !wanted.contains(split) || !taken.insert(pair.image).second)
        continue;
      splits[split].push_back(pair);
    }
  }

  PairsBySplit by_folders() const {
    const Pairs pairs = one_to_one(matched(labels(), std::nullopt));
    std::map<std::pair<std::string, std::string>, std::size_t> parts;
    std::vector<SplitPlace> places;
    const auto folders = [](const LabelPair& pair) {
      return std::pair(folder_of(pair.label), folder_of(pair.image));
    };
    std::set<std::string> image_folders;
    for (const LabelPair& pair : pairs) image_folders.insert(folder_of(pair.image));
    for (const LabelPair& pair : pairs) {
      if (!parts.emplace(folders(pair), places.size()).second) continue;
      const SplitPlace of_label = tree_->split_of(folder_of(pair.label));
      SplitPlace& part = places.emplace_back(
          of_label.split.empty() ? tree_->split_of(folder_of(pair.image)) : of_label);
      // A folder among labelled images belongs to them, and is no place of its own.
      if (part.split.empty() && !lies_below_any(folder_of(pair.image), image_folders))
        part.place = place_of(pair);
    }
    const std::vector<std::string> names = settle_splits(*source_, places);
    PairsBySplit splits;
    for (const LabelPair& pair : pairs) {
      const std::string& split = names[parts.at(folders(pair))];
      if (!split.empty()) splits[split].push_back(pair);
    }
    std::unordered_set<std::string> taken = stems_of(pairs);
    for (const char* split : kSplits) {
      if (splits.contains(split)) add_backgrounds(splits[split], taken);
    }
    return splits;
  }

  Pairs as_named(const std::string& split, const NamedSplit& named) {
    std::optional<std::string> images;
    if (!named.images.empty()) images = tidy_path(named.images.native());
    const std::string path = tidy_path(named.annotations.native());
    if (!tree_->folder(path)) return listed(split, path, images);
    std::vector<std::string> files;
    const std::string extension = extension_of(first_label_in(*source_, path));
    for (const std::string& name : tree_->listing(path).files) {
      if (extension_of(name) == extension && !is_class_list_name(name)) {
        files.push_back(joined(path, name));
      }
    }
    Pairs pairs = one_to_one(matched(files, images));
    std::unordered_set<std::string> taken = stems_of(pairs);
    add_backgrounds(pairs, taken);
    return pairs;
  }

  /// Reads a line of an image's path and its XML file's. Either may hold spaces, so each space is
  /// tried as the separator.
  std::optional<LabelPair> written_pair(const std::string& line,
                                        const std::vector<std::string>& bases) const {
    constexpr int kMostGaps = 64;
    std::size_t at = 0;
    for (int gap = 0; gap < kMostGaps; ++gap) {
      at = line.find_first_of(" \t", at + 1);
      if (at == std::string::npos) break;
      const auto image = tree_->relocate(tidy_path(line.substr(0, at)), bases);
      if (!image || !tree_->file(*image)) continue;
      const auto label = tree_->relocate(tidy_path(trimmed(line.substr(at))), bases);
      if (label && tree_->file(*label)) return LabelPair{*label, *image};
    }
    return std::nullopt;
  }

  /// Every pair of the source, by the `image_key` of its image and by that of its label's stem.
  void index_pairs(const std::optional<std::string>& images) {
    if (indexed_for_ && *indexed_for_ == images) return;
    indexed_for_.emplace(images);
    by_name_.clear();
    for (const LabelPair& pair : matched(labels(), images)) {
      if (pair.image.empty()) continue;
      for (const std::string& key :
           std::set{image_key(stem_of(pair.label)), image_key(pair.image)}) {
        by_name_[key].push_back(pair);
      }
    }
  }

  /// `image` is what the list's line leads to. If that is nothing, the line may be the name of a
  /// label file that states another image.
  std::optional<LabelPair> pair_named(const std::string& line, const std::string& image,
                                      const std::string& list) const {
    const std::string key = image_key(image.empty() ? portable_path(line) : image);
    Pairs pairs = by_name_.contains(key) ? by_name_.at(key) : Pairs();
    std::erase_if(pairs, [&](const LabelPair& pair) {
      return image.empty() ? image_key(pair.image) == key : pair.image != image;
    });
    if (!pairs.empty()) {
      return *std::ranges::max_element(
          pairs, {}, [&](const LabelPair& pair) { return nearness(pair.label, list); });
    }
    if (image.empty() || !how_->has_backgrounds) return std::nullopt;
    return LabelPair{"", image};
  }

  Pairs listed(const std::string& split, const std::string& list,
               const std::optional<std::string>& images) {
    const std::vector<Line> lines = read_lines(*source_, list);
    const auto is_pair = [](const Line& line) {
      return extension_of(line.text) == ".xml" &&
             line.text.find_first_of(" \t") != std::string::npos;
    };
    std::vector<std::string> found(lines.size());
    if (!std::ranges::all_of(lines, is_pair)) {
      index_pairs(images);
      std::ranges::transform(lines, found.begin(), &Line::text);
      found = find_images(*source_, {list, false, split, images}, found);
    }
    Pairs pairs;
    std::unordered_set<std::string> seen;
    for (std::size_t i = 0; i < lines.size(); ++i) {
      const std::string& text = lines[i].text;
      const std::optional<LabelPair> pair =
          is_pair(lines[i])
              ? written_pair(text, {images.value_or(""), "", folder_of(list)})
              : pair_named(extension_of(text) == ".xml" ? stem_of(text) : text, found[i], list);
      if (!pair) {
        source_->faults.push_back(fmt::format("{}:{}: found no image and label file for '{:.300}'",
                                              (source_->root / list).string(), lines[i].number,
                                              text));
      } else if (seen.insert(pair->image).second) {
        pairs.push_back(*pair);
      } else {
        ++source_->mended["Images that a list repeats, taken once"];
      }
    }
    return pairs;
  }

  Source* source_;
  Tree* tree_;
  const Pairing* how_;
  std::unordered_map<std::string, Pairs> by_name_;
  /// The folder of images, or none, for which `by_name_` was made.
  std::optional<std::optional<std::string>> indexed_for_;
};

}  // namespace

std::string first_label_in(Source& source, const std::string& folder) {
  for (const std::string& name : tree_of(source).listing(folder).files) {
    std::string file = joined(folder, name);
    if (may_hold_labels(name) && find_reader(form_of(source, file, true)) != nullptr) return file;
  }
  return {};
}

PairsBySplit pair_label_files(Source& source, const Pairing& how) {
  return Pairer(source, how).run();
}

std::vector<std::string> labels_in(const std::vector<LabelPair>& pairs) {
  std::vector<std::string> labels;
  for (const LabelPair& pair : pairs) {
    if (!pair.label.empty()) labels.push_back(pair.label);
  }
  return labels;
}

}  // namespace lockstep::data
