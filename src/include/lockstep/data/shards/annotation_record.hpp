#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "lockstep/data/annotation.hpp"

namespace lockstep::data {

/// An annotation as a shard holds it; docs/files.md has the layout.
std::vector<std::byte> encode_annotation(const Annotation& annotation);
/// Throws BadInput if `record` ends early.
Annotation decode_annotation(std::span<const std::byte> record);

/// What a layout measures boxes in.
enum class Units { pixels, fractions };

/// A layout's annotation, completed by its decoded image: in pixels, and with the real size.
/// `orientation` is EXIF's, 1 to 8.
Annotation fit_to_image(Annotation annotation, Units units, Index width, Index height,
                        int orientation);

}  // namespace lockstep::data
