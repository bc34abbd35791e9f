#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "lockstep/data/layouts/source.hpp"

namespace lockstep::data {

struct PlannedShard {
  const SourceSplit* split = nullptr;
  /// The shard's number within its split.
  Index number = 0;
  Range samples;
  /// About the size of its file.
  Index bytes = 0;
  /// Changes with the name, size, dates or labels of any of its samples.
  std::string key;
};

/// Cuts the splits by the sizes of their images, without reading one, so that shards can be written
/// in any order and by any rank. Collective.
std::vector<PlannedShard> plan_shards(const Source& source, Index shard_bytes);

struct FileStamp {
  Index size = 0;
  /// A hash of the size and dates.
  Index version = 0;
};

/// Zeros if the file is missing.
FileStamp stamp_of(const std::filesystem::path& file);

}  // namespace lockstep::data
