#pragma once

#include <filesystem>

#include "lockstep/data/pack.hpp"

#include "data/source.hpp"

namespace lockstep::data {

/// Checks the images of `source`, and writes its shards and then its manifest into `folder`.
PackReport write_pack(const Source& source, const std::filesystem::path& folder,
                      const PackOptions& options);

}  // namespace lockstep::data
