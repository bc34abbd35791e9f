#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/data/layouts/source.hpp"

namespace lockstep::data {

/// The version of the format of manifests and shards.
inline constexpr std::int64_t kFormatVersion = 1;
inline constexpr std::string_view kManifestName = "manifest.h5";

struct ShardRecord {
  std::string file;
  Index samples = 0;
  Index bytes = 0;
  /// A hash of the samples' checksums. It tells a sound shard of another pack from this one.
  std::string hash;
};

struct SplitRecord {
  std::string name;
  Columns columns;
  std::vector<ShardRecord> shards;
};

/// All that a job needs to know of a dataset but its images.
struct Manifest {
  std::string kind;
  std::string hash;
  std::vector<std::string> class_names;
  std::vector<std::string> class_ids;
  std::vector<SplitRecord> splits;
  /// The source had no splits, so any that there are were drawn in packing.
  bool unsplit = false;
  /// The source had only test images to evaluate on, and they are stored as "val".
  bool val_is_test = false;
  /// "val" was drawn from the source's training images.
  bool val_is_drawn = false;
  /// Every training identity is among the queries or in the gallery too.
  bool tests_training_identities = false;
  /// As in PackReport.
  std::vector<std::string> skipped;
  std::vector<std::string> notes;
  /// As in PackOptions, so that a recipe can be held to it.
  DatasetChoice datasets;
  /// As in PackReport.
  std::vector<std::string> account;
  /// As Dataset::image_bits.
  Index image_bits = 0;
};

void write_manifest(const Manifest& manifest, const std::filesystem::path& folder);
Manifest read_manifest(const std::filesystem::path& folder);
bool has_readable_manifest(const std::filesystem::path& folder);

/// Throws BadInput: `fault`, then the remedy for a damaged pack in `folder`.
[[noreturn]] void throw_damaged(std::string_view fault, const std::filesystem::path& folder);

}  // namespace lockstep::data
