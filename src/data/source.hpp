#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "lockstep/base/shape.hpp"

namespace lockstep::data {

/// Labels by name, one value a sample.
using Columns = std::map<std::string, std::vector<std::int32_t>, std::less<>>;

/// Gives a sample's image file, not decoded. Thread-safe. BadInput condemns that sample alone.
using SampleReader = std::function<std::vector<std::byte>(Index sample)>;

struct SourceSplit {
  std::string name;
  /// Where each sample comes from, relative to the source's root.
  std::vector<std::string> origins;
  Columns columns;
  /// Empty if the origins are image files. Called only to pack, so it may be slow.
  std::function<SampleReader()> open;
};

/// A raw dataset, listed but not yet read.
struct Source {
  std::string format;
  std::filesystem::path root;
  std::string kind;
  std::vector<std::string> class_names;
  std::vector<SourceSplit> splits;
  /// Every file that the samples and labels depend on, relative to the root.
  std::vector<std::string> files;
  /// "file: fault", for each image that the listing alone shows to be unusable.
  std::vector<std::string> faults;
  std::vector<std::string> notes;
  Index stray_files = 0;
};

/// Lists the dataset in `folder`, or one folder down. An empty `format` is detected.
Source list_source(const std::filesystem::path& folder, const std::string& format);

}  // namespace lockstep::data
