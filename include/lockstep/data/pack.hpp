#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "lockstep/base/shape.hpp"

namespace lockstep::comm {
class World;
}

namespace lockstep::data {

struct PackReport {
  struct SplitSize {
    std::string name;
    Index samples = 0;
  };

  std::string format;
  std::string kind;
  std::string hash;
  Index classes = 0;
  std::vector<SplitSize> splits;
  Index shards = 0;
  /// The shards that were taken over from an interrupted pack.
  Index resumed_shards = 0;
  Index bytes = 0;
  /// "file: fault", for each image that `skip_bad` left out.
  std::vector<std::string> skipped;
  /// Sentences for the user on what was left out or decided: stray files, a validation split.
  std::vector<std::string> notes;
  /// Sentences on the layout, on where each split is from, and on the images of each class.
  std::vector<std::string> account;
};

/// What to take from a folder of re-identification datasets, by fast-reid's names or the folders'.
struct DatasetChoice {
  std::vector<std::string> train;
  /// The first name gives the queries and the gallery; if this is empty, the first of `train` does.
  std::vector<std::string> test;
  /// Train on the queries and galleries of `train` too. Also holds for a single dataset.
  bool combine_all = false;
};

/// A split of a detection dataset. Paths are relative to the source, or absolute.
struct NamedSplit {
  /// The folder of the images; empty to look for it.
  std::filesystem::path images;
  /// A file that labels many images, a list of VOC images, or a folder of label files.
  std::filesystem::path annotations;
};

using NamedSplits = std::map<std::string, NamedSplit>;

/// Takes the place of recognising a detection dataset, unless the source has none of its files.
struct AnnotationFiles {
  NamedSplits splits;
  /// For VOC: the classes, one a line.
  std::filesystem::path class_list;
};

struct PackOptions {
  /// One of format_names(); empty to detect it.
  std::string format;
  /// The labels of a flat validation folder or tar file; empty to look for the usual files.
  std::filesystem::path val_labels;
  DatasetChoice datasets;
  AnnotationFiles annotation_files;
  /// Take class folders as the identities of a dataset for re-identification.
  bool as_identities = false;
  /// Let a table of classes give an image several, or none.
  bool multi_label = false;
  /// Leave out unreadable images, and files that the layout does not explain, instead of refusing
  /// the dataset.
  bool skip_bad = false;
  /// The ranks that pack together, and all make the call; null for this process alone.
  comm::World* world = nullptr;
  int threads = 1;
  /// A shard is closed on reaching this size, or sooner in a small split. A rank holds one shard.
  Index shard_bytes = Index{256} << 20U;
  /// Called on the caller's thread, with counts of images. An exception from it ends the pack.
  std::function<void(Index done, Index total)> progress;
  /// Called often, on the caller's thread, whenever listing or packing has advanced. An exception
  /// from it ends the pack.
  std::function<void()> advance;
  /// Called on rank 0 once the shards are in place: tells the caller of find_or_pack that it
  /// packed.
  std::function<void(const PackReport&)> packed;
  /// Gets sentences for the user on what else happens: a wait, or a removal from the cache.
  std::function<void(const std::string&)> tell;
};

std::vector<std::string> format_names();

/// Decodes every image of `source` to check it, and writes shards and a manifest into `out`, which
/// must be new, empty or an earlier pack of that dataset. Packs into one folder take turns. An
/// interrupted pack never looks complete, and the next goes on from its finished shards. Ranks and
/// threads change no byte. Only rank 0 gets a report.
PackReport pack(const std::filesystem::path& source, const std::filesystem::path& out,
                const PackOptions& options = {});

/// `folder` if it holds shards; otherwise its pack in `cache`, made now if the sources are new or
/// have changed. An empty `cache` means $XDG_CACHE_HOME/lockstep/datasets, or the same in ~/.cache.
/// The entry stays for as long as this process lives, but a new one may displace old, unused ones.
/// Jobs may race, but each lists the sources, so call this on one rank, without a `world`.
std::filesystem::path find_or_pack(const std::filesystem::path& folder,
                                   const std::filesystem::path& cache = {},
                                   const PackOptions& options = {});

}  // namespace lockstep::data
