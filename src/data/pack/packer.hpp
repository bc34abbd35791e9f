#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "lockstep/data/layouts/source.hpp"
#include "lockstep/data/pack.hpp"
#include "lockstep/data/shards/manifest.hpp"

namespace lockstep::data {

/// A pack whose shards still have their working names.
struct WrittenPack {
  PackReport report;
  Manifest manifest;
  /// Where each file that the manifest lists is now.
  std::map<std::string, std::filesystem::path> files;
};

/// Checks the images of `source`, and writes into `folder` the shards that an earlier call has not
/// left there. Collective; only rank 0 gets a result. `option` is what chose the folder.
WrittenPack write_shards(const Source& source, const std::filesystem::path& folder,
                         const PackOptions& options, std::string_view option);

}  // namespace lockstep::data
