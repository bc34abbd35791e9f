#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lockstep/base/shape.hpp"
#include "lockstep/data/annotation.hpp"
#include "lockstep/io/image.hpp"

namespace lockstep::data {

class SampleStore;
struct Manifest;
struct SplitRecord;

/// The samples of "train", "val", "test", "query" or "gallery"; never empty. Thread-safe.
class Split {
 public:
  /// Its first `kept_open` shards stay open once read; the others are opened for each read.
  Split(const std::filesystem::path& folder, std::shared_ptr<const SplitRecord> record,
        Index kept_open);
  /// A selection of `samples`, which are numbered through `parts` one after another. `record` has
  /// the selection's columns.
  Split(std::shared_ptr<const SplitRecord> record, const std::vector<Split>& parts,
        std::span<const Index> samples);

  const std::string& name() const;
  Index size() const { return size_; }

  /// One value a sample. "label" indexes the class names; in "query" and "gallery" it numbers the
  /// identities of those two. "camera" is the number in the file's name. Throws BadInput if absent.
  std::span<const std::int32_t> column(std::string_view name) const;

  /// Whether an image has any number of classes. There is then no column "label".
  bool is_multi_label() const;
  /// For "classify": an image's classes, in rising order.
  std::vector<std::int32_t> classes_of(Index index) const;

  /// Reads this sample alone. Throws BadInput if its shard is damaged. For `reduction`, see
  /// io::decode_image.
  io::Image image(Index index, Index reduction = 1) const;
  /// Reads this sample's annotation alone. Only datasets for "detect" and "text" have annotations;
  /// their splits have the columns "height", "width" and "objects".
  Annotation annotation(Index index) const;
  /// The largest number of objects in one image.
  Index most_objects() const;
  /// A checksum of each image's file, equal for copies of an image. Reads the index of each shard.
  std::vector<std::uint64_t> checksums() const;
  /// Starts fetching this sample from the disk. Damage is left for `image` to report.
  void read_ahead(Index index) const;

  /// For Lockstep's own feeds and its image cache. Copies of a split share one store.
  SampleStore& store() const { return *store_; }

 private:
  std::shared_ptr<const SplitRecord> record_;
  std::shared_ptr<SampleStore> store_;
  Index size_;
};

/// What a dataset says of each image.
enum class Labels {
  /// The image's class, in the column "label"; but see Split::is_multi_label.
  classes,
  /// Whom the image shows and from which camera, in the columns "label" and "camera".
  identities,
  /// Objects, as annotations with boxes and classes.
  boxes,
  /// Words, as annotations with polygons.
  polygons,
};

/// A folder that `pack` wrote. Opening reads the manifest and compares the shards' sizes with it.
/// Throws BadInput if either is damaged, or is from a newer Lockstep.
class Dataset {
 public:
  explicit Dataset(const std::filesystem::path& folder);

  const std::filesystem::path& path() const { return folder_; }
  /// "classify", "reid", "detect" or "text".
  const std::string& kind() const;
  Labels labels() const;
  /// As its splits are.
  bool is_multi_label() const { return splits_.front().second.is_multi_label(); }
  /// The classes, or the training identities.
  const std::vector<std::string>& class_names() const;
  /// "cat, dog", or "no class".
  std::string names_of(std::span<const std::int32_t> classes) const;
  /// The dataset's own id for each class, as JSON text; empty if it has none.
  const std::vector<std::string>& class_ids() const;
  /// A hash of the images, labels and class names, in order: not of paths, dates or the cut into
  /// shards.
  const std::string& hash() const { return hash_; }
  /// What packing found, as in PackReport.
  const std::vector<std::string>& skipped() const;
  const std::vector<std::string>& notes() const;
  const std::vector<std::string>& account() const;
  /// The bits that its 16-bit images use: 8, 10, 12, 14 or 16; or 0 if it has no such image.
  int image_bits() const;
  /// Decodes them as io::decode_image does with `bits`, and not by their own. It holds for all
  /// copies of this dataset and for later selections, and must precede any reading.
  void decode_with(int bits) const;
  /// Whether the raw dataset had no splits, so that any held-out images were drawn in packing.
  bool unsplit() const;
  /// Whether "val" was drawn from the training images in packing.
  bool val_is_drawn() const;
  bool tests_training_identities() const;

  bool has(std::string_view split) const;
  /// Throws BadInput, naming the splits that there are, if absent.
  const Split& split(std::string_view name) const;

  /// This dataset with a "train" that lacks every image that another split has too, and a hash of
  /// its own. Unchanged if that would remove no training image, or all of them.
  Dataset without_overlap() const;
  /// This dataset with a "test" that lacks the images of `scored()`; without "test" if none is
  /// left.
  Dataset with_independent_test() const;
  /// This dataset with the images of `split`, a value of `eval.split`, where tasks look for what to
  /// score: in "val", or in "query" and "gallery". Throws BadInput if that split is absent, unless
  /// it is "val".
  Dataset scoring(const std::string& split) const;
  /// The splits that tasks score: "val", or "query" and "gallery".
  std::vector<Split> scored() const;
  /// Where the scored images come from: "val", "test", "train" or "all".
  const std::string& scored_name() const { return scored_name_; }

  /// The size of all shards.
  Index bytes() const;
  /// Reads every byte of every `parts`-th shard, so that damage shows now and not when training
  /// reaches it. Throws BadInput.
  void verify(Index part = 0, Index parts = 1) const;

 private:
  void replace(const std::string& name, Split split);
  void score_together(const std::vector<Split>& parts);

  std::filesystem::path folder_;
  std::shared_ptr<const Manifest> manifest_;
  std::string hash_;
  std::vector<std::pair<std::string, Split>> splits_;
  std::string scored_name_;
};

}  // namespace lockstep::data
