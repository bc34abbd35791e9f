#pragma once

#include <optional>

#include "lockstep/data/layouts/source.hpp"

namespace lockstep::data {

/// `source` with a tenth of "train" as "val", or nothing if it needs no such split. An image's side
/// follows from its file's bytes alone, so every image is read. Collective.
std::optional<Source> with_held_out_images(const Source& source, int threads);

}  // namespace lockstep::data
