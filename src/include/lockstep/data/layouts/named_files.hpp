#pragma once

#include <filesystem>
#include <string>

#include "lockstep/data/pack.hpp"

namespace lockstep::data {

/// The start of a sentence, if the folder `root` has none of the annotations that a recipe names.
/// Empty if it has any, if none are named, or if `root` is a file.
std::string absent_annotations(const std::filesystem::path& root, const AnnotationFiles& named);

}  // namespace lockstep::data
