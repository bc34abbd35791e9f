#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "lockstep/base/shape.hpp"
#include "lockstep/data/pack/pack_ranks.hpp"
#include "lockstep/data/shards/annotation_record.hpp"

namespace lockstep::data {

struct Survey;

/// Labels by name, one value a sample.
using Columns = std::map<std::string, std::vector<std::int32_t>, std::less<>>;

/// Where an image has any number of classes, its first is in this column for 0, its second in that
/// for 1, and so on. -1 fills the rest.
std::string class_column(std::size_t number);
/// A sample's "label", or its several classes in rising order. Empty if there are no such columns.
std::vector<std::int32_t> classes_of(const Columns& columns, Index sample);

/// Gives a sample's image file, not decoded. Thread-safe. BadInput condemns that sample alone.
using SampleReader = std::function<std::vector<std::byte>(Index sample)>;

/// Where a sample's bytes are, if it is not a file of its own.
struct Place {
  /// The archive's index among the source's files.
  Index archive = -1;
  Index offset = 0;
  Index size = 0;

  bool in_archive() const { return archive >= 0; }
};

struct SourceSplit {
  std::string name;
  /// Where each sample comes from, relative to the source's root.
  std::vector<std::string> origins;
  Columns columns;
  /// One a sample; or empty, if the origins are image files.
  std::vector<Place> places;
  /// Empty if the samples can be read as they lie. Called only to pack, so it may be slow.
  std::function<SampleReader()> open;
  /// One a sample, or none. A layout need not open an image: it gives the size that its files
  /// state, or zeros, and the packer completes each with `fit_to_image`.
  std::vector<Annotation> annotations;
  Units units = Units::pixels;
  /// If none of its images can be used, the dataset goes without it.
  bool may_be_empty = false;

  Place place(Index sample) const { return places.empty() ? Place{} : places[sample]; }
};

/// A raw dataset, listed but not yet read.
struct Source {
  std::string format;
  std::filesystem::path root;
  /// The ranks that list the dataset, and will pack it.
  const PackRanks* pack_ranks = nullptr;
  /// As in PackOptions. The layout that uses it clears it.
  std::filesystem::path val_labels;
  /// As in PackOptions.
  DatasetChoice datasets;
  /// Tells apart the datasets that options make of the same files.
  std::string variant;
  std::string kind;
  std::vector<std::string> class_names;
  /// As Dataset::class_ids.
  std::vector<std::string> class_ids;
  /// "train" comes first. Without "val", the packer holds out a part of it.
  std::vector<SourceSplit> splits;
  /// Every file that the samples and labels depend on, relative to the root.
  std::vector<std::string> files;
  /// "file: fault", for each image that the listing alone shows to be unusable.
  std::vector<std::string> faults;
  std::vector<std::string> notes;
  /// Counts by what was done: "Repeated rows left out". Each becomes a note. Boxes that are empty
  /// or cross the edge stay as they are, and the packer counts them.
  std::map<std::string, Index> mended;
  Index stray_files = 0;
  /// Why the reader passed over a file, by its path: "Copies of label files". Those in `files` are
  /// used all the same.
  std::map<std::string, std::string> unused;
  /// Whether the dataset itself says which files count, so that no others need explaining.
  bool is_declared = false;
  /// Whether the user has named the format.
  bool is_format_named = false;
  /// Whether class folders will be taken as identities.
  bool wants_identities = false;
  /// As PackOptions::multi_label.
  bool wants_multi_label = false;
  /// What is known of the files, while they are being listed.
  std::shared_ptr<Survey> survey;
  /// In the root: the file that was named in place of a folder, if one was.
  std::filesystem::path description;
  /// As in PackOptions, if they are in use.
  AnnotationFiles named;
  /// As in Manifest.
  bool unsplit = false;
  bool val_is_test = false;
  bool tests_training_identities = false;
};

/// Lists the dataset in or below `folder`, and accounts for its other files. Collective.
Source list_source(const std::filesystem::path& folder, const PackOptions& options,
                   const PackRanks& pack_ranks);

}  // namespace lockstep::data
