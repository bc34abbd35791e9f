#include "data/layouts/survey/matching.hpp"

#include <algorithm>
#include <map>
#include <ranges>
#include <tuple>

#include "lockstep/base/error.hpp"
#include "lockstep/io/image.hpp"

#include "data/layouts/survey/label_files.hpp"

namespace lockstep::data {
namespace {

/// A folder that has some of the images that are wanted.
struct Candidate {
  std::string folder;
  /// Indices of the names, with the image for each.
  std::vector<std::pair<std::size_t, std::string>> images;
  /// Higher is likelier.
  std::tuple<Index, bool, bool, Index, Index, int, Index> rank;
};

Index shared_ending(const std::string& first, const std::string& second) {
  const std::vector<std::string> ours = parts_of(first);
  const std::vector<std::string> theirs = parts_of(second);
  const auto [differing, ignored] = std::ranges::mismatch(
      ours | std::views::reverse, theirs | std::views::reverse, {}, name_key, name_key);
  return differing - ours.rbegin();
}

/// Finds the images whose names were written with one folder, which may be none.
class Matcher {
 public:
  Matcher(Source& source, const Asker& asker, std::string written,
          const std::vector<std::string>& names)
      : source_(&source),
        tree_(&tree_of(source)),
        asker_(&asker),
        home_(asker.is_folder ? asker.path : folder_of(asker.path)),
        written_(std::move(written)),
        names_(&names) {}

  std::vector<Candidate> run() {
    for (const std::string& path : written_.empty() ? usual_places() : places_as_written()) {
      const std::optional<std::string> folder = tree_->folder(tidy_path(path));
      if (!folder) continue;
      Candidate candidate{*folder};
      for (std::size_t i = 0; i < names_->size(); ++i) add_if_there(candidate, i);
      const std::size_t needed = written_.empty() ? names_->size() : 1;
      if (candidate.images.size() >= needed) return {candidate};
    }
    return apart(search());
  }

 private:
  std::vector<std::string> places_as_written() const {
    std::vector<std::string> places;
    if (asker_->images) places.push_back(*asker_->images);
    places.push_back(home_);
    places.insert(places.end(), asker_->bases.begin(), asker_->bases.end());
    places.emplace_back();
    for (std::string& place : places) place = joined(place, written_);
    return places;
  }

  /// As images/day for labels/day, and then the labels' own folder. The search would find these
  /// too, but slowly where thousands of folders use the same names.
  std::vector<std::string> usual_places() const {
    if (asker_->images) return {*asker_->images};
    std::vector<std::string> places;
    std::string above;
    for (const std::string& part : parts_of(home_)) {
      const std::string rest = home_.substr(joined(above, part).size());
      for (const std::string& usual : usual_image_folders()) {
        if (asker_->is_folder && names_masks(part) && split_named(part).split.empty()) {
          places.push_back(joined(above, usual) + rest);
        }
      }
      above = joined(above, part);
    }
    if (asker_->is_folder || asker_->split.empty()) places.push_back(home_);
    return places;
  }

  void add_if_there(Candidate& candidate, std::size_t name) const {
    if (auto image = tree_->image(candidate.folder, (*names_)[name])) {
      candidate.images.emplace_back(name, std::move(*image));
    }
  }

  /// Whether the asker's own path or the written one has a folder of this name too.
  bool is_spoken_of(const std::string& part) const {
    return std::ranges::count(parts_of(joined(home_, "./" + written_)), name_key(part), name_key) >
           0;
  }

  bool may_be_meant(const std::string& folder, const std::string& scope) const {
    const std::vector<std::string> parts = parts_of(folder.substr(scope.size()));
    // In labels/, beside the label files, there may be masks of the same names.
    const bool masks = std::ranges::any_of(
        parts, [&](const std::string& part) { return names_masks(part) && !is_spoken_of(part); });
    if (asker_->images) return !masks;
    if ((masks && 2 * tree_->count_images(folder) <= tree_->count_images(scope)) ||
        (tree_->is_aside(folder) && !lies_in(folder, home_.empty() ? "/" : home_))) {
      return false;
    }
    const SplitPlace other = tree_->split_of(folder);
    return asker_->split.empty() || other.split.empty() || other.split == asker_->split ||
           is_spoken_of(name_of(other.place)) ||
           !tree_->splits_under(scope).contains(asker_->split);
  }

