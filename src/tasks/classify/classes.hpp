#pragma once

#include <cstdint>
#include <vector>

#include "lockstep/data/dataset.hpp"

namespace lockstep::tasks::classify {

/// One image's classes, in rising order.
using ClassSet = std::vector<std::int32_t>;

/// Each image's. With `multi_label`, a file that lies in several classes' folders has them all.
std::vector<ClassSet> class_sets(const data::Split& split, bool multi_label);

/// The images of each class.
std::vector<double> class_sizes(const std::vector<ClassSet>& images, Index classes);

}  // namespace lockstep::tasks::classify
