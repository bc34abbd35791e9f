#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "lockstep/base/shape.hpp"

// A line of text in any script, set by Pango in the host's fonts. The text is UTF-8, and `size` is
// the font's in pixels. Thread-safe.

namespace lockstep::io {

struct Lettering {
  Index height = 0;
  Index width = 0;
  /// The row on which the letters stand.
  Index baseline = 0;
  /// For each pixel, how much of it is inked, from 0 to 255.
  std::vector<std::uint8_t> coverage;
};

/// Text that is wider than `most_width` ends in an ellipsis.
Lettering set_line(std::string_view text, double size, Index most_width);
Index line_width(std::string_view text, double size);
/// Whether the host's fonts have every character.
bool has_glyphs(std::string_view text);

}  // namespace lockstep::io
