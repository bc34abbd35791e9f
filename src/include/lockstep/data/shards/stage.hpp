#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "lockstep/base/shape.hpp"

namespace lockstep::comm {
class World;
}

namespace lockstep::data {

struct Staged {
  /// Holds the dataset.
  std::filesystem::path folder;
  /// What this host lacked; 0 if an earlier job left all of it.
  Index bytes_copied = 0;
  /// On a host's first rank: a sentence for each old, unused copy that made way.
  std::vector<std::string> removals;
};

/// Copies the packed dataset `shards` into a folder of its own below `local`, on each host. A
/// host's ranks share the work; a shard gets its name once its copy is verified, and is not copied
/// again. `progress` gets this rank's bytes, and is called often. Collective.
Staged stage(comm::World& world, const std::filesystem::path& shards,
             const std::filesystem::path& local,
             const std::function<void(Index done, Index total)>& progress);

}  // namespace lockstep::data
