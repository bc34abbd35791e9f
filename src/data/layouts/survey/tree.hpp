#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "lockstep/data/layouts/listing.hpp"
#include "lockstep/data/pack/pack_ranks.hpp"

#include "data/layouts/survey/names.hpp"

namespace lockstep::data {

/// The split that a path belongs to, and the folder or file that says so.
struct SplitPlace : SplitName {
  std::string place;
};

/// A source's files, each folder listed once. Paths are relative to the root, or absolute.
/// Whatever walks below a folder is collective.
class Tree {
 public:
  Tree(std::filesystem::path root, const PackRanks& ranks)
      : root_(std::move(root)), ranks_(&ranks) {}

  const std::filesystem::path& root() const { return root_; }
  /// Makes `folder` the root.
  void descend(const std::string& folder);

  /// Empty if there is no such folder, or it cannot be listed.
  const Listing& listing(const std::string& folder) { return contents(folder).listing; }
  /// Why the folder cannot be listed; empty if it can.
  const std::string& fault(const std::string& folder) { return contents(folder).fault; }

  /// The folder or file as it is spelt on disk, by `name_key`.
  std::optional<std::string> folder(const std::string& path);
  std::optional<std::string> file(const std::string& path);
  /// The image in `folder` that is called `name`: with any extension, if `name` has no image's.
  std::optional<std::string> image(const std::string& folder, const std::string& name);
  /// A file or folder that was named on another machine or from another working folder: as much of
  /// the end of `path` as leads from one of `bases` to something. From a base above the root, only
  /// all of it counts.
  std::optional<std::string> relocate(const std::string& path,
                                      const std::vector<std::string>& bases);

  /// Walks. `top` and all folders below it, each before its own.
  std::vector<std::string> folders_under(const std::string& top);
  /// Those of the folder itself, which must have been walked.
  std::vector<std::string> images_in(const std::string& folder);
  bool is_image(const std::string& folder, std::size_t file) {
    return contents(folder).images[file];
  }
  /// Walks. Throws BadInput if a folder cannot be listed.
  std::vector<std::string> images_under(const std::string& top);
  /// In and below a folder that has been walked.
  Index count_images(const std::string& top) { return contents(top).images_below; }
  /// Walks. The folders under `top` that have an image with the `image_key` of `name`.
  std::vector<std::string> folders_with(const std::string& top, const std::string& name);
  /// Walks. The splits that have images under `top`.
  const std::set<std::string>& splits_under(const std::string& top) { return index(top).splits; }

  /// The outermost folder of the path that names a split, unless it only wraps the dataset.
  SplitPlace split_of(const std::string& folder);
  /// Whether a walked folder has several splits in it, as train_data/ around train/ and test/.
  /// For a folder that `may_be_split`, only plain names count: it may hold classes such as
  /// test_tube/.
  bool wraps_splits(const std::string& folder, bool may_be_split) const;
  /// Whether the folder is in one that `names_aside`, and that has under half of the images.
  bool is_aside(const std::string& folder);

 private:
  struct Contents {
    Listing listing;
    std::string fault;
    /// Hashes of `image_key` with indices into the files, sorted. Made on first use.
    std::vector<std::pair<std::size_t, std::size_t>> keys;

    // Walking fills in the rest.
    bool walked = false;
    std::vector<bool> images;
    Index images_below = 0;
    bool has_other_files_below = false;
    /// The splits that folders below this one name, and whether any does so plainly.
    std::map<std::string, bool> splits_below;
  };

  struct ImageIndex {
    std::vector<std::string> folders;
    /// Hashes of `image_key` with indices into `folders`, sorted.
    std::vector<std::pair<std::size_t, std::size_t>> keys;
    std::set<std::string> splits;
  };

  Contents& contents(const std::string& folder);
  /// Indices into the folder's files.
  std::vector<std::size_t> files_keyed(const std::string& folder, const std::string& name);
  std::optional<std::string> child_folder(const std::string& parent, const std::string& name);
  WorkResult examine(const std::string& folder);
  void walk_level(const std::vector<std::string>& folders);
  void walk(const std::string& top);
  const ImageIndex& index(const std::string& top);

  std::filesystem::path root_;
  const PackRanks* ranks_;
  std::map<std::string, Contents> folders_;
  std::map<std::string, ImageIndex> indices_;
  /// For each folder that was searched, its children by `name_key`.
  std::map<std::string, std::map<std::string, std::string>> children_;
};

}  // namespace lockstep::data
