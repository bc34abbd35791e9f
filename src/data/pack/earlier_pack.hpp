#pragma once

#include <filesystem>

#include "lockstep/data/layouts/source.hpp"

namespace lockstep::data {

/// Whether the shards in `folder` are of `source`, perhaps before it was edited or moved: whether
/// it still has most of their images under the same names. Damaged shards do not count.
bool packs_same_dataset(const std::filesystem::path& folder, const Source& source);

}  // namespace lockstep::data