  void rank(Candidate& candidate) const {
    const std::string& folder = candidate.folder;
    const std::vector<std::string> own_words = words_in(asker_->path);
    const Index shared_words = std::ranges::count_if(words_in(folder), [&](const auto& word) {
      return std::ranges::count(own_words, word) > 0;
    });
    const bool masks = std::ranges::any_of(parts_of(folder), [&](const std::string& part) {
      return names_masks(part) && !lies_in(home_, folder);
    });
    candidate.rank = {
        shared_ending(written_, folder),
        !asker_->split.empty() && tree_->split_of(folder).split == asker_->split && !masks,
        2 * candidate.images.size() > names_->size() && !masks,
        std::ssize(parts_of(common_folder(home_, folder))),
        shared_words,
        folder == home_ ? 1 : -image_folder_rank(name_of(folder)),
        -std::ssize(parts_of(folder))};
  }

  /// The likeliest first.
  std::vector<Candidate> search() const {
    const std::string scope = asker_->images.value_or(source_->survey->image_scope);
    std::map<std::string, Candidate> by_folder;
    for (std::size_t i = 0; i < names_->size(); ++i) {
      for (const std::string& folder : tree_->folders_with(scope, (*names_)[i])) {
        add_if_there(by_folder.try_emplace(folder, Candidate{folder}).first->second, i);
      }
    }
    std::vector<Candidate> candidates;
    for (auto& [folder, candidate] : by_folder) {
      if (candidate.images.empty() || !may_be_meant(folder, scope)) continue;
      rank(candidates.emplace_back(std::move(candidate)));
    }
    std::ranges::stable_sort(candidates, std::greater(), &Candidate::rank);
    return candidates;
  }

  /// A folder that repeats a name of a likelier one holds other images, and none of it is taken.
  std::vector<Candidate> apart(const std::vector<Candidate>& candidates) const {
    std::vector<Candidate> taken;
    std::vector<const Candidate*> owners(names_->size());
    for (const Candidate& candidate : candidates) {
      const auto repeated = std::ranges::find_if(
          candidate.images, [&](const auto& image) { return owners[image.first] != nullptr; });
      if (repeated == candidate.images.end()) {
        for (const auto& [name, image] : candidate.images) owners[name] = &candidate;
        taken.push_back(candidate);
      } else if (const Candidate& owner = *owners[repeated->first]; owner.rank == candidate.rank) {
        throw BadInput(
            "{}: its image {:.200} could be in {} or in {}. Move one of the two away, or name the "
            "folder with data.train_images beside data.train_annotations",
            (source_->root / asker_->path).string(), (*names_)[repeated->first], owner.folder,
            candidate.folder);
      }
    }
    return taken;
  }

  Source* source_;
  Tree* tree_;
  const Asker* asker_;
  std::string home_;
  std::string written_;
  const std::vector<std::string>* names_;
};

}  // namespace

std::vector<std::string> find_images(Source& source, const Asker& asker,
                                     const std::vector<std::string>& names) {
  struct Group {
    std::vector<std::string> names;
    std::vector<std::size_t> places;
  };
  std::map<std::string, Group> groups;
  for (std::size_t i = 0; i < names.size(); ++i) {
    // A file's own name may hold a backslash.
    const std::string path = asker.is_folder ? names[i] : tidy_path(names[i]);
    Group& group = groups[folder_of(path)];
    group.names.push_back(name_of(path));
    group.places.push_back(i);
  }
  std::vector<std::string> images(names.size());
  for (const auto& [written, group] : groups) {
    for (Candidate& found : Matcher(source, asker, written, group.names).run()) {
      for (auto& [name, image] : found.images) images[group.places[name]] = std::move(image);
    }
    source.pack_ranks->advance();
  }
  return images;
}

}  // namespace lockstep::data
