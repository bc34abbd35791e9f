#pragma once

#include <filesystem>
#include <string>

#include "lockstep/data/image/polygon.hpp"

#include "data/layouts/detection/common.hpp"

// What the layouts for text detection share.

namespace lockstep::data {

/// A limit, since the time to tell whether a polygon crosses itself is quadratic in its points.
inline constexpr std::size_t kMostPolygonPoints = 2000;

AnnotatedImage text_image(const std::filesystem::path& origin);

/// Counts a polygon that is not valid. `where` opens the message if it is refused.
void add_text(Source& source, AnnotatedImage& image, Polygon polygon, bool dont_care,
              const std::string& where);

/// Without a "val", "test" takes its place, as in all published work.
void add_text_splits(Source& source, AnnotatedSplits splits);

/// The splits that the recipe names, or else those that `candidates` are named after.
NamedSplits choose_text_splits(Source& source,
                               const std::vector<std::filesystem::path>& candidates);

/// Whether the file or folder holds annotations of that format.
bool is_paddleocr_file(const std::filesystem::path& file);
bool is_pytorchocr_file(const std::filesystem::path& file);
bool is_icdar_folder(const std::filesystem::path& folder);

}  // namespace lockstep::data
